"""Turn, mirror, stretch and shift grids of shapes: at random for training, and evenly for voting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional as F


def _turn(axis: int, degrees: float) -> np.ndarray:
    return Rotation.from_rotvec(np.eye(3)[axis] * degrees, degrees=True).as_matrix()


@dataclass(frozen=True)
class ShapePoses:
    """A pose is a ``(3, 4)`` matrix from the result's coordinates to the source's, each from -1 to 1.

    Args:
        degrees: For each axis, the most that a shape is turned about it. A pose turns about one axis only.
        mirror: The axes along which it may be mirrored.
        zoom: It is stretched by up to ``1 + zoom`` each way along each axis.
        shift: It is moved by up to this share of the grid.
    """

    degrees: Sequence[float] = (0, 0, 0)
    mirror: Sequence[int] = ()
    zoom: float = 0.0
    shift: float = 0.0

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        axes, poses = np.flatnonzero(self.degrees), np.zeros((count, 3, 4))
        signs = np.where(np.isin(range(3), self.mirror), rng.choice([-1, 1], (count, 3)), 1)
        for pose, scales in zip(poses, signs * (1 + self.zoom) ** rng.uniform(-1, 1, (count, 3)), strict=True):
            axis = int(rng.choice(axes)) if len(axes) else 0
            pose[:, :3] = scales[:, None] * _turn(axis, rng.uniform(-1, 1) * self.degrees[axis])
        poses[:, :, 3] = rng.uniform(-2, 2, (count, 3)) * self.shift
        return poses

    def views(self, count: int) -> np.ndarray:
        """The shape as it is, then its mirror images, then those under turns that are spread evenly over each axis.

        Without any turn, there are no more than the mirror images.
        """
        mirrors = [np.diag(signs) for signs in product(*((1, -1) if n in self.mirror else (1,) for n in range(3)))]
        axes = np.flatnonzero(self.degrees).tolist()
        each, turns = math.ceil((count / len(mirrors) - 1) / max(len(axes), 1)), [np.eye(3)]
        for step, axis in product(range(each), axes):
            # A full circle is parted evenly, and a lesser range is visited on both sides in turn.
            share = (
                2 * (step + 1) / (each + 1)
                if self.degrees[axis] >= 180
                else (-1) ** step * (step // 2 + 1) / (each // 2 + 2)
            )
            turns.append(_turn(axis, share * min(self.degrees[axis], 180)))
        return np.pad([mirror @ turn for turn in turns for mirror in mirrors][:count], ((0, 0), (0, 0), (0, 1)))


def posed(grids: torch.Tensor, poses: np.ndarray) -> torch.Tensor:
    """``(n, 1, ...)`` float grids, each under its own pose, or all under one. Each voxel takes the nearest."""
    matrices = torch.from_numpy(poses[:, ::-1][:, :, [2, 1, 0, 3]].astype(np.float32)).to(grids.device)
    points = F.affine_grid(matrices, [len(matrices), *grids.shape[1:]], align_corners=False)
    return F.grid_sample(grids, points.expand(len(grids), -1, -1, -1, -1), "nearest", align_corners=False)


def as_input(grids: np.ndarray, device: str | torch.device = "cpu") -> torch.Tensor:
    return torch.from_numpy(grids).to(device)[:, None] / 255
