"""Refuse a dataset whose scans measure different quantities."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from baggage_seg.data.cases import Case
from baggage_seg.data.names import name_key
from baggage_seg.data.subjects import list_relative_names
from baggage_seg.errors import InputError

MODALITY_WORDS = {
    "ct": "CT",
    **dict.fromkeys(["mr", "mri", "t1w", "t2w", "t1ce", "flair", "dwi"], "MR"),
    **dict.fromkeys(["pet", "suv"], "PT"),
    "zeff": "Z_EFFECTIVE",
}


def find_modality_word(text: str) -> str | None:
    """The modality that the last such word of a path or a channel name states, as DICOM spells it."""
    words = re.findall(r"t1ce|t[12]w|[^\W\d_]+", name_key(text))
    return next((MODALITY_WORDS[word] for word in reversed(words) if word in MODALITY_WORDS), None)


def check_modalities(cases: Sequence[Case], stated: Mapping[str, str | None], declared: str | None) -> list[InputError]:
    """A problem for each modality but the dataset's: the ``declared`` one, or else the most frequent.

    ``stated`` holds the modality in each case's file, by case name. Where a file states none, its path counts.
    """
    by_modality = defaultdict(list)
    for case, name in zip(cases, list_relative_names(cases), strict=True):
        if modality := stated.get(case.name) or find_modality_word(name):
            by_modality[modality].append(case)
    if expected := find_modality_word(declared or ""):
        reference = f"the dataset declares {expected}"
    elif by_modality:
        expected = max(sorted(by_modality), key=lambda modality: len(by_modality[modality]))
        reference = f"{by_modality[expected][0].image} is {expected}"
    remedy = "Prepare each modality as a dataset of its own, or correct the file's name"
    return [
        InputError(members[0].image, f"is {modality} ({len(members)} of the scans are), but {reference}", remedy)
        for modality, members in by_modality.items()
        if modality != expected
    ]
