"""Grids from matrices, and whether two grids are the same."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from baggage_seg.errors import InputError
from baggage_seg.io.volume import Grid

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # Its own inverse.
ROUNDING_IN_VOXELS = 0.1


def grid_from_axes(source: object, size: Sequence[int], axes: ArrayLike, origin: ArrayLike = (0, 0, 0)) -> Grid:
    """A grid from the 3x3 matrix whose columns are the steps along x, y and z, in LPS millimetres."""
    axes, origin = np.asarray(axes, float), np.asarray(origin, float).reshape(3)
    spacing = np.linalg.norm(axes, axis=0)
    usable = np.isfinite(spacing).all() and np.isfinite(origin).all() and spacing.all()
    if not usable or abs(np.linalg.det(axes / spacing)) < 1e-3:
        cause = f"has an impossible geometry (spacing {_words(spacing)}, origin {_words(origin)})"
        raise InputError(source, cause, "Give it three independent axes, a positive spacing and a finite origin")
    return Grid(tuple(size), _floats(spacing), _floats(origin), _floats(axes / spacing))


def grid_from_ras(source: object, size: Sequence[int], affine: ArrayLike) -> Grid:
    """A grid from the 4x4 RAS matrix that NIfTI and MONAI use."""
    matrix = np.asarray(affine, float) * RAS_TO_LPS.diagonal()[:, None]
    return grid_from_axes(source, size, matrix[:3, :3], matrix[:3, 3])


def grid_difference(a: Grid, b: Grid) -> str | None:
    """How two grids differ, in words, or None if no field moves a voxel by more than a tenth of its size."""
    if tuple(a.size) != tuple(b.size):
        return f"size {' x '.join(map(str, a.size))} against {' x '.join(map(str, b.size))}"
    if not (a.has_spacing and b.has_spacing):
        return None
    steps = np.subtract(a.size, 1)
    turn = np.subtract(a.direction, b.direction).reshape(3, 3)
    shifts = {
        "spacing": np.subtract(a.spacing, b.spacing) * steps / a.spacing,
        "direction": np.linalg.norm(turn, axis=0) * steps,
        "origin": np.linalg.solve(a.affine[:3, :3], np.subtract(a.origin, b.origin)),
    }
    differences = [
        f"{name} {_words(getattr(a, name))} against {_words(getattr(b, name))}"
        for name, shift in shifts.items()
        if np.abs(shift).max() > ROUNDING_IN_VOXELS
    ]
    return "; ".join(differences) or None


def _floats(values: np.ndarray) -> tuple[float, ...]:
    return tuple((values.ravel() + 0.0).tolist())  # Adding zero turns -0.0 into 0.0.


def _words(values: ArrayLike) -> str:
    return f"({', '.join(f'{value:g}' for value in np.ravel(values))})"
