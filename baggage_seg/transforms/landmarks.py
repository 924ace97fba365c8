"""Places in a pooled scan that are worth training on."""

import cc3d
import numpy as np

POINTS = 256


def _draw(weights: np.ndarray, cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Systematic sampling: evenly spread, and the same each time."""
    total = np.cumsum(weights, dtype=np.float64)
    if not len(cells) or total[-1] <= 0:
        return np.zeros((0, 3), int)
    picks = np.searchsorted(total, (np.arange(POINTS) + 0.5) / POINTS * total[-1])
    return np.stack(np.unravel_index(cells[picks], shape), axis=1)


def object_points(labelled: np.ndarray) -> np.ndarray:
    """Cells on labelled objects. An object's share grows only with the root of its size, so small ones are seen."""
    cells = np.flatnonzero(labelled)
    numbers = cc3d.connected_components(labelled).ravel()[cells]
    return _draw(np.bincount(numbers)[numbers] ** -0.5, cells, labelled.shape)


def clutter_points(above_air: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Unlabelled cells, the denser the likelier: what a model could take for an object."""
    weights = np.where(labelled, 0, above_air).clip(min=0).ravel() ** 2
    return _draw(weights, np.arange(len(weights)), labelled.shape)
