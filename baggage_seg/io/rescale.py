"""Stored values to real ones, in the smallest type that holds them."""

import numpy as np
from numpy.typing import ArrayLike

INTEGERS = [np.dtype(code) for code in ("u1", "i1", "u2", "i2", "u4", "i4", "i8")]


def rescaled(array: np.ndarray, slope: ArrayLike, intercept: ArrayLike) -> np.ndarray:
    """``array * slope + intercept``, with one pair for the scan or one for each slice. May overwrite it."""
    slopes, intercepts = (np.broadcast_to(np.asarray(value, float), len(array)) for value in (slope, intercept))
    if (slopes == 1).all() and not intercepts.any():
        return array
    dtype: np.dtype = np.dtype(np.float32)
    if array.dtype.kind in "iu" and not (slopes % 1).any() and not (intercepts % 1).any():
        ends = np.stack([array.min(axis=(1, 2)), array.max(axis=(1, 2))]) * slopes + intercepts
        fitting = (t for t in INTEGERS if np.iinfo(t).min <= ends.min() and ends.max() <= np.iinfo(t).max)
        dtype = next(fitting, dtype)
    is_reusable = dtype.itemsize == array.itemsize and array.flags.writeable
    result = array.view(dtype) if is_reusable else np.empty(array.shape, dtype)
    for z, plane in enumerate(array):
        result[z] = plane * slopes[z] + intercepts[z]
    return result
