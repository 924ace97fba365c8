"""Whether a dataset is baggage CT, and the plan with which the instance cascade trains on it."""

from collections.abc import Sequence

import numpy as np

from baggage_seg.data.intensity import Intensity
from baggage_seg.data.plan import Plan
from baggage_seg.data.scanner_range import ScannerRange, is_within_range
from baggage_seg.data.store import Store, StoredCase
from baggage_seg.simulate.catalogues import KINDS

MIN_BAG_LENGTH = 200  # mm
CHECKED_SCANS = 100
CASCADE_PLAN = Plan(crop=(80, 48, 80), object_types=list(KINDS), intensity=Intensity(scanners=ScannerRange()))
GEOMETRY = ("spacing", "window", "overlap", "factor", "levels", "crop", "object_types")


def is_baggage(store: Store) -> bool:
    """Whether the labelled objects are dense and lie in any pose, in scans whose median length is that of a bag."""
    plan = store.plan
    lengths = np.multiply(list(store.index.shapes.values()), plan.spacing).max(1)
    is_loose = plan.augmentation.mirror and max(plan.augmentation.degrees) >= 90
    return plan.intensity.kind == "dense" and is_loose and bool(np.median(lengths) >= MIN_BAG_LENGTH)


def make_cascade_plan(measured: Plan, source: Plan, cases: Sequence[StoredCase]) -> Plan:
    """``measured`` with the geometry of ``source``, and with its intensity scale unless that rejects most ``cases``."""
    changes = {name: getattr(source, name) for name in GEOMETRY}
    accepted = [_accepts_case(source.intensity, case) for case in cases[:CHECKED_SCANS]]
    if 2 * sum(accepted) >= len(accepted):
        defects = {"accepted_defects": measured.intensity.accepted_defects}
        changes["intensity"] = source.intensity.model_copy(update=defects)
    return measured.model_copy(update=changes)


def _accepts_case(intensity: Intensity, case: StoredCase) -> bool:
    levels = case.record().levels
    if intensity.scanners:
        return is_within_range(intensity.scanners, levels, case.layout.spacing)
    return not intensity.find_intensity_error(levels)
