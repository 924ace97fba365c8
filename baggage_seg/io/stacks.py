"""The order of slices that have no position, from the numbers in their file names."""

from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import truncated
from baggage_seg.io.names import TEMPORARY_SUFFIXES, name_pattern, parse_numbers

ONE_STACK = "Keep one stack in each file or folder"


def sort_slices(directory: Path, paths: list[Path]) -> list[Path]:
    """Slices by the one number that changes in their names, which must count up evenly."""
    for path in paths:
        if path.name.lower().endswith(TEMPORARY_SUFFIXES):
            raise truncated(directory, f"the copy of {path.name} did not finish")
    changing = [column for column in zip(*map(parse_numbers, paths), strict=False) if len(set(column)) > 1]
    if len(set(map(name_pattern, paths))) > 1 or len(changing) != 1 or len(set(changing[0])) < len(paths):
        raise InputError(directory, "mixes slices of several stacks, or their names repeat a number", ONE_STACK)
    ordered = sorted(zip(changing[0], paths, strict=True))
    steps = np.diff([number for number, _ in ordered])
    if steps.max() > steps.min():
        raise InputError(directory, f"has a gap after {ordered[steps.argmax()][1].name}", "Add the missing slices")
    return [path for _, path in ordered]
