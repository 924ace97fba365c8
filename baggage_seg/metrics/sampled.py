"""Scores from random points, as the HiLo paper gives them for its occupancy networks."""

from dataclasses import replace

import numpy as np

from baggage_seg.metrics.scan_score import Overlap, ScanScore, score_scan

PAPER_POINTS, MOST_POINTS = 2**18, 2**24


def score_points(predicted: np.ndarray, labelled: np.ndarray) -> ScanScore:
    """From the classes at the same points. They tell nothing of objects or boxes."""
    score = score_scan(predicted.reshape(1, 1, -1), labelled.reshape(1, 1, -1))
    return replace(score, near_label=Overlap(0, 0, 0), objects=0, detected=0, false_objects=None, box_iou=None)


def sampled_iou(mask: np.ndarray, label: np.ndarray, count: int = PAPER_POINTS) -> float | None:
    """At evenly drawn voxels, the same for each scan of a shape. None if no point meets the label."""
    at = tuple(np.random.default_rng(0).integers(mask.shape, size=(count, 3)).T)
    ours, true = mask[at] > 0, label[at] > 0
    return float((ours & true).sum() / (ours | true).sum()) if true.any() else None
