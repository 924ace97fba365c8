"""The streaks that metal casts across its own slices of a CT scan."""

import functools

import numpy as np
from scipy import ndimage, sparse

VIEWS = 60
STRONGEST_STREAK = 450


def metal_streaks(rng: np.random.Generator, metal: np.ndarray, cell_mm: float = 4) -> np.ndarray:
    """The filtered back-projection, cell by cell, of the error in rays that cross metal.

    Beam hardening makes long paths read short, which darkens the lines between metal parts. Such rays
    also carry few photons, and their noise becomes a star of bright and dark lines.

    ``metal`` and the result are (z, y, x) on a grid of cells ``cell_mm`` wide, in scanner units above air. A slice's
    streaks come from its own metal alone, so any slab will do.
    """
    depth, height, width = metal.shape
    projector = _projector(height, width)
    paths = (projector.T @ metal.reshape(depth, -1).T).reshape(VIEWS, -1, depth) * (cell_mm / 12000)  # mm of steel
    hardening = -rng.uniform(0.3, 1) * paths**2 / (paths + 60)
    starvation = rng.uniform(0.02, 0.07) * paths * rng.standard_normal(paths.shape, np.float32)
    ramp = np.array([1 / 4 if k == 0 else -(k % 2) / (np.pi * k) ** 2 for k in range(-15, 16)])
    error = ndimage.convolve1d(hardening + starvation, ramp - ramp.mean(), axis=1)
    streaks = (projector @ error.reshape(-1, depth)).T.reshape(metal.shape) * (3000 / cell_mm * np.pi / VIEWS)
    return STRONGEST_STREAK * np.tanh(np.ascontiguousarray(streaks) / STRONGEST_STREAK)


@functools.lru_cache(maxsize=4)
def _projector(height: int, width: int) -> sparse.csr_array:
    """Cells by rays: how much each cell of a slice adds to each ray of each view."""
    bins = int(np.hypot(height, width)) + 4
    y, x = np.indices((height, width)).reshape(2, -1, 1)
    angles = np.arange(VIEWS) * np.pi / VIEWS
    hits = (y - height / 2) * np.cos(angles) + (x - width / 2) * np.sin(angles) + bins / 2
    return interpolator(hits + bins * np.arange(VIEWS), VIEWS * bins)


def interpolator(positions: np.ndarray, length: int) -> sparse.csr_array:
    """The matrix that sums a vector's values, read linearly, at each row of ``positions``."""
    below = positions.astype(np.int32)
    weights = np.hstack([below + 1 - positions, positions - below]).astype(np.float32)
    starts = np.arange(len(positions) + 1) * weights.shape[1]
    return sparse.csr_array((weights.ravel(), np.hstack([below, below + 1]).ravel(), starts), (len(positions), length))
