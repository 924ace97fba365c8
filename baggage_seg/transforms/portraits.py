"""Flat pictures of a thing, laid straight by its principal axes: what the judge sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from baggage_seg.io.mapped import unload
from baggage_seg.transforms.pooling import Sliceable, crop
from baggage_seg.transforms.poses import flat_pose, lattice, sample
from baggage_seg.transforms.scaling import Scaling

HEIGHT, WIDTH, FRAME = 40, 64, (4, 8)  # of a wide picture, and what is kept free round a thing
LAYERS, LAYER_SCALES, SIDE_SCALE = (0, 3, 8), (3, 6, 6), 12  # pixels from the thing's plane; typical thicknesses
SLICE_GAP = 1.5  # pixels
CLOSE, CLOSE_PITCH = 32, 0.375  # pixels, and their side in cells
_SQUARE = (np.indices((CLOSE, CLOSE)).reshape(2, -1) - (CLOSE - 1) / 2) * CLOSE_PITCH
# The channels of a wide picture.
FACE, SIDE, SLICES, SIDE_SLICE = slice(0, 3), 3, slice(4, 7), 7


class Portrait(NamedTuple):
    """Values are shares of the thing's own density. Portraits stack along new first axes.

    ``wide`` holds the thing alone, as its thickness in three layers seen from its flat side and then from its narrow
    side; and the thing among its neighbours, as three slices along its plane and one across it. ``close`` holds three
    square cuts through its middle at the scan's own resolution, where cartridges show. ``facts`` holds its density, on
    the network's scale, and the cells in a wide pixel: a long thing is shrunk to fit.
    """

    wide: torch.Tensor
    close: torch.Tensor
    facts: torch.Tensor

    @classmethod
    def stack(cls, portraits: Sequence[Portrait]) -> Portrait:
        return cls(*(torch.stack([part.float() for part in parts]) for parts in zip(*portraits, strict=True)))


def _spread(points: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Share each weight out among the pixels round its point."""
    indices, shares = np.zeros((1, len(points)), int), weights[None]
    for along, side in zip(points.T, shape, strict=True):
        below = along.clip(0, side - 2).astype(int)
        part = (along - below).clip(0, 1).astype(np.float32)
        indices = indices * side + below
        indices, shares = np.concatenate([indices, indices + 1]), np.concatenate([shares * (1 - part), shares * part])
    return np.bincount(indices.ravel(), shares.ravel(), int(np.prod(shape))).reshape(shape)


@dataclass(frozen=True, eq=False)
class Portrayer:
    """Draws the things of one scan.

    Args:
        height: Part of the pooled scan, scaled, less its padding value. It begins at the cell ``start``.
        image: The whole scan, unscaled, with ``factor`` voxels in a cell.
        spacing: The sides of a cell.
    """

    height: np.ndarray
    image: Sliceable
    scaling: Scaling
    factor: Sequence[int]
    spacing: Sequence[float]
    start: Sequence[int] = (0, 0, 0)

    def __call__(self, cells: np.ndarray) -> Portrait:
        spacing = np.array(self.spacing)
        axes = flat_pose(cells, 0, self.spacing)[:, [0, 2, 1]] / spacing[[0, 2, 1]] * spacing.prod() ** (1 / 3)
        values, middle = self.height[tuple(cells.T)], cells.mean(0)
        density, points = float(np.quantile(values, 0.7)), (cells - middle) @ np.linalg.inv(axes).T  # thin axis first
        low, high = np.array([(along.min(), along.max()) for along in points.T]).T
        centre, pitch = (low + high) / 2 * (0, 1, 1), max(1, *(high - low)[1:] / np.subtract((HEIGHT, WIDTH), FRAME))
        alone = self._alone((points - centre) / pitch, values / np.float32(density * pitch**3))
        face, side = (self._slices(axes[:, order] * pitch, middle + axes @ centre) for order in ([0, 1, 2], [1, 0, 2]))
        wide = np.concatenate([alone, face / density, side.mean(0, keepdims=True) / density])
        close = self._close(axes, cells[np.square(points).sum(1).argmin()]) / density
        return Portrait(torch.from_numpy(wide).half(), torch.from_numpy(close).half(), torch.tensor([density, pitch]))

    def _alone(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        layer = np.interp(np.abs(points[:, 0]), LAYERS, range(len(LAYERS)))
        pixels = points + (np.array([HEIGHT, HEIGHT, WIDTH]) - 1) / 2
        face = _spread(np.column_stack([layer, pixels[:, 1:]]), weights, (len(LAYERS), HEIGHT, WIDTH))
        side = _spread(pixels[:, ::2], weights, (HEIGHT, WIDTH))
        return np.concatenate([face / np.reshape(LAYER_SCALES, (-1, 1, 1)), side[None] / SIDE_SCALE])

    def _slices(self, axes: np.ndarray, centre: np.ndarray) -> np.ndarray:
        matrix, shape = axes * (SLICE_GAP, 1, 1), (3, HEIGHT, WIDTH)
        points = lattice(matrix, centre - matrix @ (np.array(shape) - 1) / 2, shape, self.height.shape)
        return sample(torch.from_numpy(self.height)[None], points)[0].numpy()

    def _close(self, axes: np.ndarray, cell: np.ndarray) -> np.ndarray:
        offsets = np.concatenate([axes[:, pair] @ _SQUARE for pair in ([1, 2], [0, 2], [0, 1])], 1)
        voxels = (offsets + (cell + self.start + 0.5)[:, None]) * np.reshape(self.factor, (3, 1)) - 0.5
        low, high = np.floor(voxels.min(1)).astype(int), np.ceil(voxels.max(1)).astype(int) + 1
        block = crop(self.image, low.tolist(), (high - low).tolist(), self.scaling.padding)
        block = block.astype(np.float32) if block.dtype == np.float16 else block  # SciPy takes all other types
        values = self.scaling(ndimage.map_coordinates(block, voxels - low[:, None], np.float32, order=1))
        unload(block)
        return (values - self.scaling(self.scaling.padding)).reshape(3, CLOSE, CLOSE)
