"""Figures for a set of scans."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from baggage_seg.metrics.scan_score import ScanScore


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 4) if known else None


def overlaps(scores: Sequence[ScanScore]) -> dict[str, list[float | None]]:
    """Each overlap figure of each scan that holds an object."""
    armed = [score for score in scores if score.whole.labelled]
    whole = {name: [getattr(s.whole, name) for s in armed] for name in ("iou", "dice", "precision", "recall")}
    return whole | {
        "box_plus_50_iou": [score.near_label.iou for score in armed],
        "box_iou": [score.box_iou for score in armed],
    }


def class_dice(scores: Sequence[ScanScore]) -> dict[str, list[float | None]]:
    """Each class's Dice in each scan that holds an object; None where neither mask nor label has the class."""
    armed = [score for score in scores if score.whole.labelled]
    values = sorted({value for score in armed for value in score.classes})
    return {str(v): [s.classes[v].dice if v in s.classes else None for s in armed] for v in values}


def summarise(scores: Sequence[ScanScore]) -> dict[str, Any]:
    """Overlaps are means over the scans that hold an object. Clean scans count in the two alarm figures."""
    objects = sum(score.objects for score in scores)
    means = {name: mean_of_known(values) for name, values in overlaps(scores).items()}
    near_label, box = means.pop("box_plus_50_iou"), means.pop("box_iou")
    by_class = {value: mean_of_known(column) for value, column in class_dice(scores).items()}
    return {
        "scans": len(scores),
        **means,
        "detected": round(sum(score.detected for score in scores) / objects, 4) if objects else None,
        "false_objects": mean_of_known(score.false_objects for score in scores),
        "clean_alarmed": mean_of_known(score.whole.predicted > 0 for score in scores if not score.whole.labelled),
        "box_plus_50_iou": near_label,
        "box_iou": box,
        "class_dice": by_class,
        "mean_class_dice": mean_of_known(by_class.values()),
    }


def quality(scores: Sequence[ScanScore]) -> float:
    """One figure to choose weights by: each scan's mean IoU over its classes, and 1 for a clean scan left clear."""
    return fmean(fmean([overlap.iou or 0 for overlap in score.classes.values()] or [1]) for score in scores)
