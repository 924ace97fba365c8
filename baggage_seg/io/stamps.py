"""Tell whether scans changed since something was made from them."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from baggage_seg.io.find import source_files


class FileState(NamedTuple):
    """A copy can preserve ``size`` and ``mtime_ns``. ``ctime_ns`` and ``inode`` are set by the file system alone."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def get_file_state(file: os.PathLike[str] | int) -> FileState:
    """The state of a path or file descriptor. A missing file has the size -1."""
    try:
        status = os.stat(file)  # noqa: PTH116 - Path.stat takes no file descriptor
    except OSError:
        return FileState(-1, 0, 0, 0)
    return FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def get_source_states(scan: Path) -> dict[Path, FileState]:
    return {file: get_file_state(file) for file in source_files(scan)}


def compute_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def compute_revision(scan: Path) -> str:
    """A digest that changes whenever a file of ``scan`` is written or replaced, and also with its metadata."""
    return compute_digest([(str(file.resolve()), *state) for file, state in get_source_states(scan).items()])


def stamp(scans: Iterable[Path], settings: str = "") -> str:
    """A digest of ``settings`` and of each file's path, size and mtime. Prepared datasets store it."""
    files = [file.resolve() for scan in scans for file in source_files(scan)]
    states = [(file, (stat := file.stat()).st_size, stat.st_mtime_ns) if file.exists() else file for file in files]
    return compute_digest((states, settings))
