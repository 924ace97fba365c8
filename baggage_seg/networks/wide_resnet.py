"""The wide volumetric ResNet of Arvind, Costa, Badgeley, Cho and Oermann, layer for layer."""

import torch
from torch import nn

from baggage_seg.networks.convolution import SameConv3d

STEM, POOLED = 64, 4


def _preactivated(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.BatchNorm3d(inputs), nn.ReLU(inplace=True), SameConv3d(inputs, outputs, stride=stride)]


class _Block(nn.Module):
    """With a ``stride`` it is a conv block, whose shortcut is a convolution too. Without, an identity block."""

    def __init__(self, inputs: int, outputs: int, dropout: float, stride: int | None = None) -> None:
        super().__init__()
        first = _preactivated(inputs, outputs, stride or 1)
        self.main = nn.Sequential(*first, nn.Dropout(dropout), *_preactivated(outputs, outputs))
        self.shortcut = nn.Sequential(*_preactivated(inputs, outputs, stride)) if stride else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.main(x) + self.shortcut(x)


class WideResNet(nn.Module):
    """``(batch, classes)`` logits for grids of any size. At k = 8 and 40 classes it has 3,761,768 parameters.

    Args:
        k: The widening factor.
        extra_block: One more identity block in the first group, which the paper's count for k = 16 implies.
    """

    def __init__(self, *, classes: int = 40, k: int = 8, dropout: float = 0.3, extra_block: bool = False) -> None:
        super().__init__()
        self.arguments = {"classes": classes, "k": k, "dropout": dropout, "extra_block": extra_block}
        self.body = nn.Sequential(
            nn.Conv3d(1, STEM, 3, padding=1),
            nn.BatchNorm3d(STEM),
            nn.ReLU(inplace=True),
            nn.MaxPool3d(2),
            _Block(STEM, 8 * k, dropout, stride=2),
            *(_Block(8 * k, 8 * k, dropout) for _ in range(2 + extra_block)),
            _Block(8 * k, 16 * k, dropout, stride=1),
            *(_Block(16 * k, 16 * k, dropout) for _ in range(2)),
            nn.AdaptiveAvgPool3d(POOLED),
        )
        self.head = nn.Linear(16 * k * POOLED**3, classes)

    def forward(self, grids: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(grids).flatten(1))
