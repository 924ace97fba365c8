"""The O-Net approach of the HiLo paper, layer for layer."""

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.hilo_cnn import ENCODING, HiLoEncoders
from baggage_seg.networks.points import PointLinear, PointNorm, all_points, as_logits

WIDTH = 512


def _after_first_layer(width: int) -> nn.Sequential:
    return nn.Sequential(PointNorm(width), nn.SELU(inplace=True), nn.Linear(width, width), PointNorm(width))


class HiLoONet(nn.Module):
    """Logits at points of the finest window of a pyramid, or at all its voxels, from one latent for the window.

    Encoders are pooled twice up to a ``window`` of 16, three times up to 32, and four times above. With the defaults
    there are 6,910,087 parameters.
    """

    def __init__(self, *, window: int = 16, levels: int = 2, out_channels: int = 1) -> None:
        super().__init__()
        self.arguments = {"window": window, "levels": levels, "out_channels": out_channels}
        pools = 2 + (window > 16) + (window > 32)
        latent = levels * ENCODING * (window >> pools) ** 3
        self.window, self.encoders = window, HiLoEncoders(levels, pools)
        self.entry, self.entry_shortcut = PointLinear(latent, WIDTH), PointLinear(latent, WIDTH, bias=False)
        self.first = _after_first_layer(WIDTH)
        self.second = nn.Sequential(nn.Linear(WIDTH, WIDTH), *_after_first_layer(WIDTH))
        self.last = nn.Sequential(nn.Linear(WIDTH, out_channels), *_after_first_layer(out_channels))
        self.last_shortcut = nn.Linear(WIDTH, out_channels, bias=False)

    def forward(self, pyramid: torch.Tensor, points: torch.Tensor | None = None) -> torch.Tensor:
        if pyramid.shape[2:] != (self.window,) * 3:
            raise ValueError(f"this network takes windows of {self.window} voxels a side")
        latents = self.encoders(pyramid).flatten(1)
        if points is not None:
            return self._decode(latents, points)
        points = all_points(pyramid.shape[2:], pyramid.device)[None]
        return torch.cat([self._decode(latent[None], points) for latent in latents])  # each voxel takes kilobytes

    def _decode(self, latents: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        coordinates = points.flatten(1, -2) - (self.window - 1) / 2
        x = self.first(self.entry.joined(coordinates, latents)) + self.entry_shortcut.joined(coordinates, latents)
        x = F.selu(x)
        x = F.selu(self.second(x) + x)
        return as_logits(self.last(x) + self.last_shortcut(x), points)
