"""Occupancy networks whose decoder reads features at the query point, behind the shared coarse level.

One latent for a whole scan or window can say where an object is, but not what shape it has.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.points import all_points, as_logits, interpolate_at
from baggage_seg.networks.shared_coarse import UNetGuided
from baggage_seg.networks.unet import ResidualUNet, start_as_background, with_logarithm

STENCIL = (-2, 0, 2)  # voxels along each axis
FAINT = 0.05  # on the network's scale


class _PointDecoder(nn.Module):
    def __init__(self, inputs: int, width: int, blocks: int, out_channels: int) -> None:
        super().__init__()
        self.entry, self.head = nn.Linear(inputs, width), nn.Linear(width, out_channels)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        start_as_background(self.head.bias)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        x = self.entry(rows).relu_()
        for block in self.blocks:
            x = block(x).add_(x).relu_()
        return self.head(x)


def stencil_indices(points: torch.Tensor, shape: Sequence[int]) -> tuple[torch.Tensor, ...]:
    """For each axis, the indices of the 3×3×3 voxels that the decoder reads round ``(n, 3)`` points."""
    z, y, x = ((at[:, None] + at.new_tensor(STENCIL)).clamp(0, n - 1) for at, n in zip(points.T, shape, strict=True))
    return z[:, :, None, None], y[:, None, :, None], x[:, None, None, :]


class StencilDecoder(nn.Module):
    """One logit vector for each ``(1 + classes, 3, 3, 3)`` stencil: the scan round a point, then its context."""

    def __init__(self, *, classes: int, out_channels: int, width: int, blocks: int, knee: float | None = None) -> None:
        super().__init__()
        self.arguments = {
            "classes": classes,
            "out_channels": out_channels,
            "width": width,
            "blocks": blocks,
            "knee": knee,
        }
        self.knee = knee
        self.decoder = _PointDecoder(27 * (1 + (knee is not None)) + 1 + classes, width, blocks, out_channels)

    def forward(self, stencils: torch.Tensor) -> torch.Tensor:
        own, context = stencils[:, :1, 1, 1, 1], stencils[:, 1:, 1, 1, 1]
        # Both are slow to learn among so many inputs: an edge lies at half the peak, and the context decides.
        height = own / stencils[:, :1].flatten(2).abs().amax(2).clamp(min=FAINT)
        rows = torch.cat([with_logarithm(stencils[:, :1], self.knee).flatten(1), 4 * height, context.logit(0.01)], 1)
        return self.decoder(rows)[:, :, None, None, None]


class LocalONet(UNetGuided):
    """An occupancy function over a whole scan. ``fine`` holds the arguments of its ``StencilDecoder``.

    With ``pooled_labels`` it answers for each coarse cell: whether any voxel of it is an object's.
    """

    def __init__(self, *, fine: Mapping[str, Any], pooled_labels: bool = False, **stages: Any) -> None:
        super().__init__(StencilDecoder(**fine), **stages)
        self.arguments["pooled_labels"] = pooled_labels
        self.cell = self.factor if pooled_labels else (1, 1, 1)

    def decode(self, values: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        """``(n, channels)`` logits from the scan at ``stencil_indices`` and the ``(n, classes)`` context."""
        stencils = torch.cat([values[:, None], context[:, :, None, None, None].expand(-1, -1, 3, 3, 3)], 1)
        return self.fine(stencils).flatten(1)

    def refine(self, windows: torch.Tensor, context: torch.Tensor, points: torch.Tensor | None = None) -> torch.Tensor:
        shape = windows.shape[2:]
        points = all_points(shape, windows.device).expand(len(windows), -1, -1, -1, -1) if points is None else points
        listed, rim = points.flatten(1, -2), points.new_tensor(self.factor)
        values = torch.cat(
            [window[0][stencil_indices(own, shape)] for window, own in zip(windows, listed, strict=True)]
        )
        near = interpolate_at(context, listed + rim, [n + 2 * f for n, f in zip(shape, self.factor, strict=True)])
        return as_logits(self.decode(values, near.transpose(1, 2).flatten(0, 1)), points)


class WindowDecoder(nn.Module):
    """Logits at points of a window, or at all its voxels, from the input and a U-Net's features at each."""

    def __init__(self, *, encoder: Mapping[str, Any], out_channels: int, width: int, blocks: int) -> None:
        super().__init__()
        self.encoder = ResidualUNet(**encoder, out_channels=None)
        self.arguments = {"encoder": dict(encoder), "out_channels": out_channels, "width": width, "blocks": blocks}
        inputs = encoder["channels"][0] + encoder["in_channels"] + (self.encoder.knee is not None)
        self.decoder = _PointDecoder(inputs, width, blocks, out_channels)

    def forward(self, x: torch.Tensor, points: torch.Tensor | None = None) -> torch.Tensor:
        features, own, shape = self.encoder(x), with_logarithm(x, self.encoder.knee), x.shape[2:]
        if points is None:
            with torch.autocast(x.device.type, enabled=False):  # it would go through fp32
                features = F.interpolate(features, shape, mode="trilinear")
            return self.decoder(torch.cat([features.movedim(1, -1), own.movedim(1, -1).to(features)], -1)).movedim(
                -1, 1
            )
        rows = torch.cat([interpolate_at(grid, points.flatten(1, -2), shape) for grid in (features, own)], 1)
        return as_logits(self.decoder(rows.transpose(1, 2)), points)


class HiLoLocalONet(UNetGuided):
    """HiLo whose windows are decoded point by point. ``fine`` holds the arguments of its ``WindowDecoder``."""

    def __init__(self, *, fine: Mapping[str, Any], **stages: Any) -> None:
        super().__init__(WindowDecoder(**fine), **stages)
