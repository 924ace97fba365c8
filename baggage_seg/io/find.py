"""The scans in a folder, and the files of a scan."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming
from baggage_seg.io.formats import format_module, format_of
from baggage_seg.io.names import (
    FORMATS,
    HEADER_SUFFIXES,
    TEMPORARY_SUFFIXES,
    known_suffix,
    list_companions,
    name_pattern,
)
from baggage_seg.io.unsupported import may_hold_voxels


@dataclass
class Contents:
    """What one folder holds directly. ``slices`` make the folder itself a scan, in ``slice_format``."""

    scans: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    slices: list[Path] = field(default_factory=list)
    slice_format: str = ""


def find_scans(folder: str | Path, *, recursive: bool = True) -> list[Path]:
    """The scan files and series folders in ``folder``, sorted; ``folder`` itself if it holds a series.

    What may be a scan but is damaged or in an unsupported format is listed too, so that reading it says what is wrong.
    """
    folder = Path(folder)
    with blaming(folder):
        if not folder.is_dir():
            raise InputError(folder, "is not a folder" if folder.exists() else "does not exist", "Check the path")
        return sorted(_walk(folder, recursive, ()))


def source_files(path: str | Path) -> list[Path]:
    """Every file that a scan is made of. If its header cannot be followed, that is the header alone."""
    path = Path(path)
    with suppress(InputError), blaming(path):
        if path.is_dir():
            return list_folder(path).slices
        if (name := format_of(path)) in ("metaimage", "nrrd", "analyze"):
            return list(format_module(name).files(path))
    return [path]


def list_folder(folder: Path, only: Iterable[Path] | None = None) -> Contents:
    """``only`` restricts the listing to these paths, and to the files that form a scan together with them."""
    contents = Contents()
    formats: dict[Path, str | None] = {}
    for path in sorted(folder.iterdir() if only is None else _add_related_files(folder, set(only))):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            contents.folders.append(path)
            continue
        formats[path] = None
        with suppress(OSError):
            formats[path] = format_of(path)
    for header in [path for path in formats if known_suffix(path) in HEADER_SUFFIXES]:
        for data in source_files(header)[1:]:
            formats.pop(data, None)
    contents.scans = [path for path, name in formats.items() if name not in (None, "dicom", "tiff", "bitmap")]
    strays = [path for path, name in formats.items() if name is None]
    for name in ("dicom", "tiff"):
        whole, slices, broken = _sort_out(name, [path for path in formats if formats[path] == name])
        members = [] if contents.slices else _series(name, slices, broken, strays)
        if name == "dicom" and len(whole) > 1 and not members and (groups := _group_sections(whole)):
            if only is not None:
                return list_folder(folder)
            if len(groups) == 1:  # Otherwise each section is listed, and reading it says what to do.
                members, whole = groups[0], sorted(set(whole) - set(groups[0]))
        if members:
            contents.slices, contents.slice_format = members, name
        contents.scans += whole + sorted(set(broken if name == "tiff" and members else broken + slices) - set(members))
    if bitmaps := [path for path, name in formats.items() if name == "bitmap"]:
        _add_bitmap_stack(contents, folder, bitmaps, strays)
    contents.scans += filter(_may_hold_voxels, sorted(set(strays) - set(contents.slices)))
    return contents


def _add_related_files(folder: Path, paths: set[Path]) -> set[Path]:
    """A data file needs its header to be recognised, and an image the other images of its stack."""
    related = {other for path in paths for other in list_companions(path) if other.is_file()}
    if patterns := {name_pattern(path) for path in paths if FORMATS.get(known_suffix(path)) == "bitmap"}:
        related |= {path for path in folder.iterdir() if name_pattern(path) in patterns}
    return paths | related


def _group_sections(paths: list[Path]) -> list[list[Path]]:
    from baggage_seg.io.dicom_completeness import group_sections

    return group_sections(paths)


def _add_bitmap_stack(contents: Contents, folder: Path, bitmaps: list[Path], strays: list[Path]) -> None:
    neighbours = [path for path in folder.iterdir() if FORMATS.get(known_suffix(path)) not in (None, "bitmap")]
    slices = format_module("bitmap").select_slices(bitmaps, neighbours + contents.slices + contents.folders)
    if contents.slices:
        contents.scans += slices[:1]  # A directory is one scan at most, so reading this reports the second stack.
    elif slices:
        contents.slices, contents.slice_format = slices + _find_unfinished_slices(slices, strays), "bitmap"


def _find_unfinished_slices(slices: list[Path], strays: list[Path]) -> list[Path]:
    patterns = set(map(name_pattern, slices))
    return [p for p in strays if p.suffix.lower() in TEMPORARY_SUFFIXES and name_pattern(Path(p.stem)) in patterns]


def _may_hold_voxels(path: Path) -> bool:
    try:
        return may_hold_voxels(path)
    except OSError:
        return True  # Reading it reports why it cannot be opened.


def _sort_out(name: str, paths: list[Path]) -> tuple[list[Path], list[Path], list[Path]]:
    """Whole scans, slices and broken files. Reports and other objects are none of these."""
    whole, slices, broken = [], [], []
    for path in paths:
        try:
            is_slice = format_module(name).is_slice(path)
        except InputError:
            broken.append(path)
        else:
            if is_slice:
                slices.append(path)
            elif is_slice is not None:
                whole.append(path)
    return whole, slices, broken


def _series(name: str, slices: list[Path], broken: list[Path], strays: list[Path]) -> list[Path]:
    """The slices that make up a series. A file named like them is one of them, however little is left of it."""
    patterns = set(map(name_pattern, slices))
    members = slices + [path for path in strays if name_pattern(path) in patterns]
    members += [path for path in broken if name_pattern(path) in patterns or (slices and name == "dicom")]
    if name == "tiff":  # Only its name ties a TIFF to a stack, and scanners put previews beside the slices.
        counts = Counter(map(name_pattern, members))
        members = [path for path in members if counts[name_pattern(path)] > 1]
    return sorted(members + _find_unfinished_slices(slices, strays)) if len(members) > 1 else []


def _walk(folder: Path, recursive: bool, parents: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in parents:  # A link back up.
        return
    contents = list_folder(folder)
    if contents.slices:
        yield folder
    if recursive or not parents:
        yield from contents.scans
        for child in contents.folders:
            try:
                yield from _walk(child, recursive, (*parents, folder.resolve()))
            except OSError:
                if child.name != "lost+found":
                    yield child
