"""The HiLo paper's super-resolution occupancy network: one latent for a whole pooled scan."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.convolution import SameConv3d
from baggage_seg.networks.points import PointLinear, PointNorm, all_points, as_logits, cell_centres

PAPER_SIZE, LEAST_SIDE = (80, 52, 77), 32  # cells; the last block needs two a side
WIDTH, BLOCKS, POOLS = 128, 5, 4


class GlobalLatent(nn.Module):
    """An occupancy network that encodes ``size`` cells of ``factor`` voxels at once, and answers for each ``cell``."""

    size: tuple[int, ...]
    factor: tuple[int, ...]
    cell: tuple[int, ...]

    def encode(self, pooled: torch.Tensor) -> Any:
        raise NotImplementedError

    def decode(self, latent: Any, points: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, pooled: torch.Tensor, points: torch.Tensor | None = None) -> torch.Tensor:
        """Logits at voxels of the unpooled piece, or by default at the middle of each input cell."""
        if points is None:
            points = cell_centres(all_points(self.size, pooled.device), self.factor).expand(len(pooled), -1, -1, -1, -1)
        return self.decode(self.encode(pooled), points)


class _VolumeBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential()
        for width in (inputs, outputs):
            norm = nn.GroupNorm(outputs, outputs)  # the same as an affine instance norm, and faster in channels last
            self.main.extend([SameConv3d(width, outputs, bias=False), norm, nn.LeakyReLU(inplace=True)])
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv3d(inputs, outputs, 1, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.main(x) + self.shortcut(x)


class _Activation(nn.Module):
    """Batch norm and leaky ReLU. The norm's scale and shift come from the latent if its length is given."""

    def __init__(self, latent: int) -> None:
        super().__init__()
        self.norm, self.condition = (
            PointNorm(WIDTH, affine=not latent),
            nn.Linear(latent, 2 * WIDTH) if latent else None,
        )
        if self.condition:  # start as a plain norm
            nn.init.zeros_(self.condition.weight)
            self.condition.bias.data = (torch.arange(2 * WIDTH) < WIDTH).float()

    def forward(self, x: torch.Tensor, latent: torch.Tensor) -> torch.Tensor:
        x = self.norm(x)
        if self.condition:
            scale, shift = self.condition(latent)[:, None].chunk(2, -1)
            x = torch.addcmul(shift, x, scale)
        return F.leaky_relu(x, inplace=True)


class SuperResolutionONet(GlobalLatent):
    """The paper's six variants. With the defaults, its best one, there are 1,993,825 parameters.

    Args:
        concatenate: The latent is joined to each point's coordinates.
        conditional: The latent sets the decoder's batch norms.
        wide: The encoder has twice the filters.
        pooled_labels: Answer for each input cell, not for each voxel.
    """

    def __init__(
        self,
        *,
        concatenate: bool = True,
        conditional: bool = True,
        wide: bool = False,
        pooled_labels: bool = False,
        size: Sequence[int] = PAPER_SIZE,
        factor: int = 8,
        out_channels: int = 1,
    ) -> None:
        super().__init__()
        switches = {
            "concatenate": concatenate,
            "conditional": conditional,
            "wide": wide,
            "pooled_labels": pooled_labels,
        }
        self.arguments = switches | {"size": list(size), "factor": factor, "out_channels": out_channels}
        self.size, self.factor = tuple(size), (factor,) * 3
        self.cell = self.factor if pooled_labels else (1, 1, 1)
        widths = (1, *(filters << wide for filters in (32, 32, 64, 64)), 8)
        self.encoder = nn.Sequential()
        for n, pair in enumerate(pairwise(widths)):
            self.encoder.extend([_VolumeBlock(*pair), *[nn.AvgPool3d(2)] * (n < POOLS)])
        latent = widths[-1] * math.prod(side >> POOLS for side in size)
        self.joined = latent * concatenate
        self.entry, self.entry_shortcut = PointLinear(self.joined, WIDTH), PointLinear(self.joined, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2 * BLOCKS - 1))
        self.activations = nn.ModuleList(_Activation(latent * conditional) for _ in range(2 * BLOCKS))
        self.head = nn.Linear(WIDTH, out_channels)

    def encode(self, pooled: torch.Tensor) -> torch.Tensor:
        if pooled.shape[2:] != self.size:
            raise ValueError(f"this network takes pieces of {self.size} cells")
        return self.encoder(pooled).flatten(1)

    def decode(self, latent: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        coordinates = (points.flatten(1, -2) + 0.5) / self.factor[0] - points.new_tensor(self.size) / 2
        x, shortcut = (
            layer.joined(coordinates, latent[:, : self.joined]) for layer in (self.entry, self.entry_shortcut)
        )
        for n, (activation, layer) in enumerate(zip(self.activations, [*self.layers, self.head], strict=True)):
            x = activation(x, latent)
            if n % 2:  # a block ends
                x = shortcut = x + shortcut
            x = layer(x)
        return as_logits(x, points)
