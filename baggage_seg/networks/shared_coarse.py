"""HiLo with a shared coarse level: the pooled scan is encoded once and guides every fine window."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.judge import Judge
from baggage_seg.networks.logits import class_probabilities
from baggage_seg.networks.unet import ResidualUNet


@cache
def _interpolation(cells: int, factor: int) -> torch.Tensor:
    with torch.inference_mode(False):  # the cached matrix is used in training too
        return F.interpolate(torch.eye(cells)[None], scale_factor=factor, mode="linear")[0, :, factor:-factor].clone()


def enlarge(context: torch.Tensor, factor: Sequence[int]) -> torch.Tensor:
    """Interpolate blocks of coarse cells, each with a rim of one cell, onto the voxels inside the rim.

    Three matrix products give the same as ``F.interpolate`` several times faster.
    """
    z, y, x = (_interpolation(cells, f).to(context) for cells, f in zip(context.shape[2:], factor, strict=True))
    planes = y.T @ (context @ x)
    return (z.T @ planes.flatten(3)).unflatten(3, planes.shape[3:])


class SharedCoarse(nn.Module):
    """Any two networks as the stages of one model.

    Args:
        coarse: Takes the scan average-pooled by ``factor`` and returns logits on that grid.
        fine: Takes a window's channels followed by the coarse probability of each class, and returns logits.
        multiple: What the sides of the coarse stage's input must be multiples of.
        judge: Takes portraits of single things and returns a logit for each, as ``Judge`` does.
    """

    def __init__(
        self,
        coarse: nn.Module,
        fine: nn.Module,
        *,
        factor: Sequence[int],
        multiple: Sequence[int] = (16, 16, 16),
        judge: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.coarse, self.fine, self.judge = coarse, fine, judge
        self.factor, self.multiple = tuple(factor), tuple(multiple)

    def refine(self, windows: torch.Tensor, context: torch.Tensor, points: torch.Tensor | None = None) -> torch.Tensor:
        """Logits for windows, given the coarse probabilities that cover them with a rim of one cell.

        An occupancy network can answer at ``points`` only.
        """
        stack = torch.cat([windows, enlarge(context, self.factor).to(windows.dtype)], dim=1)
        return self.fine(stack) if points is None else self.fine(stack, points)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Both stages on one block, as an ordinary network. Whole scans go through ``SlidingPyramidInferer``."""
        pooled = F.avg_pool3d(image, self.factor)
        depth, height, width = pooled.shape[2:]
        z, y, x = (-side % multiple for side, multiple in zip(pooled.shape[2:], self.multiple, strict=True))
        logits = self.coarse(F.pad(pooled, (0, x, 0, y, 0, z)))[:, :, :depth, :height, :width]
        return self.refine(image, F.pad(class_probabilities(logits), (1,) * 6, mode="replicate"))


class UNetGuided(SharedCoarse):
    """A fine stage behind a ``ResidualUNet`` and, for loose dense things, a ``Judge``, each given by its arguments."""

    def __init__(
        self, fine: Any, *, factor: Sequence[int], coarse: Mapping[str, Any], judge: Mapping[str, Any] | None = None
    ) -> None:
        first, third = ResidualUNet(**coarse), Judge(**judge) if judge else None
        super().__init__(first, fine, factor=factor, multiple=first.multiple, judge=third)
        self.arguments = {"factor": list(factor), "coarse": first.arguments, "fine": fine.arguments}
        if third:
            self.arguments["judge"] = third.arguments


class HiLoUNet(UNetGuided):
    """The default model. ``fine`` holds the arguments of a second ``ResidualUNet``."""

    def __init__(self, *, fine: Mapping[str, Any], **stages: Any) -> None:
        super().__init__(ResidualUNet(**fine), **stages)
