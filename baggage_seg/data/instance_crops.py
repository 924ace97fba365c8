"""Training batches for the instance cascade, computed on the device that holds the scans."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from baggage_seg.data.plan import Plan
from baggage_seg.data.scanner_range import METAL_GAIN_START
from baggage_seg.data.training_scans import TrainingScan
from baggage_seg.networks.instance_cascade import OVERSAMPLING
from baggage_seg.transforms.poses import PoseRange, lattice

ON_WINDOW = 0.8  # the fraction of crops that are centred near a fine window, and so near an object
TUMBLE = 0.15  # the fraction of poses that are uniformly random
FIELD_KNOTS = 7


@dataclass(frozen=True)
class CropParameters:
    """The random choices for one sample. A crop's coarse voxel ``i`` lies at ``corner + matrix @ i`` in the scan.

    ``gain`` applies to the crop and its windows. The other intensity changes imitate a further scanner on the crop
    alone: ``metal_gain`` is a smooth field given by its knots, and a negative ``blur`` sharpens.
    """

    matrix: np.ndarray
    corner: np.ndarray
    window_indices: np.ndarray
    gain: float
    metal_gain: np.ndarray
    saturation: float
    blur: float


class InstanceCropSampler:
    """Draws a rotated crop of each scan with its targets, and ``windows`` fine windows inside it."""

    def __init__(self, plan: Plan, windows: int = 4) -> None:
        changes = plan.augmentation
        self.plan, self.window_count, self.size = plan, windows, np.array(plan.crop)
        self.window_size = np.floor_divide(plan.window, plan.factor)
        self.poses = PoseRange(changes.degrees, changes.zoom, changes.mirror, tumble=TUMBLE)

    def __call__(self, scans: Sequence[TrainingScan], rng: np.random.RandomState) -> dict[str, torch.Tensor]:
        samples = [self._resample(scan, self.draw_parameters(scan, rng)) for scan in scans]
        batch = {key: torch.stack([sample[key] for sample in samples]) for key in samples[0]}
        batch |= {key: torch.tensor([getattr(scan, key) for scan in scans]) for key in ("has_instances", "has_classes")}
        batch["grouping"] = compute_grouping_targets(batch.pop("ids"))
        return batch

    def draw_parameters(self, scan: TrainingScan, rng: np.random.RandomState) -> CropParameters:
        changes, sides = self.plan.augmentation, np.array(scan.image.shape) / OVERSAMPLING
        is_exact = rng.rand() < changes.sharp
        matrix, centres = self.poses.draw(rng, exact=is_exact), scan.window_starts + (self.window_size - 1) / 2
        centre = centres[rng.randint(len(centres))] if rng.rand() < ON_WINDOW else rng.uniform(0, sides)
        reach = np.minimum(0.4 * self.size, 0.45 * sides)  # little of a crop is spent outside the scan
        centre = (centre + rng.uniform(-0.15, 0.15, 3) * self.size).clip(reach, sides - reach)
        corner = centre - matrix @ (self.size - 1) / 2
        corner = np.round(corner * OVERSAMPLING) / OVERSAMPLING if is_exact else corner
        overhang = np.abs((centres - centre) @ np.linalg.inv(matrix).T) - (self.size - self.window_size) / 2
        order = np.argsort(overhang.max(1).clip(min=0) + rng.rand(len(centres)))
        metal_gain = 1.5 ** rng.uniform(-1, 0.7) * (1.25 * rng.rand() + 1) ** rng.uniform(-0.4, 0.4, [FIELD_KNOTS] * 3)
        scanners = self.plan.intensity.scanners
        saturates = scanners is not None and rng.rand() < 0.1
        return CropParameters(
            matrix,
            corner,
            order[: self.window_count],
            gain=(1 + changes.gain) ** rng.uniform(-1, 1),
            metal_gain=metal_gain if rng.rand() < 0.6 else np.ones_like(metal_gain),
            saturation=scanners.min_saturation * 3 ** rng.rand() if scanners and saturates else math.inf,
            blur=0.0 if is_exact else rng.uniform(-0.7, 0.2),
        )

    def _resample(self, scan: TrainingScan, parameters: CropParameters) -> dict[str, torch.Tensor]:
        device, shape, scale = scan.image.device, (self.size * OVERSAMPLING).tolist(), self.plan.intensity.scale
        grid = self._make_grid(scan, parameters)
        image = F.grid_sample(scan.image[None, None].float(), grid, align_corners=False)
        ids = F.grid_sample(scan.ids[None, None].float(), grid, "nearest", align_corners=False)[0]
        if parameters.blur:
            image = image.lerp_(_blur(image), parameters.blur)
        knots = torch.from_numpy(parameters.metal_gain - 1).float()[None, None].to(device, non_blocking=True)
        field = F.interpolate(F.interpolate(knots, self.size.tolist(), mode="trilinear", align_corners=True), shape)
        image.addcmul_((image - METAL_GAIN_START / scale).clamp_(min=0), field).mul_(parameters.gain)
        indices, numbers = ids.int(), torch.arange(1, len(self.plan.classes) + 1, device=device).view(-1, 1, 1, 1)
        to_crop, starts = np.linalg.inv(parameters.matrix), scan.window_starts[parameters.window_indices]
        rim, size = (self.window_size + 2).tolist(), self.size.tolist()
        rims = [lattice(to_crop, to_crop @ (start - 1 - parameters.corner), rim, size) for start in starts]
        chosen = torch.from_numpy(parameters.window_indices).to(device, non_blocking=True)
        return {
            "image": image[0].clamp_(0, parameters.saturation / scale),
            "label": F.avg_pool3d((scan.classes[indices] == numbers).float(), OVERSAMPLING),
            "ids": ids,
            "types": scan.types[F.max_pool3d(ids, OVERSAMPLING).int()],
            "windows": scan.windows[chosen, None].float() * parameters.gain,
            "window_labels": scan.window_labels[chosen, None],
            "window_points": torch.stack(rims).to(device, non_blocking=True),
        }

    def _make_grid(self, scan: TrainingScan, parameters: CropParameters) -> torch.Tensor:
        """The ``grid_sample`` coordinates in ``scan.image`` of the crop's oversampled voxels."""
        to_unit = 2 * OVERSAMPLING / np.array(scan.image.shape)
        affine = np.c_[parameters.matrix * to_unit[:, None], (parameters.corner + 0.5) * to_unit - 1][::-1]
        *steps, origin = torch.from_numpy(affine.T.astype(np.float32)).to(scan.image.device, non_blocking=True)
        z, y, x = (
            ((torch.arange(side * OVERSAMPLING, device=step.device)[:, None] + 0.5) / OVERSAMPLING - 0.5) * step
            for side, step in zip(self.size.tolist(), steps, strict=True)
        )
        return (((z + origin)[:, None] + y)[:, :, None] + x)[None]


def _blur(image: torch.Tensor) -> torch.Tensor:
    """A separable (1, 2, 1) filter on the last three axes."""
    for axis in (-3, -2, -1):
        image = image.roll(1, axis).add_(image.roll(-1, axis)).add_(image, alpha=2)
    return image.div_(64)


def compute_grouping_targets(ids: torch.Tensor) -> torch.Tensor:
    """Two masks: the coarse voxels that hold an object, and those of them with no other object in or beside them."""
    occupied = ids > 0
    extremes = F.max_pool3d(torch.cat([ids, (256 - ids) * occupied], 1), OVERSAMPLING)
    around = extremes
    for axis in (2, 3, 4):
        around = torch.maximum(around, torch.maximum(extremes.roll(1, axis), extremes.roll(-1, axis)))
    foreground = extremes[:, 0] > 0
    return torch.stack([foreground, foreground & (around.sum(1) == 256)], 1)
