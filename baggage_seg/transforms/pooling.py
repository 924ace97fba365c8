"""Cut and pool regions of a scan without turning the whole of it into floats."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from baggage_seg.io.mapped import unload
from baggage_seg.threads import for_each_slab

SLAB_VOXELS = 2**21  # a slab and its partial sums stay in the cache


class Sliceable(Protocol):
    """A NumPy array, or an array on disk that returns one when sliced."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


def crop(array: Sliceable, start: Sequence[int], shape: Sequence[int], fill: float) -> np.ndarray:
    """The region of the last axes that begins at ``start``, with ``fill`` where it leaves the array."""
    sides = array.shape[-len(shape) :]
    leading = array.shape[: -len(shape)]
    inside = [slice(min(max(a, 0), n), min(max(a + w, 0), n)) for a, w, n in zip(start, shape, sides, strict=True)]
    if all(part.stop - part.start == w for part, w in zip(inside, shape, strict=True)):
        return array[(slice(None),) * len(leading) + tuple(inside)]
    region = np.full((*leading, *shape), fill, array.dtype if _holds(array.dtype, fill) else np.float32)
    if all(part.stop > part.start for part in inside):
        target = (slice(part.start - a, part.stop - a) for part, a in zip(inside, start, strict=True))
        region[(slice(None),) * len(leading) + tuple(target)] = array[(slice(None),) * len(leading) + tuple(inside)]
    return region


def _holds(dtype: np.dtype, value: float) -> bool:
    if dtype.kind not in "iu":
        return dtype.kind == "f" or value in (0, 1)
    return value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _strided_sums(block: np.ndarray, factor: Sequence[int], total: Any) -> np.ndarray:
    for axis, f in enumerate(factor, start=block.ndim - len(factor)):
        if f == 1:
            block = block.astype(total, copy=False)
            continue
        # Adding strided views is several times faster than a reduction over a short axis.
        parts = [block[(slice(None),) * axis + (slice(offset, None, f),)] for offset in range(f)]
        block = np.add(parts[0], parts[1], dtype=total)
        for part in parts[2:]:
            block += part
    return block


def _cell_sums(block: np.ndarray, factor: Sequence[int]) -> np.ndarray:
    if block.dtype.kind not in "iub" or block.dtype.itemsize > 2 or math.prod(factor) >= 2**15:
        return _strided_sums(block, factor, np.result_type(block.dtype, np.float32))
    if block.dtype.itemsize == 1 or len(factor) != 3 or block.size < SLAB_VOXELS // 8:
        return _strided_sums(block, factor, np.int32)
    # Widening each voxel takes longer than adding it. So planes are added in 16 bits, and only the rows of cells
    # that hold a value which could overflow are done again.
    block, (depth, height, _), limits = np.require(block, requirements="A"), factor, np.iinfo(block.dtype)
    sums = _strided_sums(_strided_sums(block, (depth, 1, 1), block.dtype), factor[1:], np.int32)
    planes, least, most = block.reshape(-1, *block.shape[-2:]), limits.min // depth + 1, limits.max // depth
    large = planes.max(0).max(1) > most if planes.max() > most else np.zeros(block.shape[-2], bool)
    if limits.min and planes.min() < least:
        large |= planes.min(0).min(1) < least
    if len(again := np.flatnonzero(large) // height):
        first, last = again[0], again[-1] + 1
        sums[..., first:last, :] = _strided_sums(block[..., first * height : last * height, :], factor, np.int32)
    return sums


def average_pool(
    array: Sliceable,
    factor: Sequence[int],
    fill: float,
    *,
    start: Sequence[int] | None = None,
    shape: Sequence[int] | None = None,
) -> np.ndarray:
    """The float32 means of ``shape`` cells of ``factor`` voxels, the first of which begins at ``start``.

    By default the cells cover the whole array. Voxels outside it count as ``fill``.
    """
    sides, step = np.array(array.shape[-len(factor) :]), np.array(factor)
    origin = np.zeros_like(sides) if start is None else np.array(start)
    cells = -(-sides // step) if shape is None else np.array(shape)
    if isinstance(array, np.ndarray) and not _in_storage_order(array.strides[-len(factor) :]):
        return _pooled_as_stored(array, step, fill, origin, cells)
    pooled = np.full((*array.shape[: -len(factor)], *cells), fill, np.float32)
    first, last = np.clip(-origin // step, 0, cells), np.clip(-((origin - sides) // step), 0, cells)
    if (last <= first).any():
        return pooled
    thickness = max(1, SLAB_VOXELS // int(np.prod((last - first)[1:]) * step.prod()))

    (top, *corner), (_, *across) = (origin + first * step).tolist(), ((last - first) * step).tolist()
    leading, depth, voxels = (slice(None),) * (pooled.ndim - len(factor)), factor[0], np.float32(math.prod(factor))
    target = pooled[leading + tuple(map(slice, first, last))]
    count = int(last[0] - first[0])

    def pool_slab(row: int) -> None:
        thick = min(thickness, count - row)
        block = crop(array, [top + row * depth, *corner], [thick * depth, *across], fill)
        own = target[(*leading, slice(row, row + thick))]
        np.divide(_cell_sums(block, factor), voxels, out=own, dtype=np.float32)
        if count > thickness and isinstance(array, np.ndarray):  # a large one, so not a window that is read again
            unload(array[(*leading, slice(max(top + row * depth, 0), top + (row + thick) * depth))])

    for_each_slab(pool_slab, range(0, count, thickness), shared=isinstance(array, np.ndarray))
    return pooled


def _in_storage_order(strides: Sequence[int]) -> bool:
    return all(outer >= inner for outer, inner in pairwise([*strides, 0]))


def _pooled_as_stored(
    view: np.ndarray, step: np.ndarray, fill: float, origin: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """For a view with turned or mirrored axes, which is up to twenty times slower to read in its own order."""
    leading = view.ndim - len(step)
    sides, strides = np.array(view.shape[leading:]), np.array(view.strides[leading:])
    mirrored = tuple(leading + axis for axis, stride in enumerate(strides) if stride < 0)
    order = np.argsort(-np.abs(strides), kind="stable")
    start, axes = np.where(strides < 0, sides - origin - cells * step, origin), [*range(leading), *(leading + order)]
    stored = np.flip(view, mirrored).transpose(axes)
    pooled = average_pool(stored, step[order].tolist(), fill, start=start[order].tolist(), shape=cells[order].tolist())
    return np.ascontiguousarray(np.flip(pooled.transpose(np.argsort(axes)), mirrored))


def max_pool(array: np.ndarray, factor: Sequence[int]) -> np.ndarray:
    """The maximum of each cell, so that no part is lost however thin it is."""
    for step in factor:
        pooled = array[::step].copy(order="K")
        for offset in range(1, step):
            layers = array[offset::step]
            np.maximum(pooled[: len(layers)], layers, out=pooled[: len(layers)])
        array = np.moveaxis(pooled, 0, -1)
    return array


def repeat_cells(cells: np.ndarray, factor: Sequence[int]) -> np.ndarray:
    """Each cell's value on all its voxels."""
    for axis, times in reversed(list(enumerate(factor))):
        cells = cells.repeat(times, axis)
    return cells


def pyramid(
    array: Sliceable, start: Sequence[int], window: Sequence[int], *, factor: Sequence[int], levels: int, fill: float
) -> np.ndarray:
    """Concentric windows, stacked as channels. Level ``n`` spans ``window * factor**n`` voxels.

    ``start`` is the corner of the finest one. An array with channels gives them in order for each level.
    """
    stack = [crop(array, start, window, fill).astype(np.float32)]
    for level in range(1, levels):
        cell = [f**level for f in factor]
        corner = [a - (w * c - w) // 2 for a, w, c in zip(start, window, cell, strict=True)]
        stack.append(average_pool(array, cell, fill, start=corner, shape=window))
    return np.stack(stack).reshape(-1, *window)
