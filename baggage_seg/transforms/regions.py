"""Find the few parts of a large mask that hold anything."""

import math
import mmap
from collections.abc import Iterator, Sequence

import cc3d
import numpy as np

Box = tuple[slice, ...]
SMALL = 2**15  # cutting a box finer than this costs more than it saves


def _runs(occupied: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(occupied > 0, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _cut(mask: np.ndarray, box: Box, axis: int, settled: int) -> Iterator[Box]:
    runs = _runs(mask[box].max(axis=tuple(other for other in range(mask.ndim) if other != axis)))
    for start, stop in runs:
        part = (*box[:axis], slice(box[axis].start + start, box[axis].start + stop), *box[axis + 1 :])
        done = settled + 1 if len(runs) == 1 else 1
        if done == mask.ndim or mask[part].size <= SMALL:
            yield part
        else:
            yield from _cut(mask, part, (axis + 1) % mask.ndim, done)


def occupied_boxes(mask: np.ndarray, within: Box | None = None) -> list[Box]:
    """Boxes that hold every non-zero voxel. Empty planes part them, so no connected object spans two."""
    within = within or tuple(slice(0, side) for side in mask.shape)
    return list(_cut(mask, within, 0, 0)) if mask[within].size else []


def hull(boxes: Sequence[Box], axes: int) -> Box:
    """The box round the boxes; empty if there are none."""
    sides = ([box[axis] for box in boxes] or [slice(0, 0)] for axis in range(axes))
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides)


def widened(box: Box, margin: int, shape: Sequence[int]) -> Box:
    """By ``margin`` on every side, as far as an array of that shape reaches."""
    return tuple(slice(max(s.start - margin, 0), min(s.stop + margin, n)) for s, n in zip(box, shape, strict=True))


def moved(inner: Box, outer: Box) -> Box:
    """A box within ``array[outer]``, as a box of the array."""
    return tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))


def enlarged(box: Box, factor: Sequence[int] | np.ndarray) -> Box:
    """The voxels of a box of cells."""
    return tuple(slice(side.start * int(f), side.stop * int(f)) for side, f in zip(box, factor, strict=True))


def sparse_zeros(shape: Sequence[int]) -> np.ndarray:
    """A uint8 array that costs time and memory only where it is written. NumPy's own would clear 2 MB pages."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape), access=mmap.ACCESS_COPY), np.uint8).reshape(shape)


def bounding_box(mask: np.ndarray, *, margin: int = 0) -> Box | None:
    """The box round all non-zero voxels, widened by ``margin`` as far as the array reaches."""
    box: list[slice] = []
    for axis, side in enumerate(mask.shape):
        (filled,) = mask[tuple(box)].max(axis=tuple(other for other in range(mask.ndim) if other != axis)).nonzero()
        if not len(filled):
            return None
        box.append(slice(max(int(filled[0]) - margin, 0), min(int(filled[-1]) + 1 + margin, side)))
    return tuple(box)


def components(kinds: np.ndarray, *, least: int, margin: int) -> Iterator[tuple[Box, np.ndarray, np.ndarray]]:
    """The parts of ``least`` or more like elements that share faces, largest first.

    Each comes as its box, widened by ``margin``, with its own elements and those of the other parts in it.
    """
    numbered = cc3d.connected_components(kinds, connectivity=6)
    facts = cc3d.statistics(numbered)
    sizes = np.r_[0, facts["voxel_counts"][1:].astype(int)]
    large = sizes >= least
    for number in np.argsort(-sizes, kind="stable")[: large.sum()]:
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in facts["bounding_boxes"][number])
        own = numbered[box] == number
        yield box, own, large[numbered[box]] & ~own


def dilate(mask: np.ndarray) -> np.ndarray:
    """Grow a boolean mask by one element, corners included: many times faster than SciPy's general routine."""
    for axis in range(mask.ndim):
        before, mask = mask.swapaxes(axis, 0), mask.copy()
        grown = mask.swapaxes(axis, 0)
        grown[1:] |= before[:-1]
        grown[:-1] |= before[1:]
    return mask
