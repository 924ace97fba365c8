"""NIfTI 1 and 2: nibabel's header, our own voxel stream."""

import gzip
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nibabel.analyze import AnalyzeHeader
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from baggage_seg.errors import InputError
from baggage_seg.io.checks import checked_size, damaged, multichannel, truncated
from baggage_seg.io.geometry import RAS_TO_LPS, grid_from_axes, grid_from_ras
from baggage_seg.io.rescale import rescaled
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.io.voxels import read_voxels, write_voxels

NIFTI1_MAX_LENGTH = 2**15 - 1
MILLIMETRES_BY_UNIT_CODE = {0: 1.0, 1: 1e3, 2: 1.0, 3: 1e-3}
SCANNER_FORM_CODE = 1
GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read(path: Path) -> Volume:
    if not (header := parse_header(read_header_block(path))):
        raise damaged(path, "it has no whole NIfTI header")
    grid = build_grid(path, header)
    return Volume(read_array(path, header, grid, max(header.get_data_offset(), header.single_vox_offset)), grid)


def read_array(path: Path, header: AnalyzeHeader, grid: Grid, offset: int) -> np.ndarray:
    """The real values in the data file ``path``, which start at ``offset`` once it is decompressed."""
    dtype = header.get_data_dtype()
    if dtype.names:
        raise multichannel(path, len(dtype.names))
    array = read_voxels(path, grid.shape, dtype, encoding="gzip" if _is_gzipped(path) else "raw", skip=offset)
    slope, intercept = header.get_slope_inter()
    return array if slope is None else rescaled(array, slope, intercept or 0)


def write(volume: Volume, file: BinaryIO, *, compress: bool) -> None:
    grid = volume.grid
    header = (Nifti1Header if max(grid.size) <= NIFTI1_MAX_LENGTH else Nifti2Header)(endianness="<")
    header.set_data_dtype(volume.array.dtype)
    header.set_data_shape(grid.size)
    header.set_xyzt_units("mm")
    header.set_data_offset(header.single_vox_offset)
    affine = RAS_TO_LPS @ grid.affine
    header.set_sform(affine, code="scanner")
    header.set_qform(affine, code="scanner")
    if not np.allclose(header.get_qform()[:3, :3] / grid.spacing, affine[:3, :3] / grid.spacing, atol=1e-4):
        header["qform_code"] = 0  # A quaternion cannot hold a shear, and some viewers would prefer it.
    for name, value in (grid.get_source_fields("nifti") or {}).items():
        header[name] = value
    prefix = header.binaryblock.ljust(header.single_vox_offset, b"\0")
    write_voxels(file, volume, encoding="gzip" if compress else "raw", prefix=prefix)


def read_header_block(path: Path) -> bytes:
    try:
        with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
            return file.read(Nifti2Header.sizeof_hdr)
    except EOFError as error:
        raise truncated(path, "it ends within its header") from error


def parse_header(block: bytes) -> Nifti1Header | None:
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(block):
            return kind(block[: kind.sizeof_hdr], check=False)  # The check logs to stderr.
    return None


def build_grid(path: Path, header: Nifti1Header) -> Grid:
    if header["dim"][0] == 5 and header["dim"][5] > 1:
        raise multichannel(path, header["dim"][5])
    size = checked_size(path, header.get_data_shape())
    fields = {name: header[name].copy() for name in GEOMETRY_FIELDS}
    unit_code = int(header["xyzt_units"]) % 8
    if unit_code not in MILLIMETRES_BY_UNIT_CODE:
        raise InputError(path, f"states its spacing in the unknown unit code {unit_code}", "Save it with the unit mm")
    unit = MILLIMETRES_BY_UNIT_CODE[unit_code]
    pixdim = header["pixdim"]
    pixdim[0] = -1 if pixdim[0] < 0 else 1  # The standard reads a handedness of 0 as 1.
    pixdim[1:4] = np.abs(pixdim[1:4])
    if header["sform_code"] or header["qform_code"]:
        grid = grid_from_ras(path, size, header.get_best_affine() * unit)
    elif not pixdim[1:4].any() or (not unit_code and (pixdim[1:4] == 1).all()):  # The defaults of an empty header.
        grid = Grid(size, has_spacing=False)
    else:
        grid = grid_from_axes(path, size, np.diag(pixdim[1:4]) * unit)  # No orientation is stated: as ITK reads it.
    return grid.attach_source_fields("nifti", fields)


def apply_itk_precedence(grid: Grid) -> Grid:
    """Where ITK and 3D Slicer put the NIfTI file that ``grid`` was read from. They prefer a qform to most sforms."""
    fields = grid.get_source_fields("nifti")
    if not fields or not fields["qform_code"] or fields["sform_code"] <= SCANNER_FORM_CODE:
        return grid
    header = Nifti2Header()
    header.set_data_shape(grid.size)
    for name, value in fields.items():
        header[name] = 0 if name == "sform_code" else value
    return build_grid(Path("the qform"), header)


def _is_gzipped(path: Path) -> bool:
    """By content, since browsers unzip downloads and keep the name. Bare voxels may start with any bytes."""
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08" and path.suffix.lower() != ".img"
