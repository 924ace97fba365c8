"""A small residual U-Net that spends its arithmetic at low resolution, where a CPU is fastest."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.convolution import Conv3d, SameConv3d
from baggage_seg.networks.precision import joined

Stride = Sequence[int]


def _unit(convolution: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm3d(convolution.out_channels))


def _down(inputs: int, outputs: int, stride: Stride, *, overlap: bool) -> nn.Sequential:
    z, y, x = stride
    extra = 2 * overlap
    kernel = (z + extra, y + extra, x + extra)
    return _unit(Conv3d(inputs, outputs, kernel, (z, y, x), padding=int(overlap), bias=False))


class SubpixelConv3d(nn.ConvTranspose3d):
    """A transposed convolution whose kernel is its stride, as a matrix product: three times faster on a CPU."""

    def __init__(self, inputs: int, outputs: int, stride: Stride, *, bias: bool) -> None:
        z, y, x = stride
        super().__init__(inputs, outputs, (z, y, x), (z, y, x), bias=bias)

    def forward(self, input: torch.Tensor, output_size: list[int] | None = None) -> torch.Tensor:
        (batch, _, depth, height, width), (z, y, x) = input.shape, self.stride
        bias = None if self.bias is None else self.bias.repeat(z * y * x)
        blocks = F.linear(input.movedim(1, -1), self.weight.movedim(1, -1).flatten(1).T, bias)
        blocks = blocks.view(batch, depth, height, width, z, y, -1).permute(0, 1, 4, 2, 5, 3, 6)
        return blocks.reshape(batch, depth * z, height * y, width * x, self.out_channels).movedim(-1, 1)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.unit = _unit(SameConv3d(channels, channels, bias=False))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.unit(x).add_(x).relu_()


def residual_stack(channels: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(_Residual(channels) for _ in range(count)))


def with_logarithm(x: torch.Tensor, knee: float | None) -> torch.Tensor:
    if knee is None:
        return x
    above_air = x[:, :1].clamp(min=0)
    return joined([above_air, (above_air / knee).log1p_().div_(math.log1p(1 / knee)), x[:, 1:]])


@torch.no_grad()
def start_as_background(bias: torch.Tensor | None) -> None:
    """Objects are rare, so an output layer does not start from a coin toss."""
    assert bias is not None
    bias.zero_()[int(len(bias) > 1) :] = -3.0


class ResidualUNet(nn.Module):
    """Logits for every voxel of ``(batch, in_channels, z, y, x)``. Sides must be multiples of ``multiple``.

    Args:
        out_channels: None gives the first level's features in place of logits.
        channels: Width of each level.
        strides: How far each level shrinks the one before it, per axis. The first applies to the input.
        depths: Convolutions on the way down, for each level. The way up has one.
        knee: If set, the first channel ``x`` enters both as it is and as ``log(1 + x / knee)``. The logarithm
            separates light materials, and the linear channel keeps partial volumes of metal apart.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int | None,
        channels: Sequence[int],
        strides: Sequence[Stride],
        depths: Sequence[int],
        knee: float | None = None,
    ) -> None:
        super().__init__()
        self.arguments = {
            "in_channels": in_channels,
            "out_channels": out_channels,
            "channels": list(channels),
            "strides": [list(stride) for stride in strides],
            "depths": list(depths),
            "knee": knee,
        }
        self.knee = knee
        self.multiple = tuple(math.prod(axis) for axis in zip(*strides, strict=True))
        widths = [in_channels + (knee is not None), *channels]
        self.encoders = nn.ModuleList(
            nn.Sequential(
                _down(widths[n], width, stride, overlap=n == 0), nn.ReLU(inplace=True), residual_stack(width, depth)
            )
            for n, (width, stride, depth) in enumerate(zip(channels, strides, depths, strict=True))
        )
        upwards = range(len(channels) - 1, 0, -1)
        self.ups = nn.ModuleList(
            _unit(SubpixelConv3d(channels[n], channels[n - 1], strides[n], bias=False)) for n in upwards
        )
        self.decoders = nn.ModuleList(residual_stack(channels[n - 1], 1) for n in upwards)
        self.head = SubpixelConv3d(channels[0], out_channels, strides[0], bias=True) if out_channels else None
        if self.head:
            start_as_background(self.head.bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.extract_features(x)[0]
        return self.head(features) if self.head else features

    def extract_features(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The decoded features of the first level, and the encoded ones of the deepest."""
        x = with_logarithm(x, self.knee).contiguous(memory_format=torch.channels_last_3d)
        skips = []
        for encoder in self.encoders:
            x = encoder(x)
            skips.append(x)
        deepest = skips.pop()
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x = decoder(up(x).add_(skips.pop()).relu_())
        return x, deepest
