"""Compare one whole mask with its label."""

from dataclasses import dataclass, field

import numpy as np

from baggage_seg.metrics.parts import PartTable


@dataclass(frozen=True)
class Overlap:
    """Voxel counts. A ratio whose denominator is zero is None, never a free 0 or 1."""

    shared: int
    predicted: int
    labelled: int

    @property
    def iou(self) -> float | None:
        return _ratio(self.shared, self.predicted + self.labelled - self.shared)

    @property
    def dice(self) -> float | None:
        return _ratio(2 * self.shared, self.predicted + self.labelled)

    @property
    def precision(self) -> float | None:
        return _ratio(self.shared, self.predicted)

    @property
    def recall(self) -> float | None:
        return _ratio(self.shared, self.labelled)


@dataclass(frozen=True)
class ScanScore:
    """``whole`` and ``near_label`` (the label's box plus 50 voxels) take all classes as one."""

    whole: Overlap
    near_label: Overlap
    classes: dict[int, Overlap]
    objects: int
    detected: int
    false_objects: int | None
    box_iou: float | None
    table: PartTable = field(repr=False, compare=False)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def score_scan(mask: np.ndarray, label: np.ndarray, *, box_margin: int = 0) -> ScanScore:
    """Score two uint8 arrays of class values.

    A labelled object is detected if at least half of it is predicted. Crumbs of a label, under a hundredth of
    its largest object, count as voxels but not as objects. A predicted object of any size is false if under a
    tenth of it lies on the label.
    """
    return score_table(PartTable.of(mask, label, box_margin))


def score_table(table: PartTable) -> ScanScore:
    ours, true = table.predicted, table.labelled
    whole = Overlap(int(table.shared.sum()), int(ours.sizes.sum()), int(true.sizes.sum()))
    classes = {}
    for value in np.union1d(ours.values, true.values).tolist():
        predicted, labelled = ours.values == value, true.values == value
        shared = (table.shared @ predicted)[labelled].sum()
        classes[value] = Overlap(int(shared), int(ours.sizes[predicted].sum()), int(true.sizes[labelled].sum()))
    return ScanScore(
        whole=whole,
        near_label=Overlap(whole.shared, int(table.near.sum()), whole.labelled),
        classes=classes,
        objects=int(table.counted().sum()),
        detected=int(table.detected().sum()),
        false_objects=int(table.false().sum()),
        box_iou=table.box_iou(),
        table=table,
    )
