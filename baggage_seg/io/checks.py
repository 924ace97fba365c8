"""What every scan must satisfy, whatever its source."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from baggage_seg.errors import InputError

MAX_VOXELS = 2**32
COPY_AGAIN = "Copy or export it again"


def damaged(source: object, detail: str) -> InputError:
    return InputError(source, f"is damaged ({detail})", COPY_AGAIN)


def truncated(source: object, detail: str) -> InputError:
    return InputError(source, f"is truncated ({detail})", COPY_AGAIN)


def multichannel(source: object, channels: int) -> InputError:
    cause = f"is a colour or vector image with {channels} values a voxel"
    return InputError(source, cause, "Give a 3D scan with one value a voxel")


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Turn whatever a parser raises on bad bytes into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(source, "does not fit in memory", "Free some memory or crop the scan") from error
    except KeyError as error:
        raise damaged(source, f"its header lacks or misuses {error}") from error
    except Exception as error:  # The libraries share no narrower class, and several raise plain RuntimeError.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(source, f"cannot be read ({error.strerror})", "Check the path and its rights") from error
        raise damaged(source, str(error)[:160] or type(error).__name__) from error


def checked_size(source: object, size: Sequence[int]) -> tuple[int, ...]:
    """The (x, y, z) size of a 3D image of a size we take. Call it before allocating."""
    size = tuple(int(length) for length in size)
    words = " x ".join(map(str, size))
    if not size or min(size) < 1:
        raise InputError(source, f"holds no voxels (size {words or 'none'})", "Give a 3D scan")
    if max(size) == 1:
        raise InputError(source, f"is a {len(size)}D image of a single voxel", "Give a 3D scan")
    while size[-1] == 1:
        size = size[:-1]
    if len(size) > 3:
        raise InputError(source, f"is a {len(size)}D image ({words})", "Save one 3D volume of it")
    if len(size) < 3 or min(size) == 1:
        dimensions = sum(length > 1 for length in size)
        raise InputError(source, f"is a {dimensions}D image ({words})", "Give a 3D scan")
    if math.prod(size) > MAX_VOXELS:
        cause = f"claims {words} voxels, more than the limit of {MAX_VOXELS:,}"
        raise InputError(source, cause, "Check its header, or crop the scan")
    return size


def checked_array_size(source: object, shape: Sequence[int]) -> tuple[int, ...]:
    """The same for a (z, y, x) array, which may have further axes of length 1 before or after those."""
    shape = tuple(shape)
    while len(shape) > 3 and shape[-1] == 1:
        shape = shape[:-1]
    return checked_size(source, shape[::-1])


def check_real(source: object, dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise InputError(source, f"holds {dtype} values, not real numbers", "Give a scan of integers or floats")


def checked_values(source: object, array: np.ndarray) -> np.ndarray:
    """The array as finite real numbers, contiguous and in native byte order; the same array where it already is."""
    check_real(source, array.dtype)
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    # NaN and infinity both show in the extremes, which need no temporary array.
    if array.dtype.kind == "f" and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        count = sum(plane.size - np.count_nonzero(np.isfinite(plane)) for plane in array)
        raise InputError(source, f"holds NaN or infinite values in {count:,} of its voxels", "Replace them with air")
    return np.ascontiguousarray(array, array.dtype.name)
