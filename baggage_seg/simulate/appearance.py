"""How metal shows in a scan, apart from its shape.

Threats and clutter draw their looks with the same odds, so that only shape tells them apart.
"""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

Scheme = Literal["as designed", "one metal", "light part", "light end"]
SCHEMES: dict[Scheme, float] = {"as designed": 0.36, "one metal": 0.32, "light part": 0.12, "light end": 0.2}
STRONG = 0.7  # from this degree of fusing, hollows count as metal
TEXTURE_SIDE = 64


@dataclass(frozen=True)
class Look:
    """``fusing`` runs from 0, crisp, to 1, a solid body. ``roughness`` is in mm, ``mottling`` a share of density."""

    fusing: float = 0.0
    roughness: float = 0.0
    mottling: float = 0.0
    bloom: float = 0.0  # mm by which each metal part grows
    scheme: Scheme = "as designed"
    metal: str = "steel"
    light: str = "polymer"
    strong_blooming: bool = False  # see ``apply_blooming``

    @property
    def reach(self) -> int:
        """Gaps of about this many millimetres close."""
        return 1 + (self.fusing >= STRONG) + (self.bloom > 0.55)


def draw_look(rng: np.random.Generator) -> Look:
    fusing = (0.0, rng.uniform(0, STRONG), min(rng.uniform(0.8, 1.4), 1))[rng.choice(3, p=(0.22, 0.26, 0.52))]
    return Look(
        fusing,
        roughness=max(rng.uniform(-0.2, 1), 0),
        mottling=max(rng.uniform(-0.02, 0.15), 0),
        bloom=fusing * rng.uniform(0, 0.7),
        scheme=list(SCHEMES)[rng.choice(len(SCHEMES), p=list(SCHEMES.values()))],
        metal=str(rng.choice(["steel", "brass", "alloy"], p=(0.85, 0.08, 0.07))),
        light=str(rng.choice(["polymer", "wood", "aluminium"], p=(0.5, 0.2, 0.3))),
        strong_blooming=rng.random() < 0.35,
    )


def fuse(
    rng: np.random.Generator, look: Look, density: np.ndarray, body: np.ndarray, metal: np.ndarray, *, level: float
) -> np.ndarray:
    """Close the gaps in the mask ``metal`` with the density ``level``, round it and roughen it, in place.

    Returns the flat indices in and near the metal.
    """
    width = 2 * look.reach + 1
    sums = _box_sums(metal, look.reach)
    near = np.flatnonzero(sums != 0)
    if not near.size:
        return near
    crowding, was_metal = sums[near] / np.float32(width**3), metal.ravel()[near]
    # Across a flat face, crowding rises from 0 to 1 within the box's width: that makes it a depth.
    depth = (crowding - np.float32(0.55 - 0.13 * look.fusing)) * width
    lumps = np.clip(texture(rng, near, metal.shape), -2, 2) * np.float32(0.7 * look.roughness)
    share = np.clip(0.5 + depth + lumps, 0, 1) * (crowding > 0.12)
    values, inside = density.ravel()[near], body.ravel()[near]
    if look.fusing >= STRONG and crowding[was_metal].mean() > 0.62:  # wire and sheet would be rounded away
        kept = np.where(was_metal, np.maximum(share, np.clip(8 * crowding - 2, 0, 1) * (lumps > -0.5)), 1)
        values, inside = values * kept, inside * kept
    gained = share * (~was_metal | (inside < 0.99)) * np.float32(0.5 + 0.5 * look.fusing)
    density.ravel()[near] = values + gained * np.maximum(level - values, 0)
    body.ravel()[near] = np.maximum(inside, share)
    return near


def cup(density: np.ndarray, metal: np.ndarray, near: np.ndarray, share: float) -> None:
    """Darken the depths of a fused body, which has no parts left to darken one by one."""
    crowding = _box_sums(metal, 3)[near] / np.float32(7**3)
    density.ravel()[near] *= 1 - np.float32(share) * np.clip(2.5 * crowding - 1.5, 0, 1) ** 2


def texture(rng: np.random.Generator, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Smooth noise of deviation 1 at the flat ``indices`` of an array, with a grain of a few millimetres."""
    grain = float(rng.choice([1.2, 2, 3.5]))
    tile = np.roll(_texture_tile(grain), rng.integers(TEXTURE_SIDE, size=3).tolist(), (0, 1, 2))
    rows = indices // shape[2]
    starts = ((np.arange(shape[0])[:, None] % TEXTURE_SIDE) * TEXTURE_SIDE + np.arange(shape[1]) % TEXTURE_SIDE).ravel()
    return tile.take(starts[rows] * TEXTURE_SIDE + ((indices - rows * shape[2]) & (TEXTURE_SIDE - 1)))


@functools.cache
def _texture_tile(grain: float) -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((TEXTURE_SIDE,) * 3, np.float32)
    smooth = ndimage.gaussian_filter(white, grain, mode="wrap")
    return smooth / smooth.std()


def _box_sums(mask: np.ndarray, reach: int) -> np.ndarray:
    # Along the flat array, several times faster than SciPy: the empty margin keeps rows apart.
    sums = mask.ravel().view(np.uint8)
    for step, kind in zip(mask.strides, (np.uint8, np.uint8, np.uint16), strict=True):
        single: np.ndarray = sums.astype(kind, copy=False)
        sums = single.copy()
        for shift in range(step, (reach + 1) * step, step):
            sums[shift:] += single[:-shift]
            sums[:-shift] += single[shift:]
    return sums
