"""What a file's name says about it."""

import os
import re
from pathlib import Path

FORMATS = {
    ".mha": "metaimage",
    ".mhd": "metaimage",
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".seg.nrrd": "nrrd",
    ".seg.nhdr": "nrrd",
    ".nrrd": "nrrd",
    ".nhdr": "nrrd",
    ".dcm": "dicom",
    ".dicom": "dicom",
    ".dcs": "dicom",
    ".ima": "dicom",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".npy": "npy",
    ".raw": "raw",
    **dict.fromkeys((".hdr", ".hdr.gz", ".img", ".img.gz"), "analyze"),
    **dict.fromkeys((".png", ".bmp", ".jpg", ".jpeg"), "bitmap"),
    **dict.fromkeys((".vtk", ".gipl", ".gipl.gz", ".mrc", ".mnc", ".h5", ".hdf5"), "simpleitk"),
}
HEADER_SUFFIXES = (".mhd", ".nhdr", ".seg.nhdr", ".hdr", ".hdr.gz")
DATA_SUFFIXES = (".raw", ".zraw", ".raw.gz", ".img", ".img.gz")
TEMPORARY_SUFFIXES = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload")


def known_suffix(path: str | Path) -> str:
    """The lower-case extension that names the file's format, or an empty string."""
    name = Path(path).name.lower()
    return next((suffix for suffix in FORMATS if name.endswith(suffix)), "")


def scan_name(path: str | Path) -> str:
    """The name of a scan's file or folder, without its extension."""
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 - resolve() would take the name of a link's target
    return name[: len(name) - len(known_suffix(name))]


def name_pattern(path: Path) -> str:
    """A name without its numbers: the same for all slices of a stack."""
    return re.sub(r"\d+", "#", path.name.lower())


def parse_numbers(path: Path) -> tuple[int, ...]:
    """The numbers in a name, without those of its extension."""
    return tuple(map(int, re.findall(r"\d+", scan_name(path))))


def list_companions(path: Path) -> list[Path]:
    """The paths that the other half of a detached header and its data file usually has. They need not exist."""
    suffix = next(suffix for suffix in (*DATA_SUFFIXES, known_suffix(path)) if path.name.lower().endswith(suffix))
    stem = path.name[: len(path.name) - len(suffix)]
    suffixes = DATA_SUFFIXES if suffix in HEADER_SUFFIXES else HEADER_SUFFIXES if suffix in DATA_SUFFIXES else ()
    return [path.with_name(stem + spelling) for other in suffixes for spelling in (other, other.upper())]


def mask_suffix(scan_path: str | Path) -> str:
    """The extension of a scan's mask: its own format where that can be written, else ``.nii.gz``."""
    suffix = known_suffix(scan_path)
    if suffix == ".nii":
        return suffix
    return {"metaimage": ".mha", "nrrd": ".nrrd"}.get(FORMATS.get(suffix, ""), ".nii.gz")
