"""Result names for scans that share a file name, such as ``bag1/recon/ct.mha`` and ``bag2/recon/ct.mha``."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from itertools import count
from pathlib import Path

from baggage_seg.data.names import name_key
from baggage_seg.io import scan_name
from baggage_seg.io.stamps import compute_digest

MAX_NAME_BYTES = 200  # leaves room for suffixes within a file name's 255 bytes


def normalize_path(scan: str | Path) -> Path:
    return Path(os.path.abspath(scan))  # noqa: PTH100 - resolve() would follow links


def compute_directory_depth(scans: Iterable[Path]) -> int:
    """The smallest number of parent directories, at least 1, that distinguishes the directories of all ``scans``."""
    directories = {tuple(map(name_key, normalize_path(scan).parts[1:-1])) for scan in scans}
    return next(depth for depth in count(1) if len({parts[-depth:] for parts in directories}) == len(directories))


def qualify_name(scan: Path, depth: int) -> str:
    """The scan's name after those of its ``depth`` nearest parent directories."""
    name = "_".join([*normalize_path(scan).parts[1:-1][-depth:], scan_name(scan)]).lstrip(".")
    if len(encoded := os.fsencode(name)) <= MAX_NAME_BYTES:
        return name
    return f"{compute_digest(name)[:8]}_{encoded[9 - MAX_NAME_BYTES :].decode(errors='ignore')}"


def generate_numbered_names(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def is_derived_name(result_name: str, scan_name_keys: Container[str]) -> bool:
    """Whether ``result_name`` can be a plain, qualified or numbered form of one of the scan names."""
    key = name_key(result_name)
    forms = [form.split("_") for form in (key, re.sub(r"_\d+$", "", key))]
    return any("_".join(parts[start:]) in scan_name_keys for parts in forms for start in range(len(parts)))
