"""Which scans went worst, and why."""

from collections.abc import Mapping
from typing import Any

from baggage_seg.metrics.scan_score import ScanScore

LOW_IOU = 0.9


def faults(score: ScanScore) -> list[str]:
    """What went wrong in a scan, in words. Nothing for a scan that went well."""
    missed, false, iou = score.objects - score.detected, score.false_objects, score.whole.iou or 0
    reasons = []
    if missed:
        reasons.append(f"missed {missed} of {score.objects} object{'s' * (score.objects != 1)}")
    if false:
        reasons.append(f"{false} false object{'s' * (false != 1)}{'' if score.whole.labelled else ' in a clean scan'}")
    if score.whole.labelled and iou < LOW_IOU:
        reasons.append(f"low IoU ({min(iou, LOW_IOU - 0.01):.2f})")
    return reasons


def worst_scans(scores: Mapping[str, ScanScore]) -> list[dict[str, Any]]:
    """The scans with faults: by missed objects, then false objects, then IoU."""
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "why": why,
            "missed": score.objects - score.detected,
            "false_objects": score.false_objects,
            "iou": round(score.whole.iou or 0, 4) if score.whole.labelled else None,
        }
        for name, score in scores.items()
        if (why := faults(score))
    ]
    return sorted(rows, key=lambda row: (-row["missed"], -row["false_objects"], row["iou"] or 0, row["name"]))
