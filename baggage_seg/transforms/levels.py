"""Where a scan's air, noise and materials lie on its value scale, from a sample of its voxels."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from baggage_seg.transforms.missing_slices import SliceDefect, find_slice_defects

SAMPLE = 2**16
OUTLIER_COUNT = 32  # sampled voxels at each extreme that the robust statistics ignore
MIN_HOUNSFIELD_AIR = -1100.0
CLAMPED_NOISE_FACTOR = 1.6  # clamping Gaussian noise at its mean divides the measured noise by this
# With water at 1,000, no plastic or liquid reaches the first, and only metal the second.
MAX_ORGANIC_INTENSITY, MIN_METAL_INTENSITY = 1600.0, 2500.0
# Checkpoints hold a digest of each stored record, so a field that a record lacks must stay out of its JSON.
OMITTED_IF_NONE = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Levels:
    """All intensities but ``air``, ``mean`` and ``padding`` are air-subtracted, so a shifted scan has the same ones.

    The optional fields are None in records that were stored without them.

    Args:
        robust_peak: The maximum without outliers.
        robust_depth: How far the minimum without outliers lies below air; 0 beside padding.
        bulk: The intensity that nine tenths of the material, however faint, stay below.
        saturation: The intensity at which values are clipped, or None if they are not.
        padding: The raw value outside the field of view, or None if there is none.
        is_air_clamped: Whether values below air are stored as air.
    """

    air: float
    noise: float
    material: float
    peak: float
    air_share: float
    mean: float
    deviation: float
    robust_peak: Annotated[float | None, OMITTED_IF_NONE] = None
    robust_depth: Annotated[float | None, OMITTED_IF_NONE] = None
    bulk: Annotated[float | None, OMITTED_IF_NONE] = None
    saturation: Annotated[float | None, OMITTED_IF_NONE] = None
    padding: Annotated[float | None, OMITTED_IF_NONE] = None
    is_air_clamped: Annotated[bool | None, OMITTED_IF_NONE] = None
    slice_defects: Annotated[tuple[SliceDefect, ...] | None, OMITTED_IF_NONE] = None

    @property
    def top(self) -> float:
        """``robust_peak``, or ``peak`` in a record without it."""
        return self.peak if self.robust_peak is None else self.robust_peak

    @property
    def is_constant(self) -> bool:
        """Whether all voxels but outliers have one value."""
        return self.robust_peak == self.robust_depth == 0 and self.padding is None

    @property
    def unclamped_noise(self) -> float:
        """About the standard deviation of air before any clamping."""
        return self.noise * (CLAMPED_NOISE_FACTOR if self.is_air_clamped else 1.0)


def _sample_rows(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whole rows, and the columns at which they form a regular grid of ``SAMPLE`` voxels or more."""
    step = max(1, math.floor((array.size / SAMPLE) ** (1 / 3)))
    rows = array[tuple(slice(min(step, side) // 2, None, step) for side in array.shape[:-1])]
    return np.ascontiguousarray(rows), np.arange(min(step, array.shape[-1]) // 2, array.shape[-1], step)


def _typical(sizes: np.ndarray) -> float:
    """The mean of the sizes that are neither zero nor outliers."""
    sizes = sizes[sizes > 0]
    return float(sizes[sizes <= 5 * np.quantile(sizes, 0.25)].mean()) if len(sizes) else 0.0


def _at(ordered: np.ndarray, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1))])


def _lowest_peak(ordered: np.ndarray) -> float:
    spread = _at(ordered, 0.2) - _at(ordered, 0.05)
    peak = ordered[ordered <= _at(ordered, 0.1) + 8 * spread]
    for _ in range(3):  # the densest half of the densest half: light cloth must not pull the estimate up
        half = len(peak) // 2
        widths = peak[half:] - peak[: len(peak) - half]
        first = int(_at(np.flatnonzero(widths == widths.min()), 0.5))
        peak = peak[first : first + half + 1]
    return _at(peak, 0.5)


def _is_prism(inside: np.ndarray, *, full_length: bool) -> bool:
    """Whether a mask has one cross-section along some axis, as a field of view has and a bag has not."""
    for axis in range(inside.ndim):
        sections = np.moveaxis(inside, axis, 0).reshape(inside.shape[axis], -1)
        length = len(sections) if full_length else np.count_nonzero(sections.any(1))
        if np.count_nonzero(inside) > 0.98 * length * np.count_nonzero(sections.any(0)):
            return True
    return False


def _find_padding(voxels: np.ndarray, ordered: np.ndarray) -> tuple[float, float] | None:
    """Return the value that fills the space outside the field of view, and the threshold between it and air.

    Padding is a constant on the scan's border, far below a narrow peak, with at most an interpolated edge between.
    Noiseless air below a uniform material looks alike, so the value or the shape must also fit.
    """
    lowest, counts = np.unique_counts(ordered[: len(ordered) // 20 + 1])
    padding = float(lowest[np.argmax(counts > len(ordered) / 500)])  # cubic interpolation undershoots it
    rest = ordered[np.searchsorted(ordered, padding, "right") :]
    if len(rest) < 0.1 * len(ordered):
        return None
    air = _lowest_peak(rest[len(rest) // 10 :])
    gap = air - padding
    between, below, at_or_below, near = np.searchsorted(rest, air + gap * np.array([-0.5, -0.25, 0, 0.1]), "right")
    if below > 0.1 * len(rest) or near - below < 0.15 * len(rest):
        return None
    inside = voxels > padding
    border = np.concatenate([inside.take([0, -1], axis).ravel() for axis in range(inside.ndim)])
    if 1 - border.mean() < 0.5 * (1 - inside.mean()):
        return None
    is_noisy = near - at_or_below > 0.02 * len(rest)
    is_sharp = between <= 0.002 * len(rest) and 30 * (_at(rest, 0.2) - _at(rest, 0.05)) < gap
    if padding < MIN_HOUNSFIELD_AIR or (is_noisy and is_sharp) or _is_prism(inside, full_length=not is_noisy):
        return padding, air - gap / 2
    return None


def _find_saturation(intensities: np.ndarray, top: float, noise: float) -> float | None:
    """Clipping piles voxels up at the top. If noise was added after it, the pile also looks like a uniform material."""
    width = max(top / 100, 6 * noise)
    pile = intensities[intensities > top - width]
    if top <= 2 * width or len(pile) < OUTLIER_COUNT:
        return None
    if 2 * np.count_nonzero(pile == top) > len(pile):
        return top
    just_below, tail = (int(np.sum(intensities > low)) - len(pile) for low in (top - 2 * width, 0.6 * top))
    min_intensity = MAX_ORGANIC_INTENSITY if tail > 0.02 * len(pile) else MIN_METAL_INTENSITY
    is_pile = len(pile) > max(4 * just_below, 2 * OUTLIER_COUNT) and top > min_intensity
    return float(np.median(pile)) if is_pile else None


def _find_robust_extremes(rows: np.ndarray, ordered: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum of ``rows`` without outliers. ``ordered`` is a sorted subset of them."""
    skipped = min(OUTLIER_COUNT, rows.size // 1000)
    low, high = ordered[[skipped, -1 - skipped]].astype(rows.dtype)
    lower, higher = np.sort(rows[rows < low]), np.sort(rows[rows > high])
    bottom = lower[skipped] if len(lower) > skipped else low
    return float(bottom), float(higher[-1 - skipped] if len(higher) > skipped else high)


def _measure_bulk(rows: np.ndarray, columns: np.ndarray, air: float, noise: float) -> float | None:
    """The mean of eight voxels in a row tells material from air even where it is hardly above the noise."""
    windows = rows[..., np.clip(columns + np.arange(-4, 4)[:, None], 0, rows.shape[-1] - 1)]
    material = windows[..., 4, :][windows.mean(-2, dtype=np.float32) > air + 1.3 * noise]
    return float(np.quantile(material.astype(np.float32), 0.9)) - air if len(material) >= OUTLIER_COUNT else None


def measure_levels(array: np.ndarray, *, detect_padding: bool = True) -> Levels:
    """Air is the lowest peak of the histogram. Noise is read between neighbours, which streaks hardly change."""
    rows, columns = _sample_rows(array)
    voxels, neighbours = (rows[..., at].astype(np.float64) for at in (columns, np.maximum(columns - 1, 0)))
    everything = np.sort(voxels, axis=None)
    padding, min_value = (detect_padding and _find_padding(voxels, everything)) or (None, -math.inf)
    values = everything[everything > min_value]
    air = _lowest_peak(values)
    above = values[values > air] - air
    spread = _typical(above)  # above air only, as many files cut off what is below
    noise = _typical(np.abs(voxels - neighbours)[(voxels > min_value) & (voxels <= air + 2 * spread)])
    peak = float(values[-1] - air)
    solid = above[above > 8 * noise]
    bottom, top = (extreme - air for extreme in _find_robust_extremes(rows, everything))
    upper = rows[rows >= rows.dtype.type(air + top / 2)]
    return Levels(
        air=air,
        noise=noise,
        material=_at(solid, 0.5) if len(solid) else peak,
        peak=peak,
        air_share=float(np.mean(np.abs(values - air) <= peak / 100)),
        mean=float(everything.mean()),
        deviation=float(everything.std()),
        robust_peak=top,
        robust_depth=max(0.0, -bottom) if padding is None else 0.0,
        bulk=_measure_bulk(rows, columns, air, noise),
        saturation=_find_saturation(upper.astype(np.float64) - air, top, noise),
        padding=padding,
        is_air_clamped=_at(values, 0.05) == air and noise > 0,
        slice_defects=find_slice_defects(array, air, 8 * noise) if array.ndim == 3 else (),
    )
