"""What a careful MONAI user would run instead: the networks, and how each judges a scan."""

from dataclasses import dataclass
from typing import cast

import cc3d
import numpy as np
import torch
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import SegResNet, UNet
from monai.transforms import DivisiblePad
from torch import nn

from baggage_seg.networks import channels_last, mixed_precision
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.regions import Box, bounding_box, occupied_boxes

AIR, BELT_AND_CLOTH, POOLING = 1024, 1600, 4
STEEL = 10_000


@dataclass(frozen=True)
class PostProcessing:
    """The mask is where the logits pass ``threshold``, less the objects of under ``least_voxels``."""

    threshold: float = 0.0
    least_voxels: int = 0


def erase_small(mask: np.ndarray, least_voxels: int) -> None:
    for box in occupied_boxes(mask) if least_voxels else ():
        mask[box] = cc3d.dust(np.ascontiguousarray(mask[box]), least_voxels, connectivity=26)


def bag_box(scan: np.ndarray) -> Box | None:
    cells = bounding_box(average_pool(scan, (POOLING,) * 3, AIR) > BELT_AND_CLOTH, margin=2)
    return cells and tuple(
        slice(side.start * POOLING, min(side.stop * POOLING, end)) for side, end in zip(cells, scan.shape, strict=True)
    )


def _cut(volume: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return volume[..., : shape[0], : shape[1], : shape[2]]


class Peer:
    """By default MONAI's ``UNet`` (16 to 256 channels, two residual units), channels last, in bf16 where we use it too.

    The weights are random until it is trained. It sees cells of ``mm`` voxels a side, and trains on ``batch_size``
    crops of ``crop`` cells.
    """

    mm: int
    crop: tuple[int, int, int]
    batch_size = 2

    def __init__(self, device: str = "cpu") -> None:
        self.device, self.post = torch.device(device), PostProcessing()
        self.network = channels_last(self._network().eval(), device)

    def forward(self, raw: torch.Tensor) -> torch.Tensor:
        """Logits for a batch of values on the scanner's scale."""
        channels = self._channels(raw.sub(AIR).relu_())
        with mixed_precision(raw.device):
            return self.network(channels.contiguous(memory_format=torch.channels_last_3d)).float()

    @torch.no_grad()
    def logits(self, scan: np.ndarray) -> tuple[Box, torch.Tensor]:
        """The box that is looked at, and its logits at full resolution."""
        if box := self._region(scan):
            return box, self._infer(scan[box])
        return (slice(0, 0),) * 3, torch.empty(0, 0, 0)

    def segment(self, scan: np.ndarray) -> np.ndarray:
        box, logits = self.logits(scan)
        found = logits.numpy() > self.post.threshold if logits.is_cpu else (logits > self.post.threshold).cpu().numpy()
        mask = found.view(np.uint8)
        erase_small(mask, self.post.least_voxels)
        if mask.shape == scan.shape:
            return mask
        whole = np.zeros(scan.shape, np.uint8)
        whole[box] = mask
        return whole

    def _network(self) -> nn.Module:
        return UNet(3, 1, 1, channels=(16, 32, 64, 128, 256), strides=(2,) * 4, num_res_units=2, norm="batch")

    def _channels(self, above_air: torch.Tensor) -> torch.Tensor:
        return above_air.div_(300).log1p_()

    def _region(self, scan: np.ndarray) -> Box | None:
        return bag_box(scan)

    def _infer(self, region: np.ndarray) -> torch.Tensor:
        """One pass over the pooled region, its logits interpolated back."""
        pooled = torch.from_numpy(average_pool(region, (self.mm,) * 3, AIR))
        padded = DivisiblePad(16, method="end")(pooled[None]).as_subclass(torch.Tensor).to(self.device)
        logits = _cut(self.forward(padded[None]), pooled.shape).contiguous()
        enlarged = nn.functional.interpolate(logits, [side * self.mm for side in pooled.shape], mode="trilinear")
        return _cut(enlarged, region.shape)[0, 0]


class Sliding(Peer):
    """Windows of 96 voxels that overlap by a quarter, over the box of the bag's contents only."""

    mm, crop = 1, (96, 96, 96)

    def _infer(self, region: np.ndarray) -> torch.Tensor:
        contents = torch.from_numpy(region.astype(np.float32)).to(self.device)
        return cast(torch.Tensor, SlidingWindowInferer(self.crop, 4, 0.25)(contents[None, None], self.forward))[0, 0]


class Coarse(Peer):
    """The whole scan pooled by four."""

    mm, crop, batch_size = POOLING, (64, 48, 64), 4

    def _region(self, scan: np.ndarray) -> Box:
        return tuple(slice(0, side) for side in scan.shape)


class PooledSegResNet(Peer):
    """MONAI's ``SegResNet`` at its default size, on the box of the bag's contents pooled to ``mm``."""

    def __init__(self, device: str = "cpu", mm: int = POOLING) -> None:
        super().__init__(device)
        self.mm, self.crop = mm, (64, 40, 64) if mm <= POOLING else (48, 32, 48)

    def _network(self) -> nn.Module:
        return SegResNet(3, in_channels=2, out_channels=1, norm="batch")  # group norm is over twice as slow on a CPU

    def _channels(self, above_air: torch.Tensor) -> torch.Tensor:
        linear = above_air / STEEL  # the logarithm alone flattens the share of metal in a cell
        return torch.cat([linear, super()._channels(above_air)], dim=1)
