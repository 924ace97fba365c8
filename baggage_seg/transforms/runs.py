"""A mask as runs of like voxels along its rows. Objects are thin in their boxes, so this is small and quick."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from baggage_seg.transforms.regions import Box

SLAB_VOXELS = 2**19


def _counting(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """All the ranges, one after the other."""
    return np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True, eq=False)
class Runs:
    """One entry for each run, in the array's order. ``totals`` is the sum of another array over it."""

    planes: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    values: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, summed: np.ndarray, box: Box) -> Runs:
        (depth, height, width), parts = mask[box].shape, []
        thickness = max(SLAB_VOXELS // (height * width), 1)
        for first in range(0, depth, thickness):
            slab = mask[box][first : first + thickness]
            padded = np.zeros((len(slab), height, width + 2), mask.dtype)
            padded[..., 1:-1] = slab
            flat = padded.ravel()
            changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
            begins = np.flatnonzero(flat[changes])
            lengths, (planes, rows, starts) = (
                changes[begins + 1] - changes[begins],
                np.unravel_index(changes[begins], padded.shape),
            )
            totals = np.add.reduceat(
                summed[box][first : first + thickness][slab > 0], np.cumsum(lengths) - lengths, dtype=np.int64
            )
            parts.append(
                (
                    planes + first + box[0].start,
                    rows + box[1].start,
                    starts - 1 + box[2].start,
                    lengths,
                    flat[changes[begins]],
                    totals,
                )
            )
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def __getitem__(self, chosen: np.ndarray) -> Runs:
        return Runs(*(column[chosen] for column in vars(self).values()))

    @property
    def box(self) -> Box:
        ends = ((self.planes, self.planes + 1), (self.rows, self.rows + 1), (self.starts, self.starts + self.lengths))
        return tuple(slice(int(low.min()), int(high.max())) for low, high in ends)

    def voxels(self) -> tuple[np.ndarray, ...]:
        """Their indices along each axis."""
        return self.planes.repeat(self.lengths), self.rows.repeat(self.lengths), _counting(self.starts, self.lengths)

    def parts(self) -> np.ndarray:
        """For each run, a number from 0 that it shares with those of its value that it touches, if only by a corner."""
        row = int((self.starts + self.lengths).max()) + 2
        plane, count = (int(self.rows.max()) + 2) * row, len(self.starts)
        starts = self.planes * plane + self.rows * row + self.starts
        stops, pairs = starts + self.lengths, []
        for offset in (row, plane - row, plane, plane + row):
            low, high = np.searchsorted(stops, starts + offset), np.searchsorted(starts, stops + offset, "right")
            pairs.append((np.arange(count).repeat(high - low), _counting(low, high - low)))
        own, other = np.concatenate(pairs, 1)
        alike = self.values[own] == self.values[other]
        graph = sparse.coo_array((np.ones(alike.sum(), bool), (own[alike], other[alike])), shape=(count, count))
        return connected_components(graph, directed=False)[1]
