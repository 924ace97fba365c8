"""From labelled voxels to objects."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from baggage_seg.transforms.regions import Box, occupied_boxes
from baggage_seg.transforms.runs import Runs


@dataclass(frozen=True)
class Component:
    """Connected voxels of one class, with a confidence between 0 and 1."""

    value: int
    box: Box
    voxels: int
    confidence: float
    runs: Runs = field(compare=False, repr=False)


def sift_objects(
    mask: np.ndarray,
    confidence: np.ndarray,
    *,
    min_voxels: float,
    min_confidence: float,
    calibrate: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    within: Box | None = None,
) -> tuple[list[Component], dict[str, int]]:
    """Erase small and doubtful objects from ``mask``. Returns the others, surest first, and how many went and why.

    An object's confidence is its mean, or what ``calibrate`` makes of the means and the sizes. ``within`` saves
    looking through a mask that is known to be empty outside it.
    """
    kept, rejected = [], {"too_small": 0, "low_confidence": 0}
    for region in occupied_boxes(mask, within):
        runs = Runs.of(mask, confidence, region)
        numbers = runs.parts()
        sizes = np.bincount(numbers, runs.lengths).astype(int)
        means = np.bincount(numbers, runs.totals) / sizes / 255
        means = (calibrate(means, sizes) if calibrate else means).round(4)  # as results state them
        small = sizes < min_voxels
        doubtful = ~small & (means < min_confidence)
        rejected["too_small"] += int(small.sum())
        rejected["low_confidence"] += int(doubtful.sum())
        mask[runs[(small | doubtful)[numbers]].voxels()] = 0
        order, edges = np.argsort(numbers, kind="stable"), np.r_[0, np.bincount(numbers).cumsum()]
        for number in np.flatnonzero(~(small | doubtful)):
            own = runs[order[edges[number] : edges[number + 1]]]
            kept.append(Component(int(own.values[0]), own.box, int(sizes[number]), float(means[number]), own))
    return sorted(kept, key=lambda component: -component.confidence), rejected
