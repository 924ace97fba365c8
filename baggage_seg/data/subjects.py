"""Join the cases of one subject into a group, so that no split separates them."""

import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from baggage_seg.data.cases import Case
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError
from baggage_seg.io import scan_name, source_files
from baggage_seg.io.formats import format_of

logger = logging.getLogger(__name__)
SUBJECT_ID = re.compile(r"(?<![a-z])(?:sub|subj|subject|pat|patient)[-_ ]?\d+")
# Bags are often numbered anew in each directory, and further digits may continue the number, as in a date.
LOCAL_ID = re.compile(r"(?<![a-z])(?:bag|case)[-_ ]?\d+(?![-_. ]?\d)")


def read_subject_id(scan: Path) -> str | None:
    """A digest of a DICOM scan's PatientID, which DICOS calls the OOI ID. The ID itself is never stored."""
    first_file = source_files(scan)[0]
    if format_of(first_file) != "dicom":
        return None
    from baggage_seg.io.dicom_header import read_header  # pydicom is slow to import

    subject_id = str(read_header(first_file).header.get("PatientID") or "").strip()
    return hashlib.sha256(ascii(subject_id).encode()).hexdigest()[:16] if subject_id else None


def group_subjects(cases: Sequence[Case], keys: Mapping[str, Sequence[str]]) -> tuple[list[Case], list[InputError]]:
    """Return the cases with their groups joined by subject, and a problem for each subject in two stated splits.

    ``keys`` holds, by case name, what its content says of its subject. Paths count too, unless the user gave groups.
    A key that every case has is a placeholder, and is ignored.
    """
    members: dict[str, list[int]] = defaultdict(list)
    path_keys = [None] * len(cases) if any(case.group for case in cases) else _parse_path_keys(cases)
    for index, (case, path_key) in enumerate(zip(cases, path_keys, strict=True)):
        for key in filter(None, (path_key, *keys[case.name])):
            members[key].append(index)
    groups = [case.group for case in cases]
    roots = [f"group {name_key(case.group)}" if case.group else f"case {case.name}" for case in cases]
    parents = {root: root for root in roots}

    def find_root(node: str) -> str:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    problems = []
    for key, indices in members.items():
        if len(indices) == len(cases) > 1:
            logger.warning("warning: all scans share %s, so the splits cannot keep subjects apart by it", key)
        elif len(splits := {cases[index].split: cases[index] for index in indices if cases[index].split}) > 1:
            first, second, *_ = splits.values()
            cause = f"is in {first.split}, but shares {key} with {second.image} in {second.split}"
            problems.append(InputError(first.image, cause, "Put all scans of one subject in one split"))
        else:
            for index in indices[1:]:
                low, high = sorted((find_root(roots[indices[0]]), find_root(roots[index])))
                parents[high] = low
    components = defaultdict(list)
    for index, root in enumerate(roots):
        components[find_root(root)].append(index)
    for indices in components.values():
        if len({roots[index] for index in indices}) > 1:
            stated = [group for index in indices if (group := cases[index].group)]
            name = min(stated, default=f"subject of {min(cases[index].name for index in indices)}")
            for index in indices:
                groups[index] = name
    return [replace(case, group=group) for case, group in zip(cases, groups, strict=True)], problems


def list_relative_names(cases: Sequence[Case]) -> list[str]:
    """The name key of each scan's path below the directory that all scans share, without the extension."""
    directories = [Path(os.path.abspath(case.image)).parent for case in cases]  # noqa: PTH100 - links stay unresolved
    root = os.path.commonpath(directories) if cases else ""
    return [
        name_key("/".join([*directory.relative_to(root).parts, scan_name(case.image)]))
        for case, directory in zip(cases, directories, strict=True)
    ]


def _parse_path_keys(cases: Sequence[Case]) -> list[str | None]:
    names = list_relative_names(cases)
    file_name_counts = Counter(name.rpartition("/")[2] for name in names)

    def parse_key(name: str) -> str | None:
        if match := SUBJECT_ID.search(name):
            return f"the name {match[0]!r}"
        if match := LOCAL_ID.search(name):
            return f"the name {name[: match.end()]!r}"
        directory, _, file_name = name.rpartition("/")
        # In s01/before.nii and s01/after.nii, only the directory tells the subjects apart.
        is_subject = directory[-1:].isdigit() and file_name_counts[file_name] > 1 and not re.search(r"\d", file_name)
        return f"the directory {directory!r}" if is_subject else None

    return list(map(parse_key, names))
