"""A volume in a few numbers."""

from typing import Any

import numpy as np

from baggage_seg.io.volume import Volume


def describe(volume: Volume) -> dict[str, Any]:
    """Geometry, in (x, y, z) order and LPS millimetres, and the range of values, as plain JSON types."""
    grid, array = volume.grid, volume.array
    return {
        "size": list(grid.size),
        "spacing": list(grid.spacing),
        "origin": list(grid.origin),
        "direction": list(grid.direction),
        "min": array.min().item(),
        "max": array.max().item(),
        "mean": float(array.mean(dtype=np.float64)),
        "dtype": array.dtype.name,
    }
