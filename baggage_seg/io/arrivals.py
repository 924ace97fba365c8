"""Notice the scans that arrive in a folder, and tell when one may be whole.

It polls, since a network share sends no notice of another machine's writes.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from baggage_seg.errors import InputError
from baggage_seg.io.find import list_folder
from baggage_seg.io.formats import format_module, format_of
from baggage_seg.io.names import TEMPORARY_SUFFIXES, list_companions
from baggage_seg.io.open_files import WriterDetector
from baggage_seg.io.stamps import FileState, compute_digest, get_file_state, get_source_states

SETTLE = 0.2  # seconds without a change before a file is tried
OPEN_PATIENCE = 20  # times the usual, for a file that its writer holds open
LEAST_HOLE = 2**20
DETACHED_HEADER_SUFFIXES = (".mhd", ".nhdr", ".hdr")
ID_LENGTH = 24

Listing = dict[str, FileState]  # by file name


def has_gap(path: Path) -> bool:
    """Whether a large part was never written, as when a copy sets the size first and then stops."""
    with suppress(OSError, AttributeError), path.open("rb", buffering=0) as file:
        size, position = os.fstat(file.fileno()).st_size, 0
        while (hole := file.seek(position, os.SEEK_HOLE)) < size:
            position = size
            with suppress(OSError):  # no data follows
                position = file.seek(hole, os.SEEK_DATA)
            if position - hole >= LEAST_HOLE:
                return True
    return False


@dataclass
class Arrival:
    """A scan as its files are now. ``tried`` says that it could not be read so, which may yet change."""

    scan: Path
    files: dict[Path, FileState]
    since: float = field(default_factory=time.monotonic)
    tried: bool = False

    @cached_property
    def identity(self) -> str:
        return compute_digest({str(path): tuple(state) for path, state in self.files.items()})[:ID_LENGTH]

    @cached_property
    def size_time_id(self) -> str:
        """Unlike ``identity``, this survives a change of metadata, and a copy that preserves size and mtime."""
        return compute_digest({str(path): state[:2] for path, state in self.files.items()})[:ID_LENGTH]

    def has_changed(self) -> bool:
        return self.files != get_source_states(self.scan)

    def is_overdue(self, patience: float) -> bool:
        return time.monotonic() - self.since >= patience

    def is_ready(self, patience: float, writers: WriterDetector) -> bool:
        if not self.is_overdue(SETTLE):
            return False
        # A series of slices, or a TIFF's pages, can end anywhere and still look whole.
        open_ended = self.scan.is_dir() or self.scan.suffix.lower() in (".tif", ".tiff")
        if not self.is_overdue(patience) and (self.tried or open_ended or any(map(has_gap, self.files))):
            return False
        return self.is_overdue(OPEN_PATIENCE * patience) or not writers.has_writer(self.files)


def _guess_arrivals(directory: Path, files: dict[Path, FileState]) -> Iterator[Arrival]:
    """The scans that ``files`` may form, going by their names alone: single files, header and data pairs, a series."""
    by_stem: dict[str, dict[Path, FileState]] = defaultdict(dict)
    by_suffix: dict[str, dict[Path, FileState]] = defaultdict(dict)
    for path, state in files.items():
        by_stem[path.stem][path] = by_suffix[path.suffix][path] = state
    for path, state in files.items():
        yield Arrival(path, {path: state} | (by_stem[path.stem] if path.suffix in DETACHED_HEADER_SUFFIXES else {}))
    for slices in (files, *by_suffix.values()):
        yield Arrival(directory, slices)


class Arrivals:
    """The scans in a folder and below it, each ``waiting`` until it is taken out. If it changes, it arrives anew."""

    def __init__(self, folder: Path, but: Path) -> None:
        """``but`` is a folder that is left out."""
        self.folder, self._but = folder.resolve(), but.resolve()
        self.waiting: dict[Path, Arrival] = {}
        self._listed: dict[Path, Listing] = {}
        next(self._walk(self.folder, ()), None)  # raises if it cannot be listed

    def look(self, is_reported: Callable[[Arrival], bool]) -> None:
        """Only new and changed files are opened, and none of a scan that ``is_reported``, so old scans may stay."""
        listed_before, self._listed = self._listed, dict(self._walk(self.folder, ()))
        all_changed: set[Path] = set()
        for directory in listed_before | self._listed:
            before, files = listed_before.get(directory, {}), self._listed.get(directory, {})
            if files == before:
                continue
            changed = {directory / name for name in before.keys() | files.keys() if before.get(name) != files.get(name)}
            if not before:
                guesses = _guess_arrivals(directory, {directory / name: files[name] for name in sorted(files)})
                changed -= {path for arrival in filter(is_reported, guesses) for path in arrival.files}
            self._update(directory, changed, files)
            all_changed |= changed
        for scan, arrival in list(self.waiting.items()) if all_changed else ():
            if arrival.tried or not all_changed.isdisjoint(arrival.files):
                self.renew(scan)

    def renew(self, scan: Path) -> None:
        """Take a waiting scan as it is now."""
        if not (files := get_source_states(scan)) or not os.path.lexists(scan):
            self.waiting.pop(scan, None)
        elif scan not in self.waiting or self.waiting[scan].files != files:
            self.waiting[scan] = Arrival(scan, files)

    def _update(self, folder: Path, changed: set[Path], files: Listing) -> None:
        headers = {other for path in changed for other in list_companions(path)}
        examined = {path for path in changed | headers if path.name in files}
        if any(map(_is_slice, examined)):
            examined = {folder / name for name in files}
        contents = list_folder(folder, examined)
        found = {*contents.scans, *[folder] * bool(contents.slices)}
        for path in examined - found:  # it has turned out to be a slice, or no scan
            self.waiting.pop(path, None)
        for scan in found:
            if not changed.isdisjoint(get_source_states(scan)):
                self.renew(scan)

    def _walk(self, folder: Path, parents: tuple[Path, ...]) -> Iterator[tuple[Path, Listing]]:
        if (real := folder.resolve()) in (*parents, self._but):  # a link back up, or our own results
            return
        try:
            entries = [
                e
                for e in os.scandir(folder)
                if not (e.name.startswith(".") or e.name.lower().endswith(TEMPORARY_SUFFIXES))
            ]
        except OSError as error:
            if not parents:
                raise InputError(folder, f"cannot be watched ({error.strerror})", "Give a folder") from error
            return
        yield folder, {entry.name: get_file_state(entry) for entry in entries if not entry.is_dir()}
        for entry in entries:
            if entry.is_dir():
                yield from self._walk(Path(entry), (*parents, real))


def _is_slice(path: Path) -> bool:
    with suppress(OSError, InputError):
        return (kind := format_of(path)) in ("dicom", "tiff") and bool(format_module(str(kind)).is_slice(path))
    return False
