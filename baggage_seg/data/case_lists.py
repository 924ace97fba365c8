"""Datasets given as a CSV or JSON list of scans and labels."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from baggage_seg.data.cases import Case, Listing
from baggage_seg.data.groups import GROUP_HEADINGS, group_of
from baggage_seg.data.names import name_key
from baggage_seg.data.pairing import SPLIT_WORDS
from baggage_seg.data.tables import TABLE_SUFFIXES, find_columns, read_table, read_text
from baggage_seg.errors import InputError
from baggage_seg.io import scan_name

LIST_SUFFIXES = (*TABLE_SUFFIXES, ".json")
COLUMNS = {
    "image": ("image", "scan"),
    "label": ("mask", "segmentation", "label"),
    "group": GROUP_HEADINGS,
    "split": ("split",),
    "name": ("name", "case"),
}

Row = tuple[str, dict[str, Any]]  # its place in the file, and its cells by column


def read_case_list(path: Path, *, unlabelled_clean: bool = False) -> Listing:
    """Paths in the list are relative to its folder. A scan may have a row for each of its labels."""
    rows = _rows(path)
    if not rows:
        remedy = "Give it the headings image and label, and optionally group, split and name, then a row for each scan"
        raise InputError(path, "lists no scans with labels", remedy)
    listing = Listing(layout="list")
    locate = _locator(path.parent)
    cases: dict[Path, Case] = {}
    owners: dict[Path, Path] = {}
    for place, row in rows:
        if not (case := _case(place, row, locate, unlabelled_clean, listing.problems)):
            continue
        first = cases.setdefault(case.image.resolve(), case)
        if (first.group, first.split, bool(first.labels)) != (case.group, case.split, bool(case.labels)):
            cause = f"lists {case.image} again with another group or split, or once as clean"
            listing.problems.append(InputError(place, cause, "Make the rows of one scan agree"))
        cases[case.image.resolve()] = replace(first, labels=tuple(dict.fromkeys(first.labels + case.labels)))
        for label in case.labels:
            if label == case.image or owners.setdefault(label, first.image) != first.image:
                cause = f"gives {case.image} the label {label}, which is also that scan or another scan's label"
                listing.problems.append(InputError(place, cause, "Give each scan a label file of its own"))
    listing.cases = list(cases.values())
    return listing


def is_case_list(path: Path) -> bool:
    """Whether a file found in a dataset lists cases. A damaged list counts, or its groups would be lost unseen."""
    if path.suffix.lower() not in LIST_SUFFIXES or path.name.startswith((".", "~$")) or not path.is_file():
        return False
    try:
        # In a table of notes, a "label" is a word and not a file.
        return any(re.search(r"\.[a-z]{3}|/|\\", str(row.get("label")), re.IGNORECASE) for _, row in _rows(path))
    except InputError:
        with path.open("rb") as file:
            start = file.read(4096).replace(b"\0", b"").lower()
        return all(any(word.encode() in start for word in COLUMNS[column]) for column in ("image", "label"))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not valid JSON ({error})", "Correct it; a backslash is written twice") from None


def _rows(path: Path) -> list[Row]:
    if path.suffix.lower() != ".json":
        return read_table(path, COLUMNS, ("image", "label")) or []
    data = read_json(path)
    sections: dict[str, list[Row]] = {}
    for key, entries in data.items() if isinstance(data, dict) else [("cases", data)]:
        if not isinstance(entries, list):
            continue
        rows = [(f"{path}, entry {number} of {key}", _cells(entry)) for number, entry in enumerate(entries, 1)]
        split = SPLIT_WORDS.get(name_key(key))
        # The Decathlon's lists end with test scans that have no labels.
        labelled = any("label" in row and "image" in row for _, row in rows)
        if labelled or (rows and split in ("train", "validation")):
            sections[key] = rows
    return [
        (place, {"split": SPLIT_WORDS.get(name_key(key)) if len(sections) > 1 else None} | row)
        for key, rows in sections.items()
        for place, row in rows
    ]


def _cells(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        return {"image": entry}
    values = list(entry.values())
    return {column: values[first] for column, (first, *_) in find_columns(list(entry), COLUMNS).items()}


def _case(
    place: str, row: dict[str, Any], locate: Callable[[str], Path], unlabelled_clean: bool, problems: list[InputError]
) -> Case | None:
    images, labels = _texts(row.get("image")), _texts(row.get("label"))
    name, group, split = (" ".join(_texts(row.get(column))) for column in ("name", "group", "split"))
    faults = []
    if len(images) != 1:
        faults.append((f"names {len(images) or 'no'} scans", "Give one scan of one channel, or remove the row"))
    elif not labels and not unlabelled_clean:
        faults.append((f"gives {images[0]} no label", "Name its label, or write 'clean' if it holds no object"))
    if split and name_key(split) not in SPLIT_WORDS:
        faults.append((f"has the split {split!r}", "Write train, validation or test"))
    paths = [locate(text) for text in images + [label for label in labels if name_key(label) != "clean"]]
    remedy = "Give a path relative to the list's folder"
    faults += [(f"names {path}, which does not exist", remedy) for path in paths if not _exists(path)]
    problems += [InputError(place, *fault) for fault in faults]
    if faults:
        return None
    image, *files = paths
    return Case(name or scan_name(image), image, tuple(files), group_of(group), SPLIT_WORDS.get(name_key(split)))


def _texts(cell: Any) -> list[str]:
    values = cell if isinstance(cell, list) else [cell]
    return [text for value in values if value is not None and (text := str(value).strip())]


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long, or not ours to read
        return False


def _locator(root: Path) -> Callable[[str], Path]:
    """Finds files as Windows and macOS would, where the list was probably written."""

    @cache
    def entries(folder: Path) -> dict[str, Path]:
        return {name_key(entry.name): entry for entry in sorted(folder.glob("*"))} if _exists(folder) else {}

    def locate(text: str) -> Path:
        path = root
        for part in Path(text.replace("\\", "/")).parts:
            path = path / part if _exists(path / part) else entries(path).get(name_key(part), path / part)
        return path

    return locate
