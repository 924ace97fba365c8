"""From the fingerprints of a dataset to its plan."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from baggage_seg.data.fingerprint import Fingerprint, ObjectTraits
from baggage_seg.data.intensity import Intensity
from baggage_seg.data.plan import MAX_TUNNEL_MM, Augmentation, ExtentLimits, ObjectClass, Plan

WHOLE_VOXELS = 2**19  # a scan up to this size needs no second level
COARSE_CELLS = 3e6  # the most that the coarse stage should see at once
OBJECT_CELLS = 300  # what must be left of a typical object after pooling
CROP_CELLS = 64 * 40 * 64
OUTLIER_FACTOR = 4  # a lone scan that is this far from all others does not widen a range
MODALITIES = ("CT", "MR", "NM", "PT", "US", "Z_EFFECTIVE")


def _find_robust_range(values: Sequence[float]) -> tuple[float, float]:
    """Return the minimum and maximum, without a lone outlier at either end."""
    ordered = sorted(values)
    if len(ordered) < 3:
        return ordered[0], ordered[-1]
    low = ordered[1] if ordered[0] * OUTLIER_FACTOR < ordered[1] else ordered[0]
    return low, ordered[-2] if ordered[-1] > OUTLIER_FACTOR * ordered[-2] > 0 else ordered[-1]


def _is_common(count: int, total: int) -> bool:
    """Whether a trait is the dataset's, and not that of a stray scan."""
    return count >= max(min(2, total), total / 4)


def _plan_extent(sides: np.ndarray) -> ExtentLimits:
    """``sides`` holds each scan's three sides in millimetres. The caps admit small items to a model of large bags."""
    shortest, middle, longest = (_find_robust_range(column) for column in np.sort(sides, axis=1).T.tolist())
    default = Plan().extent_limits
    return ExtentLimits(
        min_shortest=round(min(shortest[0] / 2, default.min_shortest), 6),
        min_longest=round(min(longest[0] / 2, default.min_longest), 6),
        max_middle=round(max(2 * middle[1], MAX_TUNNEL_MM)),
    )


def _normalise_modality(modality: str | None) -> str | None:
    name = (modality or "").upper()
    return "MR" if "MR" in name else name if name in MODALITIES else None


def _intensity(prints: Sequence[Fingerprint], objects: Sequence[ObjectTraits], modality: str | None) -> Intensity:
    levels = [fingerprint.levels for fingerprint in prints]
    # A label can be mostly packaging or polymer, so an object is known by its densest part.
    low, middle, high, densest = np.array([traits.quantiles for traits in objects]).T
    noises, peaks = [level.noise for level in levels], [level.top for level in levels]
    defects = Counter(defect.kind for level in levels for defect in level.slice_defects or ())
    material = float(np.median([level.material for level in levels]))
    shared: dict[str, Any] = {
        "air": float(np.median([level.air for level in levels])),
        "material": material,
        "faintest_object": _find_robust_range(densest.tolist())[0],
        "noise": _find_robust_range(noises),
        "peak": _find_robust_range(peaks),
        "accepted_defects": sorted(kind for kind, count in defects.items() if _is_common(count, len(levels))),
    }
    has_air = np.median([level.air_share for level in levels]) >= 0.15
    inliers = [np.clip(sizes, *_find_robust_range(sizes)) for sizes in (densest.tolist(), noises)]
    one_scale = any(0 < np.quantile(sizes, 0.9) < 4 * np.quantile(sizes, 0.1) for sizes in inliers)
    if not (has_air and one_scale and "MR" not in (modality or "").upper()):
        return Intensity(kind="zscore", **shared)
    if np.median(high) > 2 * material:
        return Intensity(kind="dense", scale=float(np.median(high)), **shared)
    spread = max(float(np.median(high - low) * 2 + middle.std()), 0.05 * float(np.median(middle)))
    return Intensity(kind="soft", centre=float(np.median(middle)), scale=spread, **shared)


def _augmentation(objects: Sequence[ObjectTraits], spacing: np.ndarray, intensity: Intensity) -> Augmentation:
    """Things in a bag lie anywhere and any way round. Organs keep their place, and left differs from right."""
    axes = np.array([traits.axis for traits in objects])
    lying = axes.T @ axes / len(axes)
    anatomy = np.std([traits.place for traits in objects], axis=0).max() < 0.06 or np.linalg.eigvalsh(lying)[-1] > 0.9
    loose = intensity.kind == "dense" and (len(objects) < 8 or not anatomy)
    degrees = np.full(3, 25.0 if loose else 20.0)
    if spacing.max() > 2 * spacing.min():  # turning across thick slices would only smear them
        degrees = np.where(np.arange(3) == spacing.argmax(), 180.0 if loose else 20.0, 0.0)
    elif loose:
        degrees[lying.diagonal().argmin()] = 180.0  # long things lie flat, so this axis is the vertical
    turning = Augmentation(degrees=tuple(degrees.tolist()))
    if loose:
        return turning
    values = {"gain": 0.3, "shift": 0.3} if intensity.kind == "zscore" else {"gain": 0.1}  # CT's values mean something
    return turning.model_copy(
        update={"mirror": False, "zoom": 0.3, "warp": 1.5, "sharp": 0.05, "insertions": 0, **values}
    )


def _rounded_up(sides: np.ndarray, multiple: int | np.ndarray) -> np.ndarray:
    return (np.ceil(sides / multiple) * multiple).astype(int)


def _crop(sides: np.ndarray, spacing: np.ndarray) -> tuple[int, ...]:
    """As much of a typical scan as a step can afford, trimmed on whichever side is longest in millimetres."""
    crop = _rounded_up(np.minimum(sides, 256), 8)
    while crop.prod() > CROP_CELLS:
        crop[np.argmax(crop * spacing * sides**-0.5 * (crop > 8))] -= 8
    return tuple(crop.tolist())


def _geometry(shapes: np.ndarray, spacing: np.ndarray, length: float, object_voxels: float) -> dict[str, Any]:
    typical, largest = np.median(shapes, axis=0), shapes[shapes.prod(1).argmax()]
    if largest.prod() > max(COARSE_CELLS, 8 * typical.prod()):  # whole bags among cut-outs must fit in memory too
        typical = largest
    if typical.prod() <= WHOLE_VOXELS:
        window = _rounded_up(np.minimum(np.quantile(shapes, 0.95, axis=0), 256), 8)
        crop = _crop(typical, spacing)
        return {"levels": 1, "factor": (1, 1, 1), "window": tuple(window.tolist()), "crop": crop, "overlap": 0.25}
    thinness = spacing.min() / spacing

    def per_axis(size: int) -> np.ndarray:
        return np.maximum(2 ** np.round(np.log2(size * thinness)), 1).astype(int)

    size = 2
    while size < 16 and (
        (typical / per_axis(size)).prod() > COARSE_CELLS
        or (
            length > 64 * size * spacing.min()
            and object_voxels >= OBJECT_CELLS * per_axis(2 * size).prod()
            and size < 4
        )
    ):
        size *= 2
    factor = per_axis(size)
    return {
        "factor": tuple(factor.tolist()),
        "window": tuple(np.maximum(per_axis(max(32, 4 * size)), 8).tolist()),
        "crop": _crop(typical / factor, spacing * factor),
    }


def make_plan(prints: Sequence[Fingerprint], classes: list[ObjectClass], modality: str | None = None) -> Plan:
    """``prints`` are the training cases', of which at least one has a labelled voxel."""
    spacing = np.median([p.spacing for p in prints if p.spacing] or [[1.0, 1.0, 1.0]], axis=0)
    ratios = np.array([p.spacing or spacing for p in prints]) / spacing
    shapes = np.array([p.shape for p in prints]) * ratios
    objects = [p.traits for p in prints if p.traits]
    sizes = [[count * ratio.prod() for count in p.voxels.values()] for p, ratio in zip(prints, ratios, strict=True)]
    object_voxels = [size for case in sizes for size in case]
    intensity = _intensity(prints, objects, modality)
    length = float(np.quantile([traits.length for traits in objects], 0.75))
    z, y, x = spacing.round(5).tolist()
    return Plan(
        spacing=(z, y, x),
        classes=classes,
        intensity=intensity,
        augmentation=_augmentation(objects, spacing, intensity),
        min_volume=round(min(Plan().min_volume, min(object_voxels) * spacing.prod() / 4), 3),
        modality=_normalise_modality(modality),
        assumes_spacing=_is_common(sum(p.spacing is None for p in prints), len(prints)),
        extent=_plan_extent(shapes * spacing),
        **_geometry(shapes, spacing, length, float(np.median(object_voxels))),
    )
