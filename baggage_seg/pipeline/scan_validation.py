"""The validation stage that every scan passes before a model segments it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pydantic import ConfigDict

from baggage_seg.data.documents import Document
from baggage_seg.data.intensity import SCALE_REMEDY
from baggage_seg.data.plan import PLAN_FILE, Plan
from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume
from baggage_seg.io.checks import COPY_AGAIN
from baggage_seg.pipeline.model_folder import SCORES_FILE, SavedModel
from baggage_seg.transforms.levels import MIN_HOUNSFIELD_AIR, Levels, measure_levels
from baggage_seg.transforms.resampling import Reframing

SPACING_REMEDY = "Give its true spacing with --spacing"
UNSTATED_MODALITIES = (None, "OT")  # DICOM's OT means "other"
MIN_SIDE_VOXELS = 8  # of the longest side; fewer give no statistics
type Problem = tuple[str, str]  # cause and remedy


@dataclass(frozen=True)
class ScanValidation:
    """A scan with ``rejections`` is not segmented. One with ``clear_blockers`` is, and gets ``alarm`` or an error.

    ``grid`` has the model's spacing if the scan states none, and ``frame`` maps it onto the model's grid.
    """

    grid: Grid
    frame: Reframing
    levels: Levels
    rejections: list[InputError]
    clear_blockers: list[InputError]


def _describe_extent(sides: np.ndarray) -> str:
    return f"its extent of {' x '.join(f'{side:.4g}' for side in sides[::-1])} mm"


def _find_rejections(plan: Plan, volume: Volume, frame: Reframing, levels: Levels) -> Iterator[Problem]:
    intensity, sides = plan.intensity, np.multiply(frame.native_shape, frame.native_spacing)
    expected = plan.modality or (None if intensity.kind == "zscore" else "CT")
    if expected and volume.modality not in (expected, *UNSTATED_MODALITIES):
        remedy = f"Give a {expected} scan, or correct the modality in the model's {PLAN_FILE}"
        yield f"its modality is {volume.modality}, and the model's is {expected}", remedy
    if cause := plan.spacing_objection(frame.native_shape, frame.native_spacing):
        yield cause, SPACING_REMEDY
    if np.median(sides) > plan.extent_limits.max_middle:
        yield f"{_describe_extent(sides)} is far larger than in training", SPACING_REMEDY
    if max(frame.native_shape) < MIN_SIDE_VOXELS:
        yield f"it has only {volume.array.size} voxels", "Give the whole scan"
    for defect in levels.slice_defects or ():
        if intensity.rejects_defect(defect):
            yield defect.describe(), COPY_AGAIN
    if cause := intensity.find_intensity_error(levels):
        yield cause, SCALE_REMEDY


def _find_clear_blockers(plan: Plan, frame: Reframing, levels: Levels, *, lacks_spacing: bool) -> Iterator[Problem]:
    intensity, limits = plan.intensity, plan.extent_limits
    if lacks_spacing and not plan.assumes_spacing:
        yield "it states no spacing", SPACING_REMEDY
    sides = np.multiply(frame.native_shape, frame.native_spacing)
    if sides.min() < limits.min_shortest or sides.max() < limits.min_longest:
        yield f"{_describe_extent(sides)} is far smaller than in training", f"{SPACING_REMEDY}, or give the whole scan"
    for defect in levels.slice_defects or ():
        if defect.kind not in intensity.accepted_defects and not intensity.rejects_defect(defect):
            yield defect.describe(), f"{COPY_AGAIN}, or crop those slices if they are padding"
    if intensity.saturates_below_objects(levels):
        yield f"its values are cut off at {levels.saturation:.4g} above air, below the model's objects", SCALE_REMEDY
    if intensity.kind != "zscore" and levels.material > 4 * intensity.material and levels.top > 1.5 * intensity.peak[1]:
        yield f"its median material has {levels.material:.4g} above air, so its values seem scaled up", SCALE_REMEDY


def validate_scan(
    plan: Plan, volume: Volume, name: object, *, is_array: bool = False, model_error: InputError | None = None
) -> ScanValidation:
    """Measure a sample of ``volume``, and compare it with what ``plan`` accepts.

    Args:
        name: What errors call the scan.
        is_array: Whether the scan is an in-memory array, which has the model's spacing unless one is given.
        model_error: A fault of the model that prevents the verdict ``clear`` for any scan.
    """
    grid = volume.grid if volume.grid.has_spacing else replace(volume.grid, spacing=plan.spacing[::-1])
    frame = Reframing.of(grid, plan.spacing)
    levels = measure_levels(frame.turn(volume.array))
    if levels.padding == plan.intensity.air < MIN_HOUNSFIELD_AIR:  # the model was trained with this padding as its air
        unpadded, levels = levels, measure_levels(frame.turn(volume.array), detect_padding=False)
        levels = replace(levels, slice_defects=unpadded.slice_defects)
    rejections = _find_rejections(plan, volume, frame, levels)
    blockers = list(_find_clear_blockers(plan, frame, levels, lacks_spacing=not (is_array or grid.has_spacing)))
    if model_error:
        blockers.append((f"the model {model_error.source} {model_error.cause}", model_error.remedy))
    return ScanValidation(
        grid,
        frame,
        levels,
        [InputError(name, f"cannot be judged: {cause}", remedy) for cause, remedy in rejections],
        [InputError(name, f"cannot be judged clear: {cause}", remedy) for cause, remedy in blockers],
    )


class _ValidationScores(Document):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)
    detected: float | None = None


class _Scores(Document):
    model_config = ConfigDict(extra="ignore")
    validation: _ValidationScores = _ValidationScores()


def find_detection_failure(model: SavedModel, min_confidence: float) -> InputError | None:
    """Return an error if the model's files show that it detected no validation object at ``min_confidence``."""
    tradeoff, path = model.plan.tradeoff, model.folder / SCORES_FILE
    if tradeoff and any(point.detected and point.min_confidence >= min_confidence for point in tradeoff.points):
        return None
    if (tradeoff and not tradeoff.best_rate) or (path.is_file() and _Scores.read(path).validation.detected == 0):
        return InputError(model.folder, "detected none of its validation objects", "Train it for longer")
    return None
