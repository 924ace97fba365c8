"""Recognise how a dataset is laid out and list its cases, without reading any voxels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from baggage_seg.data.case_lists import LIST_SUFFIXES, is_case_list, read_case_list
from baggage_seg.data.cases import Listing
from baggage_seg.data.class_masks import name_class_masks
from baggage_seg.data.dataset_files import (
    DatasetFiles,
    get_role,
    is_in_label_directory,
    list_dataset_files,
)
from baggage_seg.data.decathlon import add_description, add_label_tables, find_description
from baggage_seg.data.groups import assign_groups
from baggage_seg.data.label_directory import list_label_directory
from baggage_seg.data.names import name_key
from baggage_seg.data.pairing import looks_like_label, name_uniquely, pair, unique_scan_names
from baggage_seg.data.scan_index import Folders, Found
from baggage_seg.data.unread_labels import UnreadLabel
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.io import find_scans

EXPORT = "scanner export"
PARTS = {"tr": "train", "ts": "test", "va": "validation", "val": "validation"}
LAYOUTS = (
    "Give a folder with images/ and labels/, a Decathlon or nnU-Net folder, a scanner export, or a CSV or JSON list"
)


def find_cases(source: Path, *, unlabelled_clean: bool = False, groups: str | Path | None = None) -> Listing:
    """List the cases of a folder or a list file, with every problem that can be seen from the names.

    ``groups`` is a regular expression whose first group, or whole match, in a case's name is that case's
    group, or a CSV file with the columns name and group. Raises only if there is no dataset to be recognised.
    """
    if (listing := _recognise(Path(source), unlabelled_clean)) is None:
        raise InputError(source, "holds no scans with labels", LAYOUTS)
    if groups:
        assign_groups(listing, groups)
    return listing


def find_labels(source: Path, *, unlabelled_clean: bool = False, scan_names: Sequence[str] = ()) -> Listing:
    """The cases of a dataset or of a plain directory of labels, each named after its scan. Compare by ``name_key``.

    A scan that is declared clean has no labels. Any problem is raised, since a score must not leave a scan out.
    ``scan_names`` help to tell, in a plain directory, which part of a path names the scan and which the class.
    """
    source = Path(source)
    listing = _recognise(source, unlabelled_clean)
    # Labels of which only some have a suffix look like an export in which nothing pairs.
    if listing is not None and (listing.layout != EXPORT or any(case.labels for case in listing.cases)):
        names = unique_scan_names(listing.cases)
        listing.cases = [replace(case, name=name) for case, name in zip(listing.cases, names, strict=True)]
    else:
        listing = list_label_directory(source, scan_names)
    if listing.problems:
        raise InputErrors(source, listing.problems)
    if not listing.cases:
        raise InputError(source, "holds no labels", "Give a folder of label files, or a dataset")
    return listing


def find_label_files(directory: Path) -> set[Path]:
    """The files under ``directory`` that are labels of a scan there, in any layout. Empty if it holds no dataset."""
    try:
        listing = _recognise(directory, unlabelled_clean=True) or Listing()
    except InputError:
        return set()
    labels = {label for case in listing.cases for label in case.labels}
    predictions = {label.parent.with_name("original") / label.name for label in labels if label.parent.name == "final"}
    return labels | set(filter(Path.exists, predictions))  # MONAI Label keeps those beside the submitted labels


def _recognise(source: Path, unlabelled_clean: bool) -> Listing | None:
    if not source.exists():
        raise InputError(source, "does not exist", "Check the path")
    if source.is_dir():
        lists = [path for path in sorted(source.iterdir()) if is_case_list(path)]
        description = find_description(source)
        listing = _from_folder(source, [path for path in lists if path != description], unlabelled_clean)
        if description in lists and (listing is None or listing.layout != "list"):
            # nnU-Net 1 lists names that its files do not have, and a list goes stale when scans are added.
            listed = _from_found_list(description, unlabelled_clean)
            listing = min(filter(None, [listed, listing]), key=lambda found: (len(found.problems), -len(found.cases)))
    elif source.suffix.lower() not in (*LIST_SUFFIXES, ".txt"):
        raise InputError(source, "is neither a folder nor a CSV or JSON list", LAYOUTS)
    elif name_key(source.name) == "dataset.json" and (not is_case_list(source) or read_case_list(source).problems):
        return _recognise(source.parent, unlabelled_clean)
    else:
        listing = read_case_list(source, unlabelled_clean=unlabelled_clean)
        description = source if source.suffix.lower() == ".json" else None
    if listing is not None:
        if description:
            add_description(listing, description)
        name_class_masks(listing)
        name_uniquely(listing)
        listing.problems = list({str(problem): problem for problem in listing.problems}.values())
    return listing


def _from_folder(source: Path, lists: list[Path], unlabelled_clean: bool) -> Listing | None:
    if len(lists) > 1:
        cause = f"holds several case lists ({', '.join(path.name for path in lists)})"
        remedy = "Give the one to use, or join them with a split column"
        return Listing(problems=[InputError(source, cause, remedy)], layout="list")
    if lists:
        return _from_found_list(lists[0], unlabelled_clean)
    files = list_dataset_files(source)
    if listing := _from_role_folders(files, unlabelled_clean) or _from_export(files, unlabelled_clean):
        add_label_tables(listing, files.tables)
    return listing


def _from_found_list(path: Path, unlabelled_clean: bool) -> Listing:
    """The user named the folder and not the list, so a scan that the list leaves out may be an oversight."""
    try:
        listing = read_case_list(path, unlabelled_clean=unlabelled_clean)
    except InputError as problem:
        return Listing(problems=[problem], layout="list")
    if not listing.problems:
        source = path.parent
        listed = {file for case in listing.cases for file in (case.image, *case.labels)}
        tops = {case.image.relative_to(source).parts[:-1][:1] for case in listing.cases if source in case.image.parents}
        found = [
            scan for top in sorted(tops - {("..",)}) for scan in find_scans(source.joinpath(*top), recursive=bool(top))
        ]
        remedy = f"Add it, or give {path} in place of the folder to use only what it lists"
        listing.problems = [InputError(scan, f"is not in {path.name}", remedy) for scan in found if scan not in listed]
    return listing


def _from_role_folders(files: DatasetFiles, unlabelled_clean: bool) -> Listing | None:
    """``images/`` with ``labels/`` at any depth, or ``imagesTr/`` with ``labelsTr/`` and their like."""
    scans: dict[str, list[Found]] = defaultdict(list)
    labels: dict[str, list[Found]] = defaultdict(list)
    outside = []
    for path, folders in files.volumes:
        if role := get_role(folders):
            part = PARTS.get(role[1]["part"], "")
            (scans if role[1]["scan"] else labels)[part].append((path, _replace_role(folders)))
        else:
            outside.append((path, folders))
    if not (scans and (labels or any(is_in_label_directory(folders) for _, folders in files.unread))):
        return None
    stray_labels = [
        (UnreadLabel(path, InputError(path, "lies outside the labels", "Move it in"), is_sidecar=True), folders)
        for path, folders in outside
        if "label" in name_key(path.name)  # not a prediction
    ]
    parts = scans.keys() - {"test"} | labels.keys()  # a challenge publishes its test scans without labels
    listing = pair(
        [found for part in sorted(parts) for found in scans[part]],
        [found for part in sorted(parts) for found in labels[part]],
        by_prefix=False,
        unlabelled_clean=unlabelled_clean,
        unread=[(label, _replace_role(folders)) for label, folders in files.unread + stray_labels],
    )
    listing.layout = "decathlon" if "train" in parts else "folders"
    listing.problems += [
        InputError(
            case.image, "has a label but lies outside the folders of scans", "Move both in, or out of the dataset"
        )
        for case in (_from_export(DatasetFiles(outside), False) or Listing()).cases
        if "label" in name_key(case.labels[0].name)  # not a prediction
    ]
    if "train" in parts:
        channel = "_0000" if all(case.name.endswith("_0000") for case in listing.cases) else ""
        listing.cases = [
            replace(case, name=case.name.removesuffix(channel), split=case.split if len(parts) > 1 else None)
            for case in listing.cases
        ]
    return listing


def _replace_role(directories: Folders) -> Folders:
    """``directories`` with the split that the role directory names, or an empty string, in its position."""
    if (role := get_role(directories)) is None:
        return directories
    depth, match = role
    return (*directories[:depth], PARTS.get(match["part"], ""), *directories[depth + 1 :])


def _from_export(files: DatasetFiles, unlabelled_clean: bool) -> Listing | None:
    """Scans outside any ``images/``. Labels are told apart by their names, or by a directory such as ``labels/``."""
    scans: list[Found] = []
    labels: list[Found] = []
    roles_differ = not all(is_in_label_directory(folders) for _, folders in files.volumes)
    for path, folders in files.volumes:
        is_label = looks_like_label(path) or (roles_differ and is_in_label_directory(folders))
        (labels if is_label else scans).append((path, _drop_role(folders)))
    if not (scans and (labels or any(not label.is_sidecar for label, _ in files.unread))):
        return None
    unread = [(label, _drop_role(folders)) for label, folders in files.unread]
    return replace(pair(scans, labels, by_prefix=True, unlabelled_clean=unlabelled_clean, unread=unread), layout=EXPORT)


def _drop_role(directories: Folders) -> Folders:
    return tuple(filter(None, _replace_role(directories))) if is_in_label_directory(directories) else directories
