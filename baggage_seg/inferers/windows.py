"""Which windows an inferer visits first. It grows from there wherever a mask leads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from baggage_seg.inferers.survey import Survey
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.regions import Box
from baggage_seg.transforms.things import FACES

SURE, BLUR = 0.75, 0.02  # probabilities

WindowChoice = Callable[[Survey], np.ndarray]
"""Returns a boolean array of shape ``survey.tiling.counts``."""


def all_windows(survey: Survey) -> np.ndarray:
    return np.ones(survey.tiling.counts, bool)


@dataclass(frozen=True)
class CoarseWindows:
    """Windows where the coarse stage sees an object with at least this probability; all, if there is no such stage.

    Once things are judged, an unsure cell beside a surer one is only the blur of an outline. It chooses no window: the
    mask leads there if it does reach so far.
    """

    threshold: float = 0.3

    def __call__(self, survey: Survey) -> np.ndarray:
        if survey.context is None:
            return all_windows(survey)
        seen = reduce(np.add, survey.context)  # no copy for one class
        chosen = seen >= self.threshold
        if survey.judged:
            cells = np.flatnonzero(chosen)
            unsure = np.column_stack(np.unravel_index(cells[seen.ravel()[cells] < SURE], seen.shape))
            around = (unsure[:, None] + FACES).clip(0, np.subtract(seen.shape, 1))
            chosen[tuple(unsure.T)] = seen[tuple(unsure.T)] >= seen[tuple(around.T)].max(0) - BLUR
        return survey.tiling.touching(chosen, survey.factor)


@dataclass(frozen=True)
class BoxWindows:
    """Windows that overlap a box of voxels, given as one slice for each axis."""

    box: Box

    def __call__(self, survey: Survey) -> np.ndarray:
        chosen = np.zeros(survey.tiling.counts, bool)
        spans = []
        for side, edges in zip(self.box, survey.tiling.edges, strict=True):
            start, stop, _ = side.indices(edges[-1])
            spans.append(slice(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)))
        chosen[tuple(spans)] = True
        return chosen


@dataclass(frozen=True)
class WithinBoxes:
    """Those of another choice's windows that overlap any of several boxes."""

    boxes: Sequence[Box]
    among: WindowChoice = all_windows

    def __call__(self, survey: Survey) -> np.ndarray:
        return self.among(survey) & np.any([BoxWindows(box)(survey) for box in self.boxes], axis=0)


@dataclass(frozen=True)
class BrightWindows:
    """Windows in which some cell of ``cell`` voxels a side averages above a value, on the network's scale."""

    above: float
    cell: int = 4

    def __call__(self, survey: Survey) -> np.ndarray:
        size = (self.cell,) * len(survey.tiling.shape)
        pooled = survey.scaling(average_pool(survey.image, size, survey.scaling.padding))
        return survey.tiling.touching(pooled.max(0) > self.above, size)
