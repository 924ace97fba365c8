"""MetaImage: ``.mha``, and ``.mhd`` with its data file."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import checked_size, damaged, multichannel, truncated
from baggage_seg.io.geometry import grid_from_axes
from baggage_seg.io.modality import find_modality
from baggage_seg.io.rescale import rescaled
from baggage_seg.io.units import parse_length_unit
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.io.voxels import data_file, read_voxels, write_voxels

MAX_HEADER_BYTES = 2**20
TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
SPACING = ("ElementSpacing", "ElementSize")
ORIGIN = ("Origin", "Offset", "Position")
DIRECTION = ("TransformMatrix", "Rotation", "Orientation")
BIG_ENDIAN = ("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
GEOMETRY = (*DIRECTION, *ORIGIN, *SPACING, "DistanceUnits")
SLOPE, INTERCEPT = "ElementToIntensityFunctionSlope", "ElementToIntensityFunctionOffset"
LAYOUT = {
    *GEOMETRY,
    SLOPE,
    INTERCEPT,
    *BIG_ENDIAN,
    *("ObjectType", "NDims", "DimSize", "BinaryData", "CompressedData", "CompressedDataSize", "HeaderSize"),
    *("CenterOfRotation", "AnatomicalOrientation", "ElementNumberOfChannels", "ElementType", "ElementDataFile"),
}


def read(path: Path) -> Volume:
    fields, header_end = _read_header(path)
    if (channels := int(fields.get("ElementNumberOfChannels", 1))) != 1:
        raise multichannel(path, channels)
    grid = _grid(path, fields)
    if not _flag(fields, "BinaryData", default="True"):
        raise InputError(path, "stores its voxels as text", "Save it as a binary .mha")
    dtype = np.dtype((">" if _flag(fields, *BIG_ENDIAN) else "<") + TYPES[fields["ElementType"]])
    source = _data_path(path, fields)
    header_size = int(fields.get("HeaderSize", 0))
    offset = header_size if header_size > 0 else header_end if source == path else 0
    encoding = "zlib" if _flag(fields, "CompressedData") else "raw"
    array = read_voxels(source, grid.shape, dtype, offset=offset, encoding=encoding, skip=min(header_size, 0))
    array = rescaled(array, float(fields.get(SLOPE, 1)) or 1, float(fields.get(INTERCEPT, 0)))
    text = {key: value for key, value in fields.items() if key not in LAYOUT}
    return Volume(array, grid, text, modality=find_modality(text))


def files(path: Path) -> list[Path]:
    return list(dict.fromkeys([path, _data_path(path, _read_header(path)[0])]))


def write(volume: Volume, file: BinaryIO, *, compress: bool) -> None:
    grid, array = volume.grid, volume.array
    geometry = grid.get_source_fields("metaimage") or {
        "TransformMatrix": _text(np.reshape(grid.direction, (3, 3)).T),
        "Offset": _text(grid.origin),
        "ElementSpacing": _text(grid.spacing),
    }
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": compress,
        **({"CompressedDataSize": " " * 12} if compress else {}),
        **geometry,
        **{key: value for key, value in volume.header.items() if value.strip() and key not in LAYOUT},
        "DimSize": _text(grid.size),
        "ElementType": next(name for name, code in TYPES.items() if code == array.dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    header = "".join(f"{key} = {value}\n" for key, value in fields.items()).encode()
    file.write(header)
    write_voxels(file, volume, encoding="zlib" if compress else "raw")
    if compress:  # ITK needs the compressed size, which is known only now.
        size = file.tell() - len(header)
        file.seek(header.index(b"CompressedDataSize"))
        file.write(f"CompressedDataSize = {size:12}".encode())


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    fields = {}
    with path.open("rb") as file:
        while file.tell() < MAX_HEADER_BYTES and (line := file.readline(MAX_HEADER_BYTES)):
            key, _, value = (part.strip() for part in line.decode("utf-8-sig", "replace").partition("="))
            if value:
                fields[key] = value
            if "ElementDataFile" in fields:
                return fields, file.tell()
    if "NDims" in fields or "ObjectType" in fields:
        raise truncated(path, "its header has no ElementDataFile line")
    raise damaged(path, "it has no MetaImage header")


def _data_path(path: Path, fields: dict[str, str]) -> Path:
    name = fields["ElementDataFile"]
    if name.upper() == "LOCAL":
        return path
    if name.split()[0] == "LIST" or ("%" in name and name.split()[-1].isdigit()):
        raise InputError(path, "spreads its voxels over several data files", "Save it as one .mha")
    return data_file(path, name)


def _grid(path: Path, fields: dict[str, str]) -> Grid:
    lengths = [int(word) for word in fields["DimSize"].split()]
    size, rank = checked_size(path, lengths), len(lengths)
    spacing = _numbers(fields, SPACING, np.ones(rank))
    axes = _numbers(fields, DIRECTION, np.eye(rank)).T * spacing  # The file lists one axis after the other.
    unit = parse_length_unit(path, fields.get("DistanceUnits", ""))
    origin, scale = _numbers(fields, ORIGIN, np.zeros(rank))[:3], unit or 1
    grid = grid_from_axes(path, size, axes[:3, :3] * scale, origin * scale)
    grid = replace(grid, has_spacing=unit is not None and any(key in fields for key in SPACING))
    geometry = {key: fields[key] for key in GEOMETRY if key in fields}
    return grid.attach_source_fields("metaimage", geometry) if rank == 3 else grid


def _numbers(fields: dict[str, str], synonyms: tuple[str, ...], default: np.ndarray) -> np.ndarray:
    text = next((fields[key] for key in synonyms if key in fields), None)
    return default if text is None else np.array(text.split(), float).reshape(default.shape)


def _flag(fields: dict[str, str], *synonyms: str, default: str = "False") -> bool:
    return next((fields[key] for key in synonyms if key in fields), default)[0] in "Tt1"


def _text(values: np.ndarray | tuple[float, ...]) -> str:
    return " ".join(map(repr, np.ravel(values).tolist()))
