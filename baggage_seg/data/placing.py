"""Bring label files onto their scan's grid, without resampling."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from baggage_seg.data.class_values import find_free_value
from baggage_seg.data.label_files import OFFSET_KEY, find_values, read_label_file, remap_values
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, class_names, grid_difference, source_files
from baggage_seg.io.formats import format_of
from baggage_seg.io.geometry import grid_from_axes
from baggage_seg.io.names import known_suffix


def place_labels(
    paths: Sequence[Path], grid: Grid, *, scan: object = "its scan", label_classes: Sequence[str | None] = ()
) -> tuple[np.ndarray, dict[int, str]]:
    """One uint8 (z, y, x) array from all of a scan's labels, and the class names they state.

    Values are the files' own, except that the scanner export's are 0 or 1, and that a named class keeps the value that
    it first had, or gets a free one. ``label_classes`` is as in ``Case``. ``scan`` names the grid in errors.
    The array may be read-only.
    """
    merged = np.zeros(grid.shape, np.uint8)
    names: dict[int, str] = {}
    unnamed_values: set[int] = set()
    for number, (path, class_name) in enumerate(zip_longest(paths, label_classes)):
        label, stated_names = read_label_file(path, class_name)
        array, box = _locate(label, path, grid, scan)
        array = remap_values(array, _merge_names(names, stated_names, unnamed_values, path))
        if len(paths) == 1 and array.shape == grid.shape:
            return np.ascontiguousarray(array), names
        own_unnamed_values = set() if stated_names else find_values(array)
        unnamed_values |= own_unnamed_values
        for target, plane in zip(merged[box], array, strict=True):
            if number and ((target != plane) & (target > 0) & (plane > 0)).any():
                cause = f"overlaps another label of {scan} with a different class"
                raise InputError(path, cause, "Give each voxel one class")
            np.maximum(target, plane, out=target)
        if value := min(own_unnamed_values & names.keys(), default=0):
            cause = f"names no class for its value {value}, which another label of {scan} calls {names[value]!r}"
            raise InputError(path, cause, "Name the classes in all labels of a scan, or in none")
    return merged, names


def _merge_names(
    names: dict[int, str], stated_names: dict[int, str], unnamed_values: set[int], path: Path
) -> dict[int, int]:
    """Add one file's ``stated_names`` to the scan's ``names``. Returns the scan's value for each of the file's."""
    value_by_name = {name_key(name): value for value, name in names.items()}
    mapping = {}
    for value, name in stated_names.items():
        if (key := name_key(name)) not in value_by_name:
            value_by_name[key] = find_free_value(value, names.keys() | unnamed_values, path)
            names[value_by_name[key]] = name
        mapping[value] = value_by_name[key]
    return mapping


def _locate(label: Volume, path: Path, grid: Grid, scan: object) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The label's voxels in the scan's axis order, and the part of the scan that they cover."""
    if OFFSET_KEY in label.header:
        return label.array, _box_from_offset(label, path, grid, scan)
    from_slicer = class_names(label) or known_suffix(path).startswith(".seg.")
    if label.array.size == 1 and not label.array.any():  # Slicer's empty segmentation, which has no geometry
        return label.array, (slice(0, 1),) * 3
    has_position = label.grid.has_spacing and "tiff" not in map(format_of, source_files(path)[:1])
    difference = grid_difference(replace(label.grid, has_spacing=has_position), grid)
    if difference is None:
        return label.array, (slice(None),) * 3
    if has_position and grid.has_spacing and (aligned := _align(label, grid)):
        array, first = aligned
        start, stop = np.clip(first, 0, grid.shape), np.clip(first + array.shape, 0, grid.shape)
        inside = array[tuple(map(slice, start - first, stop - first))]
        # A smaller label at the scan's own origin, or at none, lost its offset or was drawn on another scan.
        has_offset = first.any() and any(label.grid.origin) and not np.allclose(label.grid.origin, grid.origin)
        fits = array.shape == inside.shape and (has_offset or array.shape == grid.shape)
        if fits or (from_slicer and inside.size and np.count_nonzero(inside) == np.count_nonzero(array)):
            return inside, tuple(map(slice, start, stop))
    remedy = "Check that they belong together, and export the label on the scan's grid"
    raise InputError(path, f"does not lie on the grid of {scan}: {difference}", remedy)


def _box_from_offset(label: Volume, path: Path, grid: Grid, scan: object) -> tuple[slice, ...]:
    text = label.header[OFFSET_KEY]
    try:
        x, y, z = map(float, text.split())
    except ValueError:
        x = y = z = np.nan
    if not all(value.is_integer() for value in (x, y, z)):
        raise InputError(path, f"has {OFFSET_KEY} = {text!r}", "Give the offset in whole voxels, as x y z")
    box = tuple(slice(int(first), int(first) + size) for first, size in zip((z, y, x), label.array.shape, strict=True))
    if any(part.start < 0 or part.stop > size for part, size in zip(box, grid.shape, strict=True)):
        cause = f"has size {label.grid.size} at {OFFSET_KEY} {text}, which leaves {scan} of size {grid.size}"
        raise InputError(path, cause, "Check that they belong together")
    return box


def _align(label: Volume, grid: Grid) -> tuple[np.ndarray, np.ndarray] | None:
    """The label turned to the scan's axes and its first voxel's (z, y, x) index there, if voxels coincide."""
    to_scan = np.linalg.solve(grid.affine, label.grid.affine)
    turn, shift = np.rint(to_scan[:3, :3]), np.rint(to_scan[:3, 3])
    if not np.array_equal(turn @ turn.T, np.eye(3)):
        return None
    axes, origin = grid.affine[:3, :3] @ turn, (grid.affine @ [*shift, 1])[:3]
    if grid_difference(label.grid, grid_from_axes("label", label.grid.size, axes, origin)):
        return None
    turn, shift = turn[::-1, ::-1], shift[::-1]
    array = label.array.transpose(np.abs(turn).argmax(axis=1))
    flipped = turn.sum(axis=1) < 0
    first = shift - flipped * np.subtract(array.shape, 1)
    return np.flip(array, tuple(np.flatnonzero(flipped))), first.astype(int)
