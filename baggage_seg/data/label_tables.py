"""Text files that name label values: ITK-SNAP's label descriptions and 3D Slicer's colour tables."""

import re
from pathlib import Path

from baggage_seg.data.tables import read_text
from baggage_seg.io import scan_name

ITK_SNAP_SUFFIXES = (".txt", ".label")
ITK_SNAP_ROW = re.compile(r'^[ \t]*(\d+)(?:[ \t]+[\d.]+){6}[ \t]+"(.*)"', re.MULTILINE)
SLICER_ROW = re.compile(r"^[ \t]*(\d+)[ \t]+(\S+)(?:[ \t]+\d+){4}", re.MULTILINE)
SNIFF_BYTES = 4096


def is_itk_snap_table(path: Path) -> bool:
    if path.suffix.lower() not in ITK_SNAP_SUFFIXES or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(ITK_SNAP_ROW.search(file.read(SNIFF_BYTES)))


def read_itk_snap_table(path: Path) -> dict[int, str]:
    return _read_rows(path, ITK_SNAP_ROW)


def find_slicer_table(label: Path) -> Path | None:
    """The colour table that Slicer saves beside an exported labelmap."""
    candidates = (label.with_name(f"{scan_name(label)}_ColorTable{suffix}") for suffix in (".ctbl", ".txt"))
    return next((path for path in candidates if path.is_file()), None)


def read_slicer_table(path: Path) -> dict[int, str]:
    return _read_rows(path, SLICER_ROW)


def _read_rows(path: Path, pattern: re.Pattern[str]) -> dict[int, str]:
    return {int(value): name for value, name in pattern.findall(read_text(path)) if int(value)}
