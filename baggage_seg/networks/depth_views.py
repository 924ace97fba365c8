"""Classify a shape by how it looks from its six sides. Flat pictures cost a CPU little, so they keep their detail."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

POOLED, ALONE = 2, 0.5  # cells a side that a tower's head sees; the share of training shapes that one tower answers for


def _unit(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _tower(inputs: int, channels: Sequence[int], classes: int, dropout: float) -> nn.Sequential:
    layers = _unit(inputs, channels[0])
    for before, width in pairwise(channels):
        layers += _unit(before, width, 2) + _unit(width, width)
    head = nn.Linear(channels[-1] * POOLED**2, classes)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(POOLED), nn.Flatten(), nn.Dropout(dropout), head)


class DepthViewNet(nn.Module):
    """``(batch, classes)`` logits: the mean of three 2D towers, one for each axis.

    A tower sees the depth of the surface from both ends of its axis, and the thickness along it.

    Args:
        channels: The width of each level. All but the first halve the picture.
        slices: The grid's side, if each tower is to see all its slices too; 0 takes grids of any size.
    """

    def __init__(self, *, classes: int, channels: Sequence[int], slices: int = 0, dropout: float = 0.0) -> None:
        super().__init__()
        self.arguments = {"classes": classes, "channels": list(channels), "slices": slices, "dropout": dropout}
        self.slices = slices
        self.towers = nn.ModuleList(_tower(3 + slices, channels, classes, dropout) for _ in range(3))

    def forward(self, grids: torch.Tensor) -> torch.Tensor:
        answers = [tower(self._pictures(grids[:, 0].movedim(axis, -1))) for axis, tower in enumerate(self.towers, 1)]
        logits = torch.stack(answers, 1).float() / POOLED**2  # so that the convolutions' learning rate suits the heads
        if not self.training:
            return logits.mean(1)
        alone = logits[torch.arange(len(grids)), torch.randint(3, (len(grids),))]  # or one tower would do all the work
        return torch.where(torch.rand(len(grids), 1, device=grids.device) < ALONE, alone, logits.mean(1))

    def _pictures(self, rays: torch.Tensor) -> torch.Tensor:
        depth = torch.arange(1, rays.shape[-1] + 1, device=rays.device) / rays.shape[-1]
        views = torch.stack([(rays * depth).amax(-1), (rays * depth.flip(0)).amax(-1), rays.mean(-1).abs().sqrt()], -1)
        return (torch.cat([views, rays], -1) if self.slices else views).movedim(-1, 1)
