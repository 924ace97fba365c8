"""Find slices that hold no measurement. Noise makes each measured slice non-constant and unlike any other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

DefectKind = Literal["blank", "repeated", "truncated", "padded", "duplicated"]
DESCRIPTIONS: dict[DefectKind, str] = {
    "blank": "are blank",
    "repeated": "repeat the slice before them",
    "truncated": "are blank or repeated from the middle of an object to the end of the scan",
    "padded": "are blank or repeated at an end of the scan, as after an incomplete copy",
    "duplicated": "are copies of earlier slices",
}
LINE_COUNT = 16  # lines that are read from each slice, once its central line shows a possible defect
MAX_BLANK_CHANGES = 6  # value changes in a line: crossing the interpolated edge of a field of view gives that many
MIN_NOISY_FRACTION = 0.1  # of a slice's voxels that differ from their neighbour
MIN_CUT_FRACTION = 0.05  # of a slice's voxels that are material; a belt alone has less
MAX_UPSAMPLING = 10


@dataclass(frozen=True)
class SliceDefect:
    """Slices ``start`` to ``stop`` (exclusive) along ``axis``. Axes are in storage order, so 0 is a file's slices."""

    kind: DefectKind
    axis: int
    start: int
    stop: int

    def describe(self) -> str:
        return (
            f"its {('slices', 'rows', 'columns')[self.axis]} {self.start} to {self.stop - 1} {DESCRIPTIONS[self.kind]}"
        )


def _find_runs(flags: np.ndarray) -> list[list[int]]:
    """Return the (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


class _SliceSample:
    """``line_count`` evenly spaced lines from each slice along ``axis``, and which slices they show to be suspect."""

    def __init__(self, array: np.ndarray, axis: int, line_count: int) -> None:
        slices = np.moveaxis(array, axis, 0)
        step = max(slices.shape[1] // line_count, 1)
        self.lines = np.ascontiguousarray(slices[:, step // 2 :: step])
        self.changed = self.lines[..., 1:] != self.lines[..., :-1]
        changes = np.count_nonzero(self.changed.reshape(len(slices), -1), axis=1) / self.lines.shape[1]
        self.is_blank = changes <= MAX_BLANK_CHANGES
        self.is_noisy = changes > max(MIN_NOISY_FRACTION * slices.shape[2], 2 * MAX_BLANK_CHANGES)
        first_indices: dict[bytes, int] = {}
        originals = np.array([first_indices.setdefault(lines.tobytes(), n) for n, lines in enumerate(self.lines)])
        is_copy = (originals != np.arange(len(slices))) & ~self.is_blank
        self.is_repeated = is_copy & (np.diff(originals, prepend=-1) == 0)
        self.is_duplicated = is_copy & ~self.is_repeated

    def has_suspects(self, *, at_ends: bool) -> bool:
        runs = _find_runs(self.is_blank | self.is_repeated | self.is_duplicated)
        return any(at_ends or (start > 0 and stop < len(self.lines)) for start, stop in runs)

    def has_noisy_air(self, index: int, air: float) -> bool:
        """False where the scanner sets all air to one value, so that an empty slice is blank by nature."""
        changed = self.changed[index][self.lines[index, :, 1:] == air]
        return bool(not changed.size or changed.mean() > MIN_NOISY_FRACTION)

    def ends_abruptly(self, index: int, inward: int, air: float) -> bool:
        """Whether the slice holds as much as those further ``inward`` (1 or -1). An object's own surface fades."""
        indices = np.clip(index + inward * np.arange(4), 0, len(self.lines) - 1)
        masses = (self.lines[indices].astype(np.float32) - air).clip(min=0).sum((1, 2))
        return bool(masses[0] > 0.6 * masses.max())


def _find_blank_runs(sample: _SliceSample, axis: int, air: float) -> Iterator[list[int]]:
    for start, stop in _find_runs(sample.is_blank):
        borders = [(n, inward) for n, inward in ((start - 1, -1), (stop, 1)) if 0 <= n < len(sample.lines)]
        noisy = [(index, inward) for index, inward in borders if sample.is_noisy[index]]
        if axis and len(noisy) < 2:
            continue  # padding beside the field of view
        is_air = bool((sample.lines[start:stop] == air).any())
        if any(not is_air or sample.has_noisy_air(index, air) for index, _ in noisy) or (
            axis == 0 and noisy and noisy == borders and all(sample.ends_abruptly(*border, air) for border in noisy)
        ):
            yield [start, stop]


def _find_repeated_runs(sample: _SliceSample) -> Iterator[list[int]]:
    """One repeat loses no more than interpolation does. Regular short runs are nearest-neighbour upsampling."""
    runs, max_length = _find_runs(sample.is_repeated), 1
    if len(runs) > 3:
        max_length = min(int(np.median(np.diff(runs))) + 1, MAX_UPSAMPLING)
        if sample.is_repeated.sum() < len(sample.lines) / 3:
            max_length = 1
    for start, stop in runs:
        if stop - start > max_length and sample.is_noisy[start]:
            yield [0 if start == 1 else start, stop]


def _find_axis_defects(array: np.ndarray, axis: int, air: float, material_threshold: float) -> Iterator[SliceDefect]:
    if not _SliceSample(array, axis, 1).has_suspects(at_ends=axis == 0):
        return
    sample, count = _SliceSample(array, axis, LINE_COUNT), array.shape[axis]
    runs = [SliceDefect("blank", axis, *run) for run in _find_blank_runs(sample, axis, air)]
    runs += [SliceDefect("repeated", axis, *run) for run in _find_repeated_runs(sample)]
    ends = [run for run in runs if (run.start == 0) != (run.stop == count)]
    yield from (run for run in runs if run not in ends)
    for start, stop in _find_runs(sample.is_duplicated):
        if stop - start > 2 and sample.is_noisy[start:stop].all():
            yield SliceDefect("duplicated", axis, start, stop)
    lengths = [run.stop - run.start for run in ends]
    if axis or (len(ends) == 2 and abs(lengths[0] - lengths[1]) <= 1):
        return  # padding: beside the field of view, or centred
    for run in ends:
        border = sample.lines[run.start - 1 if run.start else run.stop]
        if np.mean(border > air + material_threshold) > MIN_CUT_FRACTION:
            yield SliceDefect("truncated", axis, run.start, run.stop)
        elif len(ends) == 1:
            yield SliceDefect("padded", axis, run.start, run.stop)


def find_slice_defects(array: np.ndarray, air: float, material_threshold: float) -> tuple[SliceDefect, ...]:
    """Return the first defect of each kind in a 3D array. An intact scan costs one line of each slice.

    Args:
        air: The raw value of air.
        material_threshold: The air-subtracted intensity above which a voxel is not air.
    """
    stored = np.flip(array, tuple(axis for axis, stride in enumerate(array.strides) if stride < 0))
    stored = stored.transpose(np.argsort(np.negative(stored.strides), kind="stable").tolist())
    defects: dict[DefectKind, SliceDefect] = {}
    for axis in range(3):
        for defect in _find_axis_defects(stored, axis, air, material_threshold):
            defects.setdefault(defect.kind, defect)
    return tuple(defects.values())
