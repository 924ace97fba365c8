"""Replace the padding outside a scanner's field of view by air."""

import numpy as np

from baggage_seg.io.mapped import unload
from baggage_seg.threads import for_each_slab

MAX_STREAK_DEPTH = 1000.0  # below air; lower values beside padding are its interpolated edge


def replace_padding(array: np.ndarray, padding: float, air: float) -> np.ndarray:
    """Return a copy in which pooling and resampling cannot mix ``padding`` into the voxels beside it."""
    result = np.empty_like(array)
    threshold = array.dtype.type(air - min((air - padding) / 2, MAX_STREAK_DEPTH))

    def replace_in_slice(index: int) -> None:
        result[index] = array[index]
        np.copyto(result[index], array.dtype.type(air), where=result[index] < threshold)
        unload(array[index])

    for_each_slab(replace_in_slice, range(len(array)))
    return result
