"""Decide from a few flat pictures whether one thing is a threat, or part of one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from baggage_seg.networks.precision import joined

ALONE, SLICES, FACTS = 4, 4, 2  # channels
KNEE = 0.03


def _unit(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _tower(inputs: int, channels: Sequence[int]) -> nn.Sequential:
    layers = _unit(inputs, channels[0], 4, 2)
    for before, width in pairwise(channels):
        layers += _unit(before, width, 3, 2) + _unit(width, width, 3, 1)
    return nn.Sequential(*layers)


class Judge(nn.Module):
    """One logit for each ``transforms.portraits.Portrait`` of a batch.

    Args:
        wide, close: The width of each level of the tower for those pictures.
    """

    def __init__(self, *, wide: Sequence[int], close: Sequence[int]) -> None:
        super().__init__()
        self.arguments = {"wide": list(wide), "close": list(close)}
        self.wide, self.close = _tower(ALONE + 2 * SLICES + FACTS, wide), _tower(1, close)
        self.head = nn.Sequential(nn.Linear(2 * (wide[-1] + close[-1]), 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, wide: torch.Tensor, close: torch.Tensor, facts: torch.Tensor) -> torch.Tensor:
        facts = facts[:, :, None, None]
        slices = wide[:, ALONE:].clamp(min=0) * facts[:, :1]
        light = torch.log1p(slices / KNEE) / 3.5  # shows handles and housings
        layers = joined([wide[:, :ALONE], slices, light, facts.log().expand(-1, -1, *wide.shape[2:])])
        shape = self.wide(layers.contiguous(memory_format=torch.channels_last))
        texture = self.close(close.flatten(0, 1)[:, None].clamp(0.0, 1.5)).mean((2, 3)).unflatten(0, close.shape[:2])
        return self.head(torch.cat([shape.mean((2, 3)), shape.amax((2, 3)), texture.mean(1), texture.amax(1)], 1))[:, 0]
