"""How the connected parts of a mask lie on the objects of its label. Objects are counted from this table alone."""

from dataclasses import dataclass, replace

import cc3d
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from baggage_seg.metrics.boxes import box_iou
from baggage_seg.transforms.regions import Box, occupied_boxes, widened

FRAGMENT = 0.01
BOX_MARGIN = 50


@dataclass(frozen=True, eq=False)
class Parts:
    """Connected voxels of one value, a row each. ``corners`` holds each box's (z, y, x) start and stop."""

    values: np.ndarray
    sizes: np.ndarray
    corners: np.ndarray
    touching: sparse.csr_array

    def objects(self, kept: np.ndarray | None = None) -> sparse.csr_array:
        """Objects by parts: parts of different values that touch are one object. Only ``kept`` parts count."""
        rows = np.arange(len(self.sizes)) if kept is None else np.flatnonzero(kept)
        count, numbers = len(rows), np.arange(len(rows))
        if self.touching.nnz and count:
            count, numbers = connected_components(self.touching[rows][:, rows], directed=False)
        return _tally(numbers, rows, (count, len(self.sizes)))

    def box(self, rows: np.ndarray | slice = slice(None), *, margin: int = 0) -> Box:
        """The box round some parts, or all. With a margin it may reach past the array's end."""
        starts, stops = self.corners[rows, 0].min(0) - margin, self.corners[rows, 1].max(0) + margin
        return tuple(map(slice, starts.clip(0).tolist(), stops.tolist()))

    def boxes(self, chosen: np.ndarray) -> list[Box]:
        """The boxes of the ``chosen`` objects, largest first."""
        objects = self.objects()
        return [self.box(objects[[n]].indices) for n in np.argsort(-(objects @ self.sizes), kind="stable") if chosen[n]]


@dataclass(frozen=True, eq=False)
class PartTable:
    """``shared`` counts the voxels that each labelled part (row) has in common with each predicted part.

    ``near`` counts each predicted part's voxels in the label's box plus 50. A box model's box is widened by
    ``box_margin``, as far as the scan's ``shape`` reaches.
    """

    predicted: Parts
    labelled: Parts
    shared: sparse.csr_array
    near: np.ndarray
    shape: tuple[int, ...]
    box_margin: int

    @classmethod
    def of(cls, mask: np.ndarray, label: np.ndarray, box_margin: int = 0) -> PartTable:
        nowhere = (slice(0, 0),) * 3
        labelled, true_at, true_numbers, _ = _find(label, mask, nowhere)
        around = labelled.box(margin=BOX_MARGIN) if len(labelled.sizes) else nowhere
        predicted, at, numbers, near = _find(mask, label, around)
        # Both list the same voxels, each in the order of its own boxes.
        rows, columns = true_numbers[true_at.argsort(kind="stable")], numbers[at.argsort(kind="stable")]
        shared = _tally(rows, columns, (len(labelled.sizes), len(predicted.sizes)))
        return cls(predicted, labelled, shared, near, mask.shape, box_margin)

    def keeping(self, kept: np.ndarray) -> PartTable:
        """The table of the mask with only these parts."""
        ours, rows = self.predicted, np.flatnonzero(kept)
        parts = Parts(ours.values[rows], ours.sizes[rows], ours.corners[rows], ours.touching[rows][:, rows])
        return replace(self, predicted=parts, shared=self.shared[:, rows], near=self.near[rows])

    def box_iou(self) -> float | None:
        """Of the box round all that is predicted and the box round all that is labelled, if anything is."""
        if not (len(self.labelled.sizes) and len(self.predicted.sizes)):
            return 0.0 if len(self.labelled.sizes) else None
        return box_iou(widened(self.predicted.box(), self.box_margin, self.shape), self.labelled.box())

    def counted(self) -> np.ndarray:
        """For each labelled object: is it more than a crumb, under a hundredth of the largest?"""
        sizes = self.labelled.objects() @ self.labelled.sizes
        return sizes >= FRAGMENT * sizes.max(initial=0)

    def detected(self, kept: np.ndarray | None = None) -> np.ndarray:
        """For each labelled object: does it count, and is at least half of it predicted?"""
        objects = self.labelled.objects()
        found = self.shared.sum(axis=1) if kept is None else self.shared @ kept
        return self.counted() & (2 * (objects @ found) >= objects @ self.labelled.sizes)

    def false(self, objects: sparse.csr_array | np.ndarray | None = None) -> np.ndarray:
        """For each predicted object (by default, each connected one): is under a tenth of it on the label?"""
        objects = self.predicted.objects() if objects is None else objects
        return 10 * (objects @ self.shared.sum(axis=0)) < objects @ self.predicted.sizes


def _tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), int), (rows, columns)), shape=shape)


def _find(mask: np.ndarray, other: np.ndarray, around: Box) -> tuple[Parts, np.ndarray, np.ndarray, np.ndarray]:
    """The parts of ``mask``, the flat index and part of each voxel that ``other`` marks too, and sizes in a box."""
    values, sizes, at, owners, near = ([np.zeros(0, int)] for _ in range(5))
    corners, pairs = [np.zeros((0, 2, 3), int)], [np.zeros((0, 2), int)]
    offset = -1  # cc3d numbers from 1
    for box in occupied_boxes(mask):
        block, origin = np.ascontiguousarray(mask[box]), np.array([side.start for side in box])
        numbers, count = cc3d.connected_components(block, connectivity=26, return_N=True)
        cells = np.flatnonzero(block > 0)
        own = numbers.ravel()[cells].astype(int)
        value = np.zeros(count + 1, int)
        value[own] = block.ravel()[cells]
        values.append(value[1:])
        sizes.append(np.bincount(own)[1:])
        inner = numbers[
            tuple(slice(max(s.start - a, 0), max(s.stop - a, 0)) for s, a in zip(around, origin, strict=True))
        ]
        near.append(np.bincount(inner[inner > 0].astype(int), minlength=count + 1)[1:])
        spans = cc3d.statistics(numbers, no_slice_conversion=True)["bounding_boxes"][1:].astype(int)
        corners.append(np.stack([spans[:, ::2], spans[:, 1::2] + 1], axis=1) + origin)
        if np.ptp(value[1:]):
            pairs.append(np.array(list(cc3d.region_graph(numbers, connectivity=26)), int).reshape(-1, 2) + offset)
        both = (other[box] > 0).ravel()[cells]
        at.append(np.ravel_multi_index(np.unravel_index(cells[both], block.shape) + origin[:, None], mask.shape))
        owners.append(own[both] + offset)
        offset += count
    first, second = np.concatenate(pairs).T
    touching = _tally(first, second, (offset + 1, offset + 1))
    parts = Parts(np.concatenate(values), np.concatenate(sizes), np.concatenate(corners), touching)
    return parts, np.concatenate(at), np.concatenate(owners), np.concatenate(near)
