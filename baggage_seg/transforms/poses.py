"""Random poses, and volumes sampled under them. Coordinates are (z, y, x) voxel indices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional as F


@dataclass(frozen=True)
class PoseRange:
    """Up to ``degrees`` about each axis, and a stretch of up to ``1 + zoom`` each way along each axis.

    The share ``tumble`` of the poses is turned any way at all instead.
    """

    degrees: Sequence[float] = (0, 0, 0)
    zoom: float = 0.0
    mirror: bool = False
    spacing: Sequence[float] = (1, 1, 1)
    tumble: float = 0.0

    def draw(self, rng: np.random.RandomState, *, exact: bool = False) -> np.ndarray:
        """The matrix from offsets in the result to offsets in the source. An exact one maps voxels onto voxels."""
        signs = rng.choice([-1, 1], 3) if self.mirror else np.ones(3)
        angles = rng.uniform(-1, 1, 3) * self.degrees
        stretch = (1 + self.zoom) ** ((rng.uniform(-1, 1) + rng.uniform(-1, 1, 3)) / 2)
        if exact:
            quarter_turns = np.allclose(self.spacing, self.spacing[0]) * (np.array(self.degrees) >= 90)
            angles, stretch = np.round(angles / 90) * 90 * quarter_turns, np.ones(3)
        order = np.argsort(self.degrees)  # the widest turn first, so that the others stay mere tilts
        turn = Rotation.from_euler("".join("xyz"[axis] for axis in order), angles[order], degrees=True).as_matrix()
        if self.tumble and not exact and rng.rand() < self.tumble:
            turn = Rotation.from_quat(rng.standard_normal(4)).as_matrix()
        spacing = np.array(self.spacing)
        return (stretch * signs / spacing)[:, None] * turn * spacing


def flat_pose(cells: np.ndarray, up: int, spacing: Sequence[float]) -> np.ndarray:
    """A matrix like those of ``PoseRange``, under which ``(n, 3)`` cells lie straight, thinnest along ``up``."""
    offsets = (cells - cells.mean(0)) * spacing
    thin, middle, long = np.linalg.eigh(offsets.T @ offsets)[1].T
    return np.insert([long, middle], up, thin, axis=0).T / np.reshape(spacing, (3, 1)) * spacing


def lattice(matrix: np.ndarray, corner: np.ndarray, shape: Sequence[int], within: Sequence[int]) -> torch.Tensor:
    """The points ``corner + matrix @ index`` for ``grid_sample``, in a volume of shape ``within``."""
    to_unit = 2 / np.array(within)
    steps = (matrix * to_unit[:, None])[::-1].T.astype(np.float32)
    first = ((corner + 0.5) * to_unit - 1)[::-1].astype(np.float32)
    z, y, x = (np.arange(side, dtype=np.float32)[:, None] * step for side, step in zip(shape, steps, strict=True))
    # Whole rows are added, since a loop over the three coordinates alone is slow.
    rows = np.tile((z + first)[:, None] + y, shape[2]) + x.ravel()
    return torch.from_numpy(rows.reshape(*shape, 3))


def sample(volume: torch.Tensor, points: torch.Tensor, *, exact: bool = False) -> torch.Tensor:
    """Interpolate ``(channels, z, y, x)`` at a lattice, which is quicker for an exact pose. Outside is zero."""
    return F.grid_sample(volume[None], points[None], "nearest" if exact else "bilinear", align_corners=False)[0]


def sample_at(volume: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """The ``(channels, n)`` values at ``(n, 3)`` fractional indices."""
    points = (indices.float() + 0.5) * (2 / torch.tensor(volume.shape[1:])) - 1
    return sample(volume, points.flip(1)[None, None])[:, 0, 0]
