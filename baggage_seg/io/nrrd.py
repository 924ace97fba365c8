"""NRRD, attached or detached, and 3D Slicer's segmentations: pynrrd's header, our own voxel stream."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import checked_size, damaged, multichannel, truncated
from baggage_seg.io.geometry import grid_from_axes
from baggage_seg.io.modality import find_modality
from baggage_seg.io.slicer import merge_layers
from baggage_seg.io.units import parse_length_unit
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.io.voxels import data_file, read_voxels, write_voxels

MAX_HEADER_BYTES = 2**24
TYPES = {
    "int8": "int8_t|signed char",
    "uint8": "uint8_t|uchar|unsigned char",
    "int16": "int16_t|short|short int|signed short|signed short int",
    "uint16": "uint16_t|ushort|unsigned short|unsigned short int",
    "int32": "int32_t|int|signed int",
    "uint32": "uint32_t|uint|unsigned int",
    "int64": "int64_t|longlong|long long|long long int|signed long long|signed long long int",
    "uint64": "uint64_t|ulonglong|unsigned long long|unsigned long long int",
    "float32": "float",
    "float64": "double",
}
DTYPES = {spelling: np.dtype(name) for name, others in TYPES.items() for spelling in (name, *others.split("|"))}
ENCODINGS = {"raw": "raw", "gzip": "gzip", "gz": "gzip", "bzip2": "bzip2", "bz2": "bzip2"}
GEOMETRY_KEY = "geometry lines"
TO_LPS = {"RAS": (-1, -1, 1), "LAS": (1, -1, 1)}
GEOMETRY_LINE = re.compile(
    r"(space|spacings|axis ?(mins|maxs)|center(ing)?s|units)\b|space(dim|dir|ori|uni)", re.IGNORECASE
)
SPATIAL_KINDS = {"domain", "space", "none", "???"}


def read(path: Path) -> Volume:
    fields, text, header_end = _read_header(path)
    sizes = [int(length) for length in fields["sizes"]]
    kind = fields.get("kinds", ["domain"])[0].lower()
    layers = 1 if kind in SPATIAL_KINDS else sizes.pop(0)
    if layers > 1 and "Segment0_ID" not in text:
        if kind in ("list", "time"):
            checked_size(path, [*sizes, layers])
        raise multichannel(path, layers)
    grid = _grid(path, fields, checked_size(path, sizes), first_axis=len(fields["sizes"]) - len(sizes))
    has_units = "spaceunits" in fields or "units" in fields
    if len(fields["sizes"]) == 3 and (has_units or "spacedirections" not in fields):
        grid = grid.attach_source_fields("nrrd", fields[GEOMETRY_KEY])
    checked_size(path, (grid.size[0] * layers, *grid.size[1:]))  # Layers count towards the limit.
    array = _read_array(path, fields, header_end, (*grid.shape, layers))
    if "Segment0_ID" in text:
        return merge_layers(path, array, grid, text)
    return Volume(array[..., 0], grid, text, modality=find_modality(text))


def files(path: Path) -> list[Path]:
    return list(dict.fromkeys([path, _data_path(path, _read_header(path)[0])]))


def write(volume: Volume, file: BinaryIO, *, compress: bool) -> None:
    grid, name = volume.grid, volume.array.dtype.name
    encoding = "gzip" if compress else "raw"
    geometry = grid.get_source_fields("nrrd") or {
        "space": "left-posterior-superior",
        "space directions": nrrd.format_matrix(grid.affine[:3, :3].T),
        "space origin": nrrd.format_vector(grid.affine[:3, 3]),
    }
    lines = [
        "NRRD0004",
        f"type: {TYPES[name] if name.startswith('float') else name}",
        "dimension: 3",
        f"sizes: {nrrd.format_number_list(np.array(grid.size))}",
        *(f"{key}: {value}" for key, value in geometry.items()),
        "kinds: domain domain domain",
        "endian: little",
        f"encoding: {encoding}",
        *(f"{key}:={value}" for key, value in volume.header.items()),
    ]
    file.write("\n".join([*lines, "", ""]).encode())
    write_voxels(file, volume, encoding=encoding)


def _read_header(path: Path) -> tuple[dict[str, Any], dict[str, str], int]:
    """The format's own fields, the free ``key:=value`` pairs, and where the header ends."""
    lines: list[str] = []
    text = {}
    with path.open("rb") as file:
        while file.tell() < MAX_HEADER_BYTES and (raw := file.readline(MAX_HEADER_BYTES).strip()):
            line = raw.decode("utf-8-sig", "replace")  # pynrrd would drop the accents of names.
            if not lines and not line.startswith("NRRD"):
                break
            if re.match(r"data ?file: *(LIST\b|\S*%\S* -?\d+ )", line):
                raise InputError(path, "spreads its voxels over several data files", "Save it as one .nrrd")
            key, is_pair, value = line.partition(":=")
            if is_pair and not line.startswith("#"):
                text[key] = value
            else:
                lines.append(line)
        header_end = file.tell()
    if not lines:
        raise damaged(path, "it has no NRRD header")
    fields = {key.replace(" ", "").lower(): value for key, value in nrrd.read_header(lines).items()}
    geometry = (line.partition(":") for line in lines if GEOMETRY_LINE.match(line))
    fields[GEOMETRY_KEY] = {key: value.strip() for key, _, value in geometry}
    return fields, text, header_end


def _data_path(path: Path, fields: dict[str, Any]) -> Path:
    return data_file(path, fields["datafile"]) if "datafile" in fields else path


def _read_array(path: Path, fields: dict[str, Any], header_end: int, shape: tuple[int, ...]) -> np.ndarray:
    source, encoding = _data_path(path, fields), fields["encoding"].lower()
    dtype, skip, count = DTYPES[fields["type"].lower()], int(fields.get("byteskip", 0)), math.prod(shape)
    is_text = encoding in ("ascii", "text", "txt")
    if dtype.itemsize > 1 and not is_text:
        dtype = dtype.newbyteorder(fields["endian"].lower())
    with source.open("rb") as file:
        file.seek(header_end if source == path else 0)
        for _ in zip(range(fields.get("lineskip", 0)), file, strict=False):
            pass
        if encoding in ENCODINGS:
            return read_voxels(source, shape, dtype, offset=file.tell(), encoding=ENCODINGS[encoding], skip=skip)
        file.seek(skip, 1)
        if is_text:
            values = np.array(file.read().replace(b",", b" ").split(), dtype)
        elif encoding == "hex":
            values = np.frombuffer(bytearray.fromhex(b"".join(file.read().split()).decode()), dtype)
        else:
            raise InputError(path, f"has the unknown encoding {encoding}", "Save it raw or with gzip")
    if values.size < count:
        raise truncated(source, f"its header needs {count:,} voxels, and it holds {values.size:,}")
    return values.reshape(shape)


def _grid(path: Path, fields: dict[str, Any], size: tuple[int, ...], first_axis: int) -> Grid:
    spatial = slice(first_axis, first_axis + 3)
    if "spacedirections" not in fields:
        return _build_axis_aligned_grid(path, fields, size, spatial)
    space = fields.get("space", "").upper()
    initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
    # The format forbids per-axis units beside directions, but writers use them.
    factors = _parse_units(path, fields.get("spaceunits", [])[:3] or fields.get("units", [])[spatial])
    scale = np.multiply(TO_LPS.get(initials[:3], (1, 1, 1)), np.nan_to_num(factors, nan=1))
    axes = np.array(list(fields["spacedirections"])[spatial], float)[:, :3] * scale
    origin = np.asarray(fields.get("spaceorigin", (0, 0, 0)))[:3] * scale
    return replace(grid_from_axes(path, size, axes.T, origin), has_spacing=not np.isnan(factors).any())


def _build_axis_aligned_grid(path: Path, fields: dict[str, Any], size: tuple[int, ...], spatial: slice) -> Grid:
    """From ``spacings`` or the axes' ends. ``axis mins`` is the edge of the first voxel, unless it is a node."""
    spacing, minima, maxima = (
        np.asarray(fields.get(key, [np.nan] * spatial.stop), float)[spatial]
        for key in ("spacings", "axismins", "axismaxs")
    )
    is_node = np.equal((fields.get("centerings") or fields.get("centers") or ["cell"] * spatial.stop)[spatial], "node")
    spacing = np.where(np.isnan(spacing), (maxima - minima) / np.subtract(size, is_node), spacing)
    factors = _parse_units(path, fields.get("units", [])[spatial] or fields.get("spaceunits", [])[:3])
    origin = np.nan_to_num(minima + spacing * ~is_node / 2) * np.nan_to_num(factors, nan=1)
    grid = grid_from_axes(path, size, np.diag(np.nan_to_num(spacing * factors, nan=1)), origin)
    return replace(grid, has_spacing=not np.isnan(spacing * factors).any())


def _parse_units(path: Path, units: list[str]) -> np.ndarray:
    """Millimetres per unit of each axis, and NaN where the unit is the pixel."""
    return np.array([parse_length_unit(path, unit) for unit in units] or [1.0], float)
