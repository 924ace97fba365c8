"""A scan with its label files, and a dataset as a list of them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from baggage_seg.data.placing import place_labels
from baggage_seg.errors import InputError
from baggage_seg.io import Volume, read_volume

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Case:
    """``name`` is unique in its dataset and safe as a file name. No ``labels`` means declared clean.

    ``label_classes`` holds the class that each label's path names, and is empty if paths name no classes.
    """

    name: str
    image: Path
    labels: tuple[Path, ...]
    group: str | None = None
    split: str | None = None
    label_classes: tuple[str | None, ...] = ()


@dataclass
class Listing:
    """What was found in a dataset. ``cases`` is complete only if there are no ``problems``.

    ``declared_values`` are the only non-zero values that labels may hold, if the dataset declares its classes.
    ``warnings`` name the unread files that may be labels but that affect no case.
    """

    cases: list[Case] = field(default_factory=list)
    class_names: dict[int, str] = field(default_factory=dict)
    problems: list[InputError] = field(default_factory=list)
    modality: str | None = None
    layout: str = ""
    declared_values: set[int] | None = None
    warnings: list[InputError] = field(default_factory=list)


def read_case(case: Case) -> tuple[Volume, np.ndarray, dict[int, str]]:
    """The scan, its labels as one uint8 array on the scan's grid, and the class names that the labels state."""
    scan = read_volume(case.image)
    return scan, *place_labels(case.labels, scan.grid, scan=case.image, label_classes=case.label_classes)
