"""Say which cases show the same weapon, by a pattern in their names or by a table."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from baggage_seg.data.cases import Case, Listing
from baggage_seg.data.names import name_key
from baggage_seg.data.tables import TABLE_SUFFIXES, read_table
from baggage_seg.errors import InputError
from baggage_seg.io import scan_name

GROUP_HEADINGS = ("group", "weapon", "patient")
NO_GROUP = {"", "-", "n/a", "na", "#n/a", "nan", "none", "null", "clean"}


def group_of(cell: str) -> str | None:
    """Bags that merely have no weapon do not belong together."""
    return None if name_key(cell) in NO_GROUP else cell


def assign_groups(listing: Listing, groups: str | Path) -> None:
    """Every case with a label must be covered, since one left out could leak its weapon into another split."""
    try:
        if isinstance(groups, Path) or groups.lower().endswith((*TABLE_SUFFIXES, ".txt", ".xlsx")):
            found, remedy = _from_table(listing.cases, Path(groups)), "Add a row for each"
        else:
            found, remedy = _from_pattern(listing.cases, groups), "Give a pattern that matches every name, or a CSV"
    except InputError as problem:
        listing.problems.append(problem)
        return
    if missing := [case.name for case in listing.cases if case.labels and case.name not in found]:
        names = ", ".join(missing[:10]) + (f" and {len(missing) - 10} more" if len(missing) > 10 else "")
        listing.problems.append(InputError(f"--groups {groups}", f"gives no group for {names}", remedy))
    listing.cases = [replace(case, group=found.get(case.name, case.group)) for case in listing.cases]


def _from_pattern(cases: list[Case], text: str) -> dict[str, str | None]:
    try:
        pattern = re.compile(unicodedata.normalize("NFC", text), re.IGNORECASE)
    except re.error as error:
        cause = f"is not a regular expression ({error})"
        raise InputError(f"--groups {text}", cause, "Correct it, or give a .csv file") from None
    matches = {case.name: pattern.search(unicodedata.normalize("NFC", case.name)) for case in cases}
    return {name: group for name, match in matches.items() if match and (group := match[min(pattern.groups, 1)])}


def _from_table(cases: list[Case], path: Path) -> dict[str, str | None]:
    columns = {"name": ("name", "case", "image", "scan"), "group": GROUP_HEADINGS}
    if not (rows := read_table(path, columns, list(columns))):
        raise InputError(path, "lists no groups", "Give it the headings name and group, then a row for each scan")
    listed: dict[str, dict[str, str]] = {}
    for _, row in rows:
        for name in (row["name"], scan_name(row["name"].replace("\\", "/") or "/")):
            listed.setdefault(name_key(name), {})[name_key(row["group"])] = row["group"]
    found = {}
    for case in cases:
        if groups := listed.get(name_key(case.name)) or listed.get(name_key(scan_name(case.image))):
            if len(groups) > 1:
                cause = f"puts {case.name} in the groups {' and '.join(map(repr, groups.values()))}"
                raise InputError(path, cause, "Give one group to weapons that share a scan")
            found[case.name] = group_of(*groups.values())
    return found
