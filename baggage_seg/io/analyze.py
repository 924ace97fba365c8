"""Analyze 7.5 and NIfTI pairs: a ``.hdr`` header beside its ``.img`` voxels, each of which may be gzipped."""

from dataclasses import replace
from pathlib import Path

from nibabel import Nifti1Header
from nibabel.spm2analyze import Spm2AnalyzeHeader

from baggage_seg.errors import InputError
from baggage_seg.io import nifti
from baggage_seg.io.checks import checked_size
from baggage_seg.io.names import known_suffix, scan_name
from baggage_seg.io.simpleitk import read_grid
from baggage_seg.io.units import parse_length_unit
from baggage_seg.io.volume import Grid, Volume


def read(path: Path) -> Volume:
    header_path, data_path = files(path)
    block = nifti.read_header_block(header_path)
    header: Spm2AnalyzeHeader | Nifti1Header
    if nifti_header := nifti.parse_header(block):
        header, grid = nifti_header, nifti.build_grid(path, nifti_header)
    elif Spm2AnalyzeHeader.may_contain_header(block):
        header = Spm2AnalyzeHeader(block[: Spm2AnalyzeHeader.sizeof_hdr], check=False)
        grid = _build_grid(header_path, header)
    else:
        raise InputError(header_path, "is no Analyze or NIfTI header", "Convert the scan to NIfTI, NRRD or MetaImage")
    return Volume(nifti.read_array(data_path, header, grid, header.get_data_offset()), grid)


def files(path: Path) -> list[Path]:
    """The header and the data file, given either."""
    if known_suffix(path).startswith(".hdr"):
        return [path, _find_partner(path, ".img")]
    return [_find_partner(path, ".hdr"), path]


def _find_partner(path: Path, suffix: str) -> Path:
    for ending in (suffix, suffix.upper(), f"{suffix}.gz", f"{suffix}.gz".upper()):
        if (partner := path.with_name(scan_name(path) + ending)).is_file():
            return partner
    raise InputError(path, f"lacks its other half, {scan_name(path)}{suffix}", "Put both files in one directory")


def _build_grid(path: Path, header: Spm2AnalyzeHeader) -> Grid:
    """Programs disagree on Analyze's orientation. This is ITK's, so that a mask lies on its scan there."""
    size = checked_size(path, header.get_data_shape())
    factor = parse_length_unit(path, header["vox_units"].item().split(b"\0")[0].decode("latin-1"))
    if factor is None or not header["pixdim"][1:4].all():
        return Grid(size, has_spacing=False)
    grid = read_grid(path, "NiftiImageIO")
    return replace(grid, spacing=tuple(step * factor for step in grid.spacing))
