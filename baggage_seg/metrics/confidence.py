"""What the objects' confidences are worth: detection against false alarms, and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from baggage_seg.metrics.intervals import share_interval
from baggage_seg.metrics.scan_score import ScanScore, score_table
from baggage_seg.transforms.regions import Box

BINS = 5


class Claim(NamedTuple):
    """An object that a result lists. It may consist of several connected parts of the mask."""

    value: int
    box: Box
    confidence: float


@dataclass(frozen=True, eq=False)
class RatedScan:
    """``owners`` gives each predicted part's index in ``confidences``, or -1 if no listed object holds it."""

    score: ScanScore
    owners: np.ndarray
    confidences: np.ndarray

    @classmethod
    def of(cls, score: ScanScore, claims: Sequence[Claim]) -> RatedScan:
        """Each part goes to the claim of its value with the smallest box that contains it."""
        parts = score.table.predicted
        owners = np.full(len(parts.sizes), -1)
        claims = sorted(claims, key=lambda c: (-np.prod([side.stop - side.start for side in c.box]), c.confidence))
        for number, (value, box, _) in enumerate(claims):
            starts, stops = zip(*((side.start, side.stop) for side in box), strict=True)
            inside = ((parts.corners[:, 0] >= starts) & (parts.corners[:, 1] <= stops)).all(axis=1)
            owners[inside & (parts.values == value)] = number
        return cls(score, owners, np.array([claim.confidence for claim in claims], float))

    @property
    def _of_parts(self) -> np.ndarray:
        return np.append(self.confidences, np.inf)[self.owners]  # the unrated always stay

    def above(self, limit: float) -> ScanScore:
        """The score with the objects under the limit erased."""
        return score_table(self.score.table.keeping(self._of_parts >= limit))

    def sizes(self) -> np.ndarray:
        """Each listed object's voxels."""
        return np.bincount(self.owners + 1, self.score.table.predicted.sizes, len(self.confidences) + 1)[1:]

    def counts(self, limits: np.ndarray) -> np.ndarray:
        """Objects detected, false objects and clean scans alarmed, with the objects under each limit erased."""
        table, own = self.score.table, self._of_parts
        steps, rows = np.unique(np.append(own, np.inf)), []
        for step in steps:
            kept = own >= step
            false = table.false(table.predicted.objects(kept))
            rows.append((table.detected(kept).sum(), false.sum(), kept.any() and not self.score.whole.labelled))
        return np.array(rows)[np.searchsorted(steps, limits)]

    def outcomes(self) -> np.ndarray:
        """A row for each listed object in the mask: its confidence, and 1 unless it is false."""
        present = np.unique(self.owners[self.owners >= 0])
        return np.column_stack([self.confidences[present], ~self.score.table.false(present[:, None] == self.owners)])


def detection_curve(scans: Sequence[RatedScan]) -> list[dict[str, Any]]:
    """The corners of the curve, from the strictest limit down. The last one is the masks as they are."""
    limits = np.unique(np.concatenate([scan.confidences for scan in scans]))[::-1]
    counts = np.zeros((len(limits) or 1, 3), int)
    for scan in scans:
        counts += scan.counts(limits if len(limits) else np.zeros(1))
    objects = np.array([scan.score.objects for scan in scans])
    totals = (int(objects.sum()), len(scans), sum(not scan.score.whole.labelled for scan in scans))
    points = []
    for index in _corners(counts) if objects.any() else range(len(counts)):
        row = counts[index].tolist()
        shares = [round(count / total, 4) if total else None for count, total in zip(row, totals, strict=True)]
        points.append(
            {
                "min_confidence": float(limits[index]) if len(limits) else None,
                **dict(zip(("detected", "false_objects", "clean_alarmed"), shares, strict=True)),
                "detected_interval": share_interval(row[0], objects),
            }
        )
    return points


def _corners(counts: np.ndarray) -> list[int]:
    """Both ends, and the rows that do not lie within a run of only detections or of only false alarms."""
    same = np.diff(counts, axis=0) == 0
    within = same[:-1] & same[1:]
    straight = within[:, 0] | within[:, 1:].all(axis=1)
    return sorted({0, *(np.flatnonzero(~straight) + 1).tolist(), len(counts) - 1})


def calibration(scans: Sequence[RatedScan]) -> dict[str, Any] | None:
    """Whether objects of confidence p are real in a share p of cases. None if no object has a confidence."""
    confidence, real = np.concatenate([scan.outcomes() for scan in scans]).T
    if not len(real):
        return None
    numbers = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [numbers == number for number in np.unique(numbers)]
    return {
        "objects": len(real),
        "brier": round(float(np.mean((confidence - real) ** 2)), 4),
        "expected_error": round(float(sum(abs((confidence - real)[rows].sum()) for rows in bins)) / len(real), 4),
        "bins": [
            {
                "objects": int(rows.sum()),
                "confidence": round(float(confidence[rows].mean()), 4),
                "real": round(float(real[rows].mean()), 4),
                "real_interval": share_interval(real[rows].sum(), np.ones(rows.sum())),
            }
            for rows in bins
        ],
    }
