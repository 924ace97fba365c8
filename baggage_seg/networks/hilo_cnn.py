"""The CNN approach of the HiLo paper (Memmel, Reich, Wagner and Saeedan), layer for layer."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.convolution import SameConv3d

ENCODING = 32


class HiLoBlock(nn.Module):
    """``SELU(BN(conv(SELU(BN(conv(x))))) + conv1(x))``. The output block leaves the last SELU out."""

    def __init__(self, inputs: int, outputs: int, *, activate: bool = True) -> None:
        super().__init__()
        self.activate = activate
        self.main = nn.Sequential(
            SameConv3d(inputs, outputs),
            nn.BatchNorm3d(outputs),
            nn.SELU(),
            SameConv3d(outputs, outputs),
            nn.BatchNorm3d(outputs),
        )
        self.shortcut = nn.Conv3d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.main(x) + self.shortcut(x)
        return F.selu(x) if self.activate else x


class HiLoEncoders(nn.ModuleList):
    """An encoder for each level of a pyramid, pooled after its first ``pools`` blocks. Encodings join by channel."""

    def __init__(self, levels: int, pools: int) -> None:
        super().__init__(nn.Sequential() for _ in range(levels))
        for encoder in self:
            assert isinstance(encoder, nn.Sequential)
            for n, widths in enumerate(pairwise((1, 32, 64, 64, 64, 64, ENCODING))):
                encoder.extend([HiLoBlock(*widths), *[nn.AvgPool3d(2)] * (n < pools)])

    def forward(self, pyramid: torch.Tensor) -> torch.Tensor:
        return torch.cat([encoder(pyramid[:, level : level + 1]) for level, encoder in enumerate(self)], dim=1)


class HiLoCNN(nn.Module):
    """Logits for the finest window of a pyramid whose levels are the input's channels.

    Each level has an encoder of its own. With the defaults there are 3,396,098 parameters.
    """

    def __init__(self, *, levels: int = 2, out_channels: int = 1) -> None:
        super().__init__()
        self.arguments = {"levels": levels, "out_channels": out_channels}
        self.encoders = HiLoEncoders(levels, pools=1)
        self.decoder = nn.Sequential(
            HiLoBlock(ENCODING * levels, 64),
            nn.ConvTranspose3d(64, 64, 4, stride=2, padding=1),
            *(HiLoBlock(64, 64) for _ in range(4)),
            HiLoBlock(64, 32),
            HiLoBlock(32, out_channels, activate=False),
        )

    def forward(self, pyramid: torch.Tensor) -> torch.Tensor:
        return self.decoder(self.encoders(pyramid))
