"""Projections of a bag in the colours of a checkpoint's X-ray: organic orange, inorganic green, metal blue.

Those machines tell materials apart by two energies. We have one, and go by density.
"""

import math

import numpy as np

from baggage_seg.transforms.scaling import Scaling

INORGANIC, METAL = 0.12, 0.3  # densities from which each begins; water has 0.07 and aluminium 0.18
ABSORPTION = np.array([(0.008, 0.13, 0.5), (0.3, 0.04, 0.26), (0.14, 0.06, 0.008)], np.float32)  # of red, green, blue
FAINT = 0.006  # noise and streaks must not add up to a haze
CONTRAST = 0.65  # below 1, it lifts thin things and spares thick ones


def cell_for(shape: tuple[int, ...], most: float) -> int:
    """The least side of cubic cells of which at most about ``most`` fill the shape."""
    return max(math.ceil((math.prod(shape) / most) ** (1 / 3)), 1)


def projections(pooled: np.ndarray, densities: Scaling, steps: np.ndarray) -> list[np.ndarray]:
    """An RGB picture, from 0 to 1, along each axis of a scan whose cells measure ``steps`` millimetres."""
    depth, height, width = pooled.shape
    paths = [np.zeros((3, *sides), np.float32) for sides in ((height, width), (depth, width), (depth, height))]
    for number, plane in enumerate(map(densities, pooled)):
        light, dense, metal = (plane * (plane > limit) for limit in (FAINT, INORGANIC, METAL))
        materials = np.stack([light - dense, dense - metal, metal])
        paths[0] += materials
        paths[1][:, number], paths[2][:, number] = materials.sum(1), materials.sum(2)
    absorbed = (np.einsum("mij,mc->ijc", path * step, ABSORPTION) for path, step in zip(paths, steps, strict=True))
    return [np.exp(-(amount**CONTRAST)) for amount in absorbed]
