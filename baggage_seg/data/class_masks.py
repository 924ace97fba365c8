"""Class names from the paths of label files, in datasets with one binary mask for each class."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from baggage_seg.data.cases import Case, Listing
from baggage_seg.data.names import name_key
from baggage_seg.data.scan_index import SCAN_SUFFIX
from baggage_seg.io import scan_name

_GENERIC_WORD = (
    r"(?:(?:label(?:map)?|seg(?:ment(?:ation)?)?|mask|gt|(?:ground[-_ ]?)?truth|annotation|roi)s?"
    r"|final|original|manual|corrected|edited|combined|merged|new|old|copy|v(?=\d)|rater|reader|annotator)"
    r"(?:[-_. ]?\d+)?"
)
GENERIC_AFFIXES = re.compile(rf"^(?:[-_. ]*{_GENERIC_WORD}(?![^-_. ]))+|(?:(?<![^-_. ]){_GENERIC_WORD}[-_. ]*)+$", re.I)


def parse_class_name(text: str) -> str | None:
    """``text`` without leading and trailing words such as "mask" and "final"; None if no letter remains."""
    name = GENERIC_AFFIXES.sub("", text).strip("-_. ")
    return name if any(map(str.isalpha, name)) else None


def are_in_class_directories(labels: Sequence[Path]) -> bool:
    """Whether a scan's labels are like ``labels/gun/bag1.mha`` and ``labels/knife/bag1.mha``."""
    directories = {label.parent for label in labels}
    return (
        len(directories) == len(labels) > 1
        and len({directory.parent for directory in directories}) == 1
        and all(parse_class_name(directory.name) and not directory.name[-1].isdigit() for directory in directories)
    )


def name_class_masks(listing: Listing) -> None:
    """Set each case's ``label_classes``, or ``listing.class_names`` if all paths name the same class."""
    class_roots = {case.labels[0].parents[1] for case in listing.cases if are_in_class_directories(case.labels)}
    case_counts = Counter(directory for case in listing.cases for directory in {path.parent for path in case.labels})
    names_by_case = [
        tuple(
            parse_class_name(label.parent.name)
            if label.parent.parent in class_roots
            else _parse_file_name(label, case, has_own_directory=case_counts[label.parent] == 1)
            for label in case.labels
        )
        for case in listing.cases
    ]
    keys_by_case = [{name_key(name) for name in names if name} for names in names_by_case]
    name_counts = Counter(key for keys in keys_by_case for key in keys)
    is_export = all("label" in name_key(scan_name(label)) for case in listing.cases for label in case.labels)
    # A list's labels, and an export's, may be named after anything. A name that only one scan has is then no class.
    is_shared = any(count > 1 for count in name_counts.values()) or any(len(keys) > 1 for keys in keys_by_case)
    if not name_counts or ((is_export or listing.layout == "list") and not is_shared):
        return
    if len(name_counts) > 1:
        cases = zip(listing.cases, names_by_case, strict=True)
        listing.cases = [replace(case, label_classes=names) for case, names in cases]
    elif not (is_export or listing.class_names):
        # Files that all have one name may hold several classes, so their values are kept.
        listing.class_names = {1: min(name for names in names_by_case for name in names if name)}


def _parse_file_name(label: Path, case: Case, *, has_own_directory: bool) -> str | None:
    stem, scan = scan_name(label), name_key(scan_name(case.image))
    for prefix in filter(None, (scan, SCAN_SUFFIX.sub("", scan), name_key(case.image.parent.name))):
        end = next((end for end in range(len(stem), 0, -1) if name_key(stem[:end]) == prefix), None)
        if end and not stem[end : end + 1].isalnum():
            name = parse_class_name(stem[end:])
            return name and re.sub(r"[-_. ]?\d+$", "", name)  # gun1 and gun2 are instances of one class
    return parse_class_name(stem) if has_own_directory and not name_key(stem).startswith(f"{scan}label") else None
