"""Which module reads a file. Each has ``read``, and is imported with its library on first use."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from baggage_seg.io.names import FORMATS, known_suffix


def format_of(path: Path) -> str | None:
    """The format that a file's name states. DICOM files often have no extension, so their first bytes count too."""
    if suffix := known_suffix(path):
        return FORMATS[suffix]
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(132)
    # Without the preamble, a file opens with a low element of group 2 or 8, and soon holds a DICOM UID.
    bare = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0" and b"1.2.840.10008" in start
    return "dicom" if start[128:] == b"DICM" or bare else None


def format_module(name: str) -> ModuleType:
    return import_module(f"baggage_seg.io.{name}")
