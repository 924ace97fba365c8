"""An object in a scan as a shape for a classifier: laid straight by its principal axes, on a grid of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cc3d
import numpy as np
import torch

from baggage_seg.transforms.poses import flat_pose, lattice, sample
from baggage_seg.transforms.regions import dilate

GRID, SAMPLE_MM = 32, 4.0
LEAST_SPAN, THICKNESS, RULER = 140.0, 112.0, 100.0  # mm: of the grid in the object's plane, and across it; of the bar
FILLED = 0.9  # of the grid, by an object that is shrunk to fit


def sampling_stride(spacing: Sequence[float]) -> np.ndarray:
    """Objects are seen on every so many voxels of each axis."""
    return np.rint(SAMPLE_MM / np.array(spacing)).astype(int).clip(min=1)


def _block(cells: np.ndarray, values: np.ndarray | bool, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values in their box, and their places in it."""
    inside = cells - cells.min(0)
    block: np.ndarray = np.zeros(inside.max(0) + 1, dtype)
    block[tuple(inside.T)] = values
    return block, inside


def group_numbers(cells: np.ndarray, *, near: bool) -> np.ndarray:
    """For ``(n, 3)`` cells, a number from 0 that is the same for those that touch, or under ``near`` nearly do."""
    block, inside = _block(cells, True, bool)
    return cc3d.connected_components(dilate(block) if near else block)[tuple(inside.T)].astype(int) - 1


@dataclass(frozen=True, eq=False)
class SampledObject:
    """An object's ``(n, 3)`` cells on a lattice of samples that lie ``spacing`` apart, and their heights above air."""

    cells: np.ndarray
    heights: np.ndarray
    spacing: Sequence[float]

    def __getitem__(self, chosen: np.ndarray) -> SampledObject:
        """A part of it; the whole, if that would be empty."""
        return replace(self, cells=self.cells[chosen], heights=self.heights[chosen]) if chosen.any() else self

    def grid(self, side: int) -> np.ndarray:
        """Its thin axis comes first, and its own density is 128. A bar of 100 mm along one edge tells its size."""
        density = max(float(np.quantile(self.heights, 0.7)), 1e-6)
        block, cells = _block(self.cells, self.heights / density, np.float32)
        axes = flat_pose(cells, 0, self.spacing) / self.spacing  # from millimetres to samples
        points = (cells - cells.mean(0)) @ np.linalg.inv(axes).T
        low, high = points.min(0), points.max(0)
        span = max(LEAST_SPAN, (high - low)[1:].max() / FILLED)
        matrix = axes * (THICKNESS, span, span) / side
        corner = cells.mean(0) + axes @ ((low + high) / 2 * (0, 1, 1)) - matrix @ np.full(3, (side - 1) / 2)
        shares = sample(torch.from_numpy(block)[None], lattice(matrix, corner, (side,) * 3, block.shape))[0].numpy()
        grid = np.rint(128 * np.sqrt(shares.clip(0, 3.9))).astype(np.uint8)
        half = max(round(RULER / span * side / 2), 1)
        grid[2:4, side // 2 - half : side // 2 + half, 2:4] = 255
        return grid

    def as_found(self, rng: np.random.Generator, others: Sequence[SampledObject]) -> SampledObject:
        """As a mask might have it: without its light parts, in pieces, short of one end, or joined to another thing."""
        found = self
        if rng.random() < 0.5:
            found = found[found.heights >= rng.uniform(0.2, 0.5) * np.quantile(found.heights, 0.9)]
        if rng.random() < 0.3:
            pieces = group_numbers(found.cells, near=False)
            found = found[pieces == rng.choice(pieces)]
        if rng.random() < 0.3:
            along = found.cells @ rng.normal(size=3)
            found = found[along <= np.quantile(along, rng.uniform(0.55, 0.95))]
        return found._joined(others[int(rng.integers(len(others)))], rng) if others and rng.random() < 0.3 else found

    def _joined(self, other: SampledObject, rng: np.random.Generator) -> SampledObject:
        """With the nearest part of the other, which is smaller than it, laid against one side."""
        direction = rng.normal(size=3)
        contact = rng.choice(self.cells[(along := self.cells @ direction) >= np.quantile(along, 0.7)])
        offsets = other.cells - other.cells[(other.cells @ direction).argmin()]
        nearest = np.square(offsets).sum(1).argsort()[: int(rng.uniform(0.03, 0.6) * len(self.cells))]
        cells, heights = np.r_[offsets[nearest] + contact, self.cells], np.r_[other.heights[nearest], self.heights]
        return replace(self, cells=cells, heights=heights)
