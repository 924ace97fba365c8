"""A residual classifier that shrinks its grid at once, since a CPU is fastest with many channels on few voxels."""

from collections.abc import Sequence

import torch
from torch import nn

from baggage_seg.networks.convolution import SameConv3d
from baggage_seg.networks.unet import residual_stack

POOLED = 2


class StridedResNet(nn.Module):
    """``(batch, classes)`` logits for grids of any size. Each level halves the grid.

    Args:
        channels, depths: The width of each level, and its convolutions after the strided one.
    """

    def __init__(self, *, classes: int, channels: Sequence[int], depths: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        self.arguments = {"classes": classes, "channels": list(channels), "depths": list(depths), "dropout": dropout}
        self.body = nn.Sequential()
        for inputs, width, depth in zip((1, *channels), channels, depths, strict=False):
            down = (
                SameConv3d(inputs, width, stride=2, bias=False)
                if self.body
                else nn.Conv3d(1, width, 4, 2, 1, bias=False)
            )
            self.body.extend([down, nn.BatchNorm3d(width), nn.ReLU(inplace=True), residual_stack(width, depth)])
        self.pool, self.dropout = nn.AdaptiveAvgPool3d(POOLED), nn.Dropout(dropout)
        self.head = nn.Linear(channels[-1] * POOLED**3, classes)

    def forward(self, grids: torch.Tensor) -> torch.Tensor:
        features = self.pool(self.body(grids.contiguous(memory_format=torch.channels_last_3d))).flatten(1)
        return self.head(self.dropout(features)) / POOLED**3  # so that the convolutions' learning rate suits it
