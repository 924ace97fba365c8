"""Calibrate a model on its validation scans, and choose its limit of confidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from baggage_seg.metrics.confidence import RatedScan
from baggage_seg.pipeline.calibration import Calibration, OperatingPoint, Tradeoff

MISS_COST = 3  # in false objects
MOST_OBJECTS = 2  # that one scan counts for: a tray's label is fifty cartridges
# Ties go to the first: with that cost, an alarm pays from a chance of a quarter. A few scans justify no extreme.
LIMITS = np.array([0.3, 0.2, 0.4, 0.5, 0.6, 0.7])


def _worth(real: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """A real object counts by its size beside the scan's largest: crumbs of a found gun must not vouch for specks."""
    return np.where(real, volumes / volumes[real].max(initial=volumes.min(initial=1)), 1)


def calibrate(
    scans: Sequence[RatedScan], voxel_mm3: float, given: Calibration | None = None
) -> tuple[Calibration | None, list[RatedScan]]:
    """The ``given`` or fitted calibration for scans whose objects have raw mean probabilities, and them under it."""
    volumes = [scan.sizes() * voxel_mm3 for scan in scans]
    outcomes = [scan.outcomes() for scan in scans]
    probability, real = np.concatenate(outcomes).T
    counts = np.concatenate([_worth(rows[:, 1] > 0, volume) for rows, volume in zip(outcomes, volumes, strict=True)])
    if (calibration := given or Calibration.fit(probability, np.concatenate(volumes), real > 0, counts)) is None:
        return None, list(scans)
    return calibration, [
        replace(scan, confidences=calibration(scan.confidences, volume).round(4))
        for scan, volume in zip(scans, volumes, strict=True)
    ]


def cheapest_limit(scans: Sequence[RatedScan]) -> float:
    costs = np.zeros(len(LIMITS))
    for scan in scans:
        detected, false, _ = scan.counts(LIMITS).T
        costs += false - MISS_COST * detected * MOST_OBJECTS / max(scan.score.objects, MOST_OBJECTS)
    return float(LIMITS[np.argmin(costs.round(6))])


def tradeoff(scans: Sequence[RatedScan]) -> Tradeoff | None:
    """Each detection rate that the scans show, at the strictest limit that gives it."""
    points: dict[float, dict[str, Any]] = {}
    limits = np.unique(np.concatenate([scan.confidences for scan in scans]))[::-1]
    objects = sum(scan.score.objects for scan in scans)
    if not objects:
        return None
    if not len(limits):  # recorded, because a model that detects nothing may not clear a scan
        return Tradeoff(objects=objects, points=[OperatingPoint(min_confidence=0, detected=0, false_objects=0)])
    for limit, (detected, false, _) in zip(limits, np.sum([s.counts(limits) for s in scans], 0), strict=True):
        point = {"min_confidence": limit, "detected": detected / objects, "false_objects": false / len(scans)}
        points.setdefault(detected, {name: round(float(value), 4) for name, value in point.items()})
    return Tradeoff(objects=objects, points=[OperatingPoint(**point) for point in points.values()])
