"""Bring a scan onto a model's axes and spacing, and its mask back."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import sparse

from baggage_seg.io import Grid
from baggage_seg.threads import for_each_slab
from baggage_seg.transforms.regions import Box, occupied_boxes, sparse_zeros

SPACING_TOLERANCE = 0.05  # well inside the zoom that training applies
SLAB_VOXELS = 2**21


def _weights(old: int, new: int) -> sparse.csr_array:
    """Linear interpolation as a (new, old) matrix. When shrinking, the tent widens so that no voxel is skipped."""
    ratio = old / new
    width = max(ratio, 1.0)
    centres = (np.arange(new) + 0.5) * ratio - 0.5
    columns = np.ceil(centres - width).astype(int)[:, None] + np.arange(int(2 * width) + 2)
    tent = np.clip(1 - np.abs(columns - centres[:, None]) / width, 0, None) * ((columns >= 0) & (columns < old))
    rows, taps = np.nonzero(tent)
    values = (tent / tent.sum(1, keepdims=True))[rows, taps].astype(np.float32)
    return sparse.csr_array((values, (rows, columns[rows, taps])), shape=(new, old))


def _all_weights(old: Sequence[int], new: Sequence[int]) -> list[sparse.csr_array]:
    return [_weights(*sides) for sides in zip(old, new, strict=True)]


def _apply(block: np.ndarray, weights: Sequence[sparse.csr_array]) -> np.ndarray:
    block = block.astype(np.float32)
    for axis, matrix in enumerate(weights):
        if matrix.nnz == matrix.shape[0] == matrix.shape[1]:
            continue  # the identity
        moved = np.moveaxis(block, axis, 0)
        block = np.moveaxis((matrix @ moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:]), 0, axis)
    return block


def _span(indices: np.ndarray) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)


def _reach(weights: Sequence[sparse.csr_array], box: Box) -> tuple[Box, Box, list[sparse.csr_array]]:
    """The new voxels that a box of old ones affects, the old ones that those need, and the weights between them."""
    target = tuple(_span(matrix[:, side].nonzero()[0]) for matrix, side in zip(weights, box, strict=True))
    parts = [matrix[side] for matrix, side in zip(weights, target, strict=True)]
    source = tuple(_span(part.indices) for part in parts)
    return target, source, [part[:, side] for part, side in zip(parts, source, strict=True)]


def _interpolate(array: np.ndarray, weights: Sequence[sparse.csr_array], result: np.ndarray) -> None:
    along_z, *in_plane = weights
    thickness = max(1, SLAB_VOXELS * len(result) // max(array.size, result.size))

    def fill_slab(row: int) -> None:
        part = along_z[row : row + thickness]
        source = _span(part.indices)
        block = _apply(array[source], [part[:, source], *in_plane])
        result[row : row + thickness] = block if array.dtype.kind == "f" else np.rint(block, out=block)

    for_each_slab(fill_slab, range(0, len(result), thickness))


def resample(array: np.ndarray, shape: Sequence[int], within: Box | None = None) -> np.ndarray:
    """Interpolate onto ``shape`` over the same extent, slab by slab and in the array's own type.

    ``within`` is for an array that is zero outside that box, and mostly inside it.
    """
    weights, result = _all_weights(array.shape, shape), np.zeros(shape, array.dtype)
    for box in occupied_boxes(array, within) if within else [tuple(map(slice, array.shape))]:
        target, source, parts = _reach(weights, box)
        _interpolate(array[source], parts, result[target])
    return result


def resample_labels(labels: np.ndarray, shape: Sequence[int], within: Box | None = None) -> np.ndarray:
    """Give each new voxel the class with the largest interpolated share, working only where there are labels."""
    weights, result = _all_weights(labels.shape, shape), np.zeros(shape, labels.dtype)
    for box in occupied_boxes(labels, within):
        target, source, parts = _reach(weights, box)
        block, winner = labels[source], result[target]
        best = _apply(block == 0, parts) - 1e-4  # a tie goes to the object
        for value in np.unique(block[block > 0]):
            share = _apply(block == value, parts)
            winner[share > best] = value
            np.maximum(best, share, out=best)
    return result


@dataclass(frozen=True)
class Reframing:
    """The way from a scan's grid to the nearest (z, y, x) axes of the scanner, at a given spacing."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]
    native_shape: tuple[int, ...]
    native_spacing: tuple[float, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, grid: Grid, spacing: Sequence[float] | None = None) -> Reframing:
        """Without ``spacing`` (z, y, x), or for a grid that states none, only the axes change."""
        cosines = np.reshape(grid.direction, (3, 3))[::-1, ::-1]
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        native_shape = tuple(grid.shape[axis] for axis in order)
        native_spacing = tuple(grid.spacing[::-1][axis] for axis in order)
        ratios = np.divide(native_spacing, spacing) if spacing is not None and grid.has_spacing else np.ones(3)
        shape = tuple(
            side if abs(ratio - 1) <= SPACING_TOLERANCE else max(1, round(side * ratio))
            for side, ratio in zip(native_shape, ratios.tolist(), strict=True)
        )
        flipped = tuple(n for n, axis in enumerate(order) if cosines[n, axis] < 0)
        return cls(tuple(order), flipped, native_shape, native_spacing, shape)

    @property
    def resamples(self) -> bool:
        return self.shape != self.native_shape

    def turn(self, array: np.ndarray) -> np.ndarray:
        """A view along the scanner's axes, at the scan's own spacing."""
        return np.flip(array.transpose(self.order), self.flipped)

    def image(self, array: np.ndarray) -> np.ndarray:
        return resample(self.turn(array), self.shape) if self.resamples else self.turn(array)

    def labels(self, array: np.ndarray) -> np.ndarray:
        return resample_labels(self.turn(array), self.shape) if self.resamples else self.turn(array)

    def transform_indices(self, indices: np.ndarray) -> np.ndarray:
        """The voxels of ``image(array)`` that hold the ``(n, 3)`` voxels of ``array``."""
        centres, sides = indices[:, self.order] + 0.5, np.array(self.native_shape)
        centres = np.where(np.isin(range(3), self.flipped), sides - centres, centres)
        return (centres * self.shape / sides).astype(int)

    def back(self, mask: np.ndarray, shades: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray, Box]:
        """A mask and its uint8 shades on the scan's own grid. Both are zero outside the box, before and after."""
        if self.resamples:
            reached = _reach(_all_weights(self.shape, self.native_shape), box)[0] if mask[box].size else box
            mask, shades = resample_labels(mask, self.native_shape, box), resample(shades, self.native_shape, box)
            box = reached
        if not self.flipped and self.order == (0, 1, 2):
            return mask, shades, box
        mirrored = [
            slice(side - span.stop, side - span.start) if axis in self.flipped else span
            for axis, (span, side) in enumerate(zip(box, self.native_shape, strict=True))
        ]
        own_box = tuple(mirrored[axis] for axis in np.argsort(self.order))
        return self._turned_back(mask, box), self._turned_back(shades, box), own_box

    def _turned_back(self, array: np.ndarray, box: Box) -> np.ndarray:
        result = sparse_zeros([self.native_shape[axis] for axis in np.argsort(self.order)])
        for part in occupied_boxes(array, box):
            self.turn(result)[part] = array[part]
        return result
