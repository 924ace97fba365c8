"""What occupancy networks share.

``points`` are ``(batch, ..., 3)`` voxel indices, and the logits at them are ``(batch, channels, ...)``.
"""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F


def all_points(shape: Sequence[int], device: torch.device) -> torch.Tensor:
    return torch.stack(torch.meshgrid(*(torch.arange(side, device=device) for side in shape), indexing="ij"), -1)


def cell_centres(cells: torch.Tensor, cell: Sequence[int]) -> torch.Tensor:
    """The voxel that stands for each cell."""
    sides = cells.new_tensor(cell)
    return cells * sides + sides // 2


def interpolate_at(volume: torch.Tensor, points: torch.Tensor, voxels: Sequence[int]) -> torch.Tensor:
    """``(batch, channels, n)`` values at ``(batch, n, 3)`` points, from a grid of any pitch that spans ``voxels``."""
    unit = (points + 0.5) * (2 / points.new_tensor(voxels)) - 1
    values = F.grid_sample(volume.float(), unit.flip(-1)[:, None, None], padding_mode="border", align_corners=False)
    return values[:, :, 0, 0]


def as_logits(rows: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """From a row for each point."""
    return rows.reshape(*points.shape[:-1], -1).movedim(-1, 1)


class PointLinear(nn.Linear):
    """A layer on each point's coordinates joined with its item's latent, which is multiplied only once."""

    def __init__(self, latent: int, outputs: int, *, bias: bool = True) -> None:
        super().__init__(3 + latent, outputs, bias)

    def joined(self, coordinates: torch.Tensor, latent: torch.Tensor) -> torch.Tensor:
        """``(batch, n, 3)`` and ``(batch, latent)`` give ``(batch, n, outputs)``."""
        shared = F.linear(latent, self.weight[:, 3:], self.bias)[:, None]
        with torch.autocast(coordinates.device.type, enabled=False):  # bf16 cannot tell neighbouring voxels apart
            return F.linear(coordinates, self.weight[:, :3]).add_(shared).to(shared.dtype)


class PointNorm(nn.BatchNorm1d):
    """Batch norm over all points of ``(batch, n, channels)``."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.flatten(0, 1)).view_as(input)
