"""What the scanner adds to a packed bag: the air level, noise, and streaks from metal."""

import functools

import numpy as np
from scipy import sparse

from baggage_seg.simulate.packing import CELL, Packing
from baggage_seg.transforms.streaks import interpolator, metal_streaks

AIR = 1030
BRIGHTEST = 30600


def scan(rng: np.random.Generator, packing: Packing) -> np.ndarray:
    """The uint16 image, made slice by slice in the memory of ``packing.density``."""
    image = packing.density
    _, height, width = image.shape
    noise = _noise_bank(rng, height, width)
    streaks = metal_streaks(rng, packing.metal, CELL) * rng.uniform(0.15, 1.3)
    rows, columns = _enlarger(height, streaks.shape[1]), _enlarger(width, streaks.shape[2])

    @functools.lru_cache(maxsize=2)
    def enlarged(index: int) -> np.ndarray:
        return (rows @ (columns @ streaks[index].T).T).astype(np.int16)

    for z, plane in enumerate(image):
        packing.case.add_to(plane, z, packing.owner[z] != 0)
        below, step = divmod(max(z - CELL // 2, 0), CELL)
        near, far = (min(index, len(streaks) - 1) for index in (below, below + 1))
        if streaks[near].any() or streaks[far].any():
            plane += (enlarged(near) * (CELL - step) + enlarged(far) * step) // CELL
        np.minimum(plane, np.int16(BRIGHTEST - AIR), out=plane)
        offset = rng.integers(len(noise) - plane.size)
        plane += noise[offset : offset + plane.size].reshape(plane.shape)
    return image.view(np.uint16)


def _noise_bank(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """A few slices of air, with the grain of a reconstruction. Each slice starts somewhere else in them."""
    white = rng.standard_normal(4 * height * width + width + 1, np.float32)
    grain = rng.uniform(0, 0.7)
    noise = white[1:] + grain * white[:-1]
    noise = noise[width:] + grain * noise[:-width]
    return np.rint(AIR + noise * (rng.uniform(6, 15) / (1 + grain**2))).astype(np.int16)


def _enlarger(voxels: int, cells: int) -> sparse.csr_array:
    return interpolator(np.clip((np.arange(voxels)[:, None] + 0.5) / CELL - 0.5, 0, cells - 1.001), cells)
