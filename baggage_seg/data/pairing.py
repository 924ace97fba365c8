"""Give each label file to the scan that it is named after, and each case a name of its own."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from baggage_seg.data.cases import Case, Listing
from baggage_seg.data.class_masks import are_in_class_directories
from baggage_seg.data.names import name_key
from baggage_seg.data.scan_index import LABEL_PREFIX, LABEL_SUFFIX, Folders, Found, ScanIndex
from baggage_seg.data.unread_labels import UnreadLabel
from baggage_seg.errors import InputError
from baggage_seg.io import scan_name

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "validate"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def looks_like_label(path: Path) -> bool:
    """For scans and labels that share a folder."""
    name = name_key(scan_name(path))
    has_affix = LABEL_SUFFIX.search(name) or LABEL_PREFIX.match(name)
    return "label" in name or ".seg." in path.name.lower() or bool(has_affix)


def pair(
    scans: Sequence[Found],
    labels: Sequence[Found],
    *,
    by_prefix: bool,
    unlabelled_clean: bool,
    unread: Sequence[tuple[UnreadLabel, Folders]] = (),
) -> Listing:
    """``by_prefix`` is the scanner export's rule: a label starts with its scan's name and contains "label"."""
    listing = Listing()
    index = ScanIndex(scans)
    given: dict[Path, list[Path]] = defaultdict(list)
    disputed, class_masks = set(), set()
    for label, folders in labels:
        if not (owners := index.find_by_name(label, folders, by_prefix=by_prefix)):
            owners = index.find_for_class_mask(label, folders)
            class_masks.add(label)
        if len(owners) == 1:
            given[owners[0]].append(label)
        elif owners:
            disputed.update(owners[:2])
            cause = f"could be the label of {owners[0]} or of {owners[1]}"
            listing.problems.append(InputError(label, cause, "Keep one, or give the scans different names"))
        else:
            listing.problems.append(
                InputError(label, "is a label with no scan", "Name it after its scan, or remove it")
            )
    has_clean_scans = unlabelled_clean and any(not given[scan] for scan, _ in scans)
    disputed |= report_unread_labels(listing, unread, index, given, has_clean_scans=has_clean_scans)
    # A lone folder called "test" is no evidence that the user has split the data.
    has_splits = any(SPLIT_WORDS.get(folder) == "train" for _, folders in scans for folder in folders)
    label_names = {name_key(scan_name(label)) for label, _ in labels}
    for scan, folders in scans:
        channel = re.fullmatch(r"(.+)_000[1-9]", name_key(scan_name(scan)))
        if problem := rival_labels(given[scan], class_masks):
            listing.problems.append(problem)
        elif channel and channel[1] in label_names and not given[scan]:
            listing.problems.append(InputError(scan, "is a further channel of a scan", "Keep one channel, as _0000"))
        elif not given[scan] and (LABEL_SUFFIX.search(scan_name(scan)) or ".seg." in scan.name.lower()):
            cause = "is named like a label, but lies among the scans"
            listing.problems.append(InputError(scan, cause, "Move it to the labels, or rename it"))
        elif given[scan] or (unlabelled_clean and scan not in disputed):
            split = next((SPLIT_WORDS[folder] for folder in folders if has_splits and folder in SPLIT_WORDS), None)
            listing.cases.append(Case(scan_name(scan), scan, tuple(given[scan]), split=split))
        elif scan not in disputed:
            remedy = "Add its label, or pass --unlabelled-clean if scans without one hold no object"
            listing.problems.append(InputError(scan, "has no label", remedy))
    return listing


def report_unread_labels(
    listing: Listing,
    unread: Sequence[tuple[UnreadLabel, Folders]],
    index: ScanIndex,
    labels_by_scan: Mapping[Path, Sequence[Path]],
    *,
    has_clean_scans: bool,
) -> set[Path]:
    """Add each unread label to the problems if a scan may lack objects without it, and else to the warnings.

    Returns the scans that have only unread labels.
    """
    affected_scans = set()
    for label, directories in unread:
        stem = label.path.with_name(re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", label.path.name) or label.path.name)
        owners = (
            index.find_by_name(label.path.with_suffix(""), directories, by_prefix=True)
            or index.find_by_name(stem, directories, by_prefix=True)
            or index.find_for_class_mask(stem, directories)
            or index.find_by_name(label.path.parent, directories[:-1], by_prefix=False)
        )
        unlabelled = [scan for scan in owners if not labels_by_scan.get(scan)]
        if label.is_sidecar and not (unlabelled and len(owners) == 1):
            continue
        affected_scans.update(unlabelled)
        # In a directory of class masks, it is a missing class, unless a converted copy lies beside it.
        siblings = [path for scan in owners for path in labels_by_scan.get(scan, ()) if path.parent == stem.parent]
        is_missing_class = label.has_unknown_format and siblings and stem.name not in map(scan_name, siblings)
        is_problem = unlabelled or is_missing_class or (has_clean_scans and not owners)
        (listing.problems if is_problem else listing.warnings).append(label.problem)
    return affected_scans


def rival_labels(labels: Sequence[Path], class_masks: Collection[Path] = ()) -> InputError | None:
    """One label for each object or class is fine. ``bag_gt`` beside ``bag_mask``, or a copy in another format, is not.

    ``class_masks`` are the labels that are not named after their scan, which cannot stand beside one that is.
    """
    names = [name_key(scan_name(label)) for label in labels]
    kinds = {"label" if "label" in name else (match := LABEL_SUFFIX.search(name)) and match[1] for name in names}
    styles = {(label.parent, label in class_masks) for label in labels}
    are_parts = len(set(names)) == len(names) and len(kinds) == len(styles) == 1
    if len(labels) < 2 or are_parts or are_in_class_directories(labels):
        return None
    cause = f"labels the same scan as {', '.join(map(str, labels[1:]))}"
    return InputError(labels[0], cause, "Keep one, or number them in one folder (NAME_label_1, NAME_label_2)")


def name_uniquely(listing: Listing) -> None:
    """Make names safe as file names, and put the folders in front of those that repeat."""
    cases = [replace(case, name=_safe(case.name)) for case in listing.cases]
    namesakes = defaultdict(list)
    for case in cases:
        namesakes[name_key(case.name)].append(case.image.absolute().parent)
    roots = {key: os.path.commonpath(folders) for key, folders in namesakes.items()}
    named: dict[str, Case] = {}
    for case in cases:
        folders = case.image.absolute().parent.relative_to(roots[name_key(case.name)]).parts
        case = replace(case, name=_safe("_".join([*folders, case.name])))
        if (other := named.setdefault(name_key(case.name), case)) is not case:
            cause = f"has the same name, {case.name!r}, as {other.image}"
            listing.problems.append(InputError(case.image, cause, "Rename or remove one of them"))
    listing.cases = sorted(named.values(), key=lambda case: case.name)


def unique_scan_names(cases: Sequence[Case]) -> list[str]:
    """The name of each case's scan file, or the case's own where scans share one."""
    names = [scan_name(case.image) for case in cases]
    counts = Counter(map(name_key, names))
    return [name if counts[name_key(name)] == 1 else case.name for name, case in zip(names, cases, strict=True)]


def _safe(name: str) -> str:
    """Surrogates, which stand for bytes that are not UTF-8, are escaped: Blosc2 takes only UTF-8 paths."""
    name = name.encode(errors="backslashreplace").decode()
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "_"
