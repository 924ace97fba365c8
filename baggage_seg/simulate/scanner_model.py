"""Random scanners: how a CT scanner other than the 1 mm reference would store a simulated bag."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch.nn import functional as F

from baggage_seg.io.volume import Grid, Volume
from baggage_seg.simulate.scanner import AIR
from baggage_seg.transforms.resampling import SPACING_TOLERANCE, resample

METAL_GAIN_START = 2000.0  # air-subtracted intensity above which the metal gain applies
MAX_STORED_VALUE = 32767
STREAK_ANGLES = 720


class ScannerLimits(Protocol):
    """The fields of ``data.scanner_range.ScannerRange``."""

    @property
    def spacing(self) -> tuple[float, float]: ...
    @property
    def gain(self) -> tuple[float, float]: ...
    @property
    def metal_gain(self) -> tuple[float, float]: ...
    @property
    def min_saturation(self) -> float: ...
    @property
    def max_noise(self) -> float: ...


@dataclass(frozen=True)
class Scanner:
    """Intensities are air-subtracted. The defaults leave a bag as it is.

    Args:
        spacing: The (z, y, x) voxel size in mm.
        blurs: Whether a voxel averages over its neighbours' extent, or samples its centre.
        air: The stored value of air.
        clamps_air: Whether values below air are stored as air.
        gain: The factor on all intensities.
        metal_gain: A further factor on the part of an intensity above 2,000.
        saturation: The intensity at which values are clipped.
        noise: The standard deviation of white noise, added to the bag's own.
        streaks: The amplitude of fine radial streaks beside a large metal object.
        padding: The stored value outside a circular field of view, or None for a rectangular one.
    """

    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    blurs: bool = True
    air: int = AIR
    clamps_air: bool = False
    gain: float = 1.0
    metal_gain: float = 1.0
    saturation: float = math.inf
    noise: float = 0.0
    streaks: float = 0.0
    padding: int | None = None


def _draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def draw_scanner(rng: np.random.Generator, limits: ScannerLimits) -> Scanner:
    """Draw each property independently. Each keeps its reference value in a fraction of the draws."""
    in_plane, slices = (_draw_log_uniform(rng, *limits.spacing) for _ in range(2))
    spacings = [(1.0,) * 3, (in_plane,) * 3, (max(in_plane, slices), *[min(in_plane, slices)] * 2)]
    saturations = [math.inf, *(_draw_log_uniform(rng, 1, span) * limits.min_saturation for span in (1.45, 8))]
    air = int(rng.choice([AIR, 0, -1000, -1024]))
    return Scanner(
        spacing=spacings[rng.choice(3, p=(0.45, 0.15, 0.4))],
        blurs=rng.random() < 0.5,
        air=air,
        clamps_air=air <= 0 and rng.random() < 0.5,
        gain=_draw_log_uniform(rng, *limits.gain) if rng.random() < 0.5 else 1.0,
        metal_gain=_draw_log_uniform(rng, *limits.metal_gain) if rng.random() < 0.45 else 1.0,
        saturation=saturations[rng.choice(3, p=(0.55, 0.28, 0.17))],
        noise=0.9 * limits.max_noise * rng.random() ** 2 if rng.random() < 0.6 else 0.0,
        streaks=rng.uniform(0, 250) if rng.random() < 0.4 else 0.0,
        padding=int(rng.choice([air, air - 2000])) if rng.random() < 0.3 else None,
    )


def _add_fine_streaks(rng: np.random.Generator, image: torch.Tensor, scanner: Scanner) -> None:
    """Add photon-starvation streaks to each slice, radiating from the centroid of its metal."""
    _, height, width = image.shape
    y, x = np.ogrid[-height:height, -width:width]
    angles = (np.arctan2(y, x) % np.pi * ((STREAK_ANGLES - 1) / np.pi)).astype(np.intp)
    falloff = (scanner.streaks / (1 + np.hypot(y, x) * scanner.spacing[1] / 50)).astype(np.float32)
    for plane in image.numpy():
        metal = np.argwhere(plane[::4, ::4] > 2 * METAL_GAIN_START)
        if len(metal):
            row, column = (4 * metal.mean(0)).astype(int)
            window = np.s_[height - row : 2 * height - row, width - column : 2 * width - column]
            pattern = rng.standard_normal(STREAK_ANGLES, np.float32) * min(len(metal) * scanner.spacing[1] ** 2 / 60, 1)
            plane += pattern[angles[window]] * falloff[window]


def apply_scanner(rng: np.random.Generator, reference: np.ndarray, scanner: Scanner) -> Volume:
    """Return the int16 volume that ``scanner`` stores for a (z, y, x) ``reference`` scan at 1 mm, over its extent."""
    shape = [
        side if abs(step - 1) <= SPACING_TOLERANCE else round(side / step)
        for side, step in zip(reference.shape, scanner.spacing, strict=True)
    ]
    source = resample(reference, shape) if scanner.blurs and shape != list(reference.shape) else reference
    image = torch.from_numpy(source.astype(np.float32)).sub_(AIR)
    if list(image.shape) != shape:
        image = F.interpolate(image[None, None], shape, mode="trilinear")[0, 0]
    if scanner.streaks:
        _add_fine_streaks(rng, image, scanner)
    noise = torch.from_numpy(rng.standard_normal(4 * shape[1] * shape[2], np.float32) * np.float32(scanner.noise))
    stored = torch.empty(shape, dtype=torch.int16)
    max_intensity = min(scanner.saturation, MAX_STORED_VALUE - scanner.air)
    for plane, stored_plane in zip(image, stored, strict=True):  # a slice stays in the processor's cache
        plane.add_((plane - METAL_GAIN_START).clamp_(min=0), alpha=scanner.metal_gain - 1).mul_(scanner.gain)
        offset = int(rng.integers(3 * plane.numel()))
        plane += noise[offset : offset + plane.numel()].view_as(plane)
        stored_plane.copy_(plane.clamp_(0 if scanner.clamps_air else None, max_intensity).add_(scanner.air).round_())
    array = stored.numpy()
    if scanner.padding is not None:
        array[:, _find_outside_field_of_view(reference, shape)] = scanner.padding
    spacing = np.divide(reference.shape, shape)[::-1]
    return Volume(array, Grid(tuple(shape[::-1]), tuple(spacing.tolist()), tuple(((spacing - 1) / 2).tolist())))


def _find_outside_field_of_view(reference: np.ndarray, shape: list[int]) -> np.ndarray:
    """The (y, x) mask outside the smallest centred circle that holds everything denser than water."""
    y, x = (
        (np.arange(new) + 0.5) * old / new - old / 2 for old, new in zip(reference.shape[1:], shape[1:], strict=True)
    )
    dense = np.argwhere(reference[::2].max(0) > AIR + 1000) - np.divide(reference.shape[1:], 2)
    radius = np.linalg.norm(dense, axis=1).max(initial=max(reference.shape[1:]) / 2) + 6
    return np.hypot(y[:, None], x) > radius
