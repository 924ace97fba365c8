"""Files in no supported format that may still hold a scan or a label. They are listed, so that reading reports them."""

import re
from pathlib import Path

from baggage_seg.errors import InputError
from baggage_seg.io.names import TEMPORARY_SUFFIXES, known_suffix

VOLUME_SUFFIXES = (
    *(".zraw", ".raw.gz", ".vol", ".rek", ".rec", ".vgi", ".vgl", ".txm", ".txrm", ".isq", ".aim", ".am", ".pvm"),
    *(".vti", ".mgh", ".mgz", ".mnc.gz", ".npz", ".mat", ".nxs", ".hdf", ".nc", ".pic", ".lsm", ".fits", ".mrb"),
)
# Documents, pictures, media, meshes, programs, models and this package's own stores.
OTHER_SUFFIXES = (
    *(".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods", ".odp", ".parquet"),
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".html", ".md", ".log", ".db", ".sqlite", ".lock"),
    *(".gif", ".webp", ".heic", ".ico", ".mp4", ".avi", ".mov", ".mkv", ".wav", ".mp3"),
    *(".stl", ".ply", ".obj", ".off", ".glb", ".vtp", ".exe", ".dll", ".so", ".jar", ".msi", ".chm", ".pyc", ".whl"),
    *(".pt", ".pth", ".ckpt", ".ts", ".onnx", ".safetensors", ".b2nd"),
)
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", *TEMPORARY_SUFFIXES)
OTHER_NAMES = re.compile(r"dicomdir$|events\.out\.tfevents\.")
SIGNATURES = (b"NRRD000", b"ObjectType", b"\x93NUMPY", b"\x5c\x01\0\0")
MIN_BINARY_BYTES, PREFIX_BYTES = 2**15, 4096


def may_hold_voxels(path: Path) -> bool:
    """Whether a file has a volume's suffix or signature, or is a large binary file of no other known type."""
    name = path.name.lower()
    if name.endswith(".mat") and any(path.with_suffix(suffix).exists() for suffix in (".hdr", ".img")):
        return False  # SPM's sidecar of an Analyze pair.
    if name.endswith(VOLUME_SUFFIXES):
        return True
    if name.endswith(OTHER_SUFFIXES) or OTHER_NAMES.match(name) or not path.is_file():
        return False
    is_packed_scan = path.suffix.lower() in PACKED_SUFFIXES and known_suffix(path.stem)
    return bool(is_packed_scan) or _has_voxel_content(path)


def build_unsupported_error(path: Path) -> InputError:
    if path.name.lower().endswith((".zraw", ".raw.gz")):
        return InputError(path, "is raw voxel data with no header", "Give the .mhd or .nhdr file that describes it")
    if path.name.lower().endswith(TEMPORARY_SUFFIXES):
        return InputError(path, "is named like a copy that did not finish", "Copy it again, or delete it")
    remedy = "Unpack it or convert it to MetaImage, NIfTI, NRRD or DICOM. If it is no scan, move it elsewhere"
    return InputError(path, "is not a scan in a known format", remedy)


def _has_voxel_content(path: Path) -> bool:
    with path.open("rb") as file:
        prefix = file.read(PREFIX_BYTES)
    is_binary = re.search(rb"[\0-\x08]", prefix) is not None
    return prefix.startswith(SIGNATURES) or (is_binary and path.stat().st_size >= MIN_BINARY_BYTES)
