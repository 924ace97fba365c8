"""3D convolutions that avoid two of torch's faults on a CPU."""

from typing import cast

import torch
from torch import nn
from torch.nn import functional as F


class Conv3d(nn.Conv3d):
    """In fp32, torch keeps one small input from oneDNN, and takes up to four times as long for it."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.training or torch.jit.is_tracing() or torch.compiler.is_compiling() or not _is_plain_cpu(input):
            return super().forward(input)
        padding = cast(tuple[int, ...], self.padding)
        return torch.mkldnn_convolution(input, self.weight, self.bias, padding, self.stride, self.dilation, self.groups)


def _is_plain_cpu(input: torch.Tensor) -> bool:
    plain = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain and torch.backends.mkldnn.is_available()


class SameConv3d(Conv3d):
    """A 3×3×3 convolution that keeps the size of its input, or divides it by ``stride``, however small that is."""

    def __init__(self, inputs: int, outputs: int, *, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=bias)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.training and input.shape[2] == 2:  # at this depth, torch 2.13's bf16 gradient on a CPU is garbage
            with torch.autocast("cpu", enabled=False):
                return super().forward(input.float())
        if (
            self.training
            and len(input) == 1
            and input.shape[2] % 2 == 0
            and self.stride[0] == 1
            and _is_plain_cpu(input)
        ):
            return self._convolve_halves(input)
        return super().forward(input)

    def _convolve_halves(self, input: torch.Tensor) -> torch.Tensor:
        """Convolve one input as a batch of two overlapping halves, whose gradients torch leaves to oneDNN."""
        half, padded = input.shape[2] // 2, F.pad(input, (0, 0, 0, 0, 1, 1))
        halves = torch.cat([padded[:, :, : half + 2], padded[:, :, half:]])
        return torch.cat(F.conv3d(halves, self.weight, self.bias, padding=(0, 1, 1)).chunk(2), 2)
