"""Strong metal blooming: an object keeps its overall shape, but loses its edges, flat faces and fine structure."""

import numpy as np
import torch
from torch.nn import functional as F

BLOOM_MARGIN = 4  # mm by which a bloomed and warped outline can exceed the designed one
MAX_WARP = 2.0  # standard deviation in mm
MIN_SOLID_DENSITY = 1200


def _draw_smooth_noise(rng: np.random.Generator, shape: torch.Size, period: int, channels: int = 1) -> torch.Tensor:
    knots = rng.standard_normal((1, channels, *(side // period + 2 for side in shape)), np.float32)
    return F.interpolate(torch.from_numpy(knots), shape, mode="trilinear", align_corners=True)


def _box_filter(volume: torch.Tensor) -> torch.Tensor:
    """The mean over 3x3x3 voxels. It wraps around, which the empty margin makes harmless."""
    for axis in (2, 3, 4):
        volume = (volume + volume.roll(1, axis) + volume.roll(-1, axis)) / 3
    return volume


def apply_blooming(rng: np.random.Generator, density: np.ndarray, body: np.ndarray, *, cupping: float) -> None:
    """Warp, smooth, dilate and pit an object in place, computing at half resolution.

    Args:
        density: Air-subtracted intensities at 1 mm, with even sides and an empty margin.
        body: The fraction of each voxel within the outline.
        cupping: The fraction by which deep metal reads lower.
    """
    full_density, full_body = torch.from_numpy(density), torch.from_numpy(body)
    channels = torch.stack([full_body, full_density * full_body, full_density * (1 - full_body)])
    half = F.avg_pool3d(channels[None], 2)
    shape = half.shape[2:]
    if rng.random() < 0.5:  # bores and magazine wells stay outside the outline
        half[:, 0] = torch.minimum(half[:, 0], half[:, 1] / MIN_SOLID_DENSITY)
    displacement = _draw_smooth_noise(rng, shape, int(rng.integers(12, 30)), 3).clamp(-1.5, 1.5).movedim(1, -1)
    grid = F.affine_grid(torch.eye(3, 4)[None], [1, 1, *shape], align_corners=False)
    grid += displacement * (rng.uniform(0, MAX_WARP) / torch.tensor(shape[::-1]))
    half = F.grid_sample(half, grid, align_corners=False)
    smooth = _box_filter(half[:, :2])
    smoother = _box_filter(smooth)
    level = smoother[:, 1:] / smoother[:, :1].clamp(min=1e-3)
    level *= 1 - cupping * smoother[:, :1] ** 3
    level *= 1 + rng.uniform(0, 0.15) * _draw_smooth_noise(rng, shape, 4)
    occupancy = half[:, :1].lerp(smooth[:, :1], rng.uniform(0.2, 1))
    occupancy *= 1 + rng.uniform(0, 0.3) * _draw_smooth_noise(rng, shape, int(rng.integers(2, 5)))
    if rng.random() < 0.4:
        occupancy *= (rng.uniform(2, 3.2) - 2 * _draw_smooth_noise(rng, shape, int(rng.integers(4, 9)))).clamp(0, 1)
    low_resolution = torch.cat([occupancy, level.clamp(min=0), half[:, 2:].clamp(max=MIN_SOLID_DENSITY)], 1)
    occupancy, level, packaging = F.interpolate(low_resolution, scale_factor=2, mode="trilinear")[0]
    full_body.copy_((occupancy - rng.uniform(0.25, 0.5)).mul_(3.5).add_(0.5).clamp_(0, 1))
    torch.lerp(packaging, level, full_body, out=full_density)
