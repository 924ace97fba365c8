"""The grid of a DICOM scan, and the order of its frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.dicom_header import DicomFile, collect_frame_values
from baggage_seg.io.geometry import ROUNDING_IN_VOXELS, grid_from_axes
from baggage_seg.io.volume import Grid

ONE_SERIES = "Put each series in a folder of its own"
ONE_VOLUME = "Remove duplicates, and keep one time point or energy"


def locate_frames(source: Path, files: list[DicomFile], size: tuple[int, ...]) -> tuple[Grid, np.ndarray]:
    """The grid, and which frame each of its slices is."""
    orientations = _collect_orientations(files)
    spacings = collect_frame_values(files, "PixelMeasuresSequence", "PixelSpacing", (np.nan, np.nan))
    has_spacing = not np.isnan(spacings).all()
    spacings = spacings if has_spacing else np.ones_like(spacings)
    if not (np.allclose(orientations, orientations[0], atol=1e-3) and np.allclose(spacings, spacings[0], rtol=1e-3)):
        raise InputError(source, "mixes slices of different orientation or pixel spacing", ONE_SERIES)
    along_row, along_column = orientations[0].reshape(2, 3)
    normal = np.cross(along_row, along_column)
    positions, has_distance = _collect_positions(source, files, normal)
    heights = positions @ normal
    # One file keeps its frames' order, as its own tools and reports count them.
    descends = len(files) == 1 and (np.diff(heights) < 0).all()
    order = np.argsort(-heights if descends else heights)
    step = _even_step(source, positions[order])
    axes = np.column_stack([along_row * spacings[0, 1], along_column * spacings[0, 0], step])
    grid = grid_from_axes(source, size, axes, positions[order[0]])
    return replace(grid, has_spacing=has_spacing and has_distance), order


def get_slice_distance(file: DicomFile) -> float | None:
    """The distance between slices that the header states, in millimetres."""
    distances = (file.frame_value(0, "PixelMeasuresSequence", k) for k in ("SpacingBetweenSlices", "SliceThickness"))
    return next((float(distance) for distance in distances if distance), None)


def measure_z_range(file: DicomFile) -> tuple[float, float]:
    """The lowest and highest position of a multi-frame file's frames along their normal."""
    normal = np.cross(*_collect_orientations([file])[0].reshape(2, 3))
    heights = _collect_positions(file.path, [file], normal)[0] @ normal
    return heights.min(), heights.max()


def _collect_orientations(files: list[DicomFile]) -> np.ndarray:
    return collect_frame_values(files, "PlaneOrientationSequence", "ImageOrientationPatient", (1, 0, 0, 0, 1, 0))


def _collect_positions(source: Path, files: list[DicomFile], normal: np.ndarray) -> tuple[np.ndarray, bool]:
    """The position of every frame, and whether the files state the distance between them."""
    positions = collect_frame_values(files, "PlanePositionSequence", "ImagePositionPatient", (np.nan,) * 3)
    distance = get_slice_distance(files[0])
    step, has_distance = normal * (distance or 1), True
    if len(files) > 1 and np.isnan(positions[1:]).all():
        numbers = collect_frame_values(files, "FrameContentSequence", "InstanceNumber", np.nan)
        if np.isnan(numbers).any():
            raise InputError(source, "has slices with neither a position nor a number", "Export the series again")
        return np.nan_to_num(positions[0]) + np.outer(numbers - numbers.min(), step), distance is not None
    for file, own in zip(files, np.split(positions, np.cumsum([file.frame_count for file in files])[:-1]), strict=True):
        if len(own) > 1 and (np.isnan(own[1:]).all() or (own == own[0]).all()):  # One position for all its frames.
            if np.ptp(collect_frame_values([file], "FrameContentSequence", "TemporalPositionIndex", 0)):
                raise InputError(source, "is a time series of one slice", "Give a 3D scan")
            own[:] = np.nan_to_num(own[0]) + np.outer(np.arange(len(own)), step)
            has_distance = distance is not None
    if np.isnan(positions).any():
        raise InputError(source, "has slices with no position", "Export the series again")
    return positions, has_distance


def _even_step(source: Path, positions: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if distances.min() <= 1e-3 * distances.max():
        cause = f"has two slices at the same position (slice {distances.argmin() + 1})"
        raise InputError(source, cause, ONE_VOLUME)
    step = (positions[-1] - positions[0]) / (len(positions) - 1)
    errors = np.linalg.norm(positions - np.linspace(positions[0], positions[-1], len(positions)), axis=1)
    if errors.max() > ROUNDING_IN_VOXELS * np.linalg.norm(step):
        usual = np.quantile(distances, 0.5, method="lower")
        odd = np.abs(distances - usual).argmax()
        cause = f"has a gap or uneven slices: {distances[odd]:g} mm after slice {odd + 1}, {usual:g} mm elsewhere"
        raise InputError(source, cause, "Add the missing slices, or export the series evenly spaced")
    return step
