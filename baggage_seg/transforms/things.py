"""Part the dense cells of a pooled scan into things, also where they touch.

Neighbours mostly differ in density, or leave a gap that only partly fills the cells between them.
"""

from dataclasses import dataclass
from functools import cached_property

import cc3d
import numpy as np

FULL = 0.8  # of the densest cell around it
LEAST_SEED, REACH, LEAST_CELLS = 12, 8, 60  # cells
AROUND = np.indices((3, 3, 3)).reshape(3, -1).T - 1
FACES = AROUND[np.abs(AROUND).sum(1) == 1]


@dataclass(frozen=True, eq=False)
class Things:
    """The ``(n, 3)`` cells that belong to a thing, and the number of each one's, counted from 0."""

    cells: np.ndarray
    numbers: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.numbers)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each thing's mean of one value for each of ``cells``."""
        return np.bincount(self.numbers, values) / self.sizes

    def cells_of(self, number: int) -> np.ndarray:
        return self.cells[self.numbers == number]

    def largest(self, most: int, among: np.ndarray | bool = True) -> np.ndarray:
        """The numbers of those that have a shape to judge, largest first."""
        shaped = np.flatnonzero((self.sizes >= LEAST_CELLS) & among)
        return shaped[np.argsort(-self.sizes[shaped], kind="stable")[:most]]


def find_things(height: np.ndarray, dense: float) -> Things:
    """Connected full cells are a thing's seed. The other cells above ``dense`` join the neighbour most like them.

    A gun of several materials becomes several things. Specks too small for a seed belong to none.
    """
    padded = np.pad(height, 1)
    values, steps = padded.ravel(), np.array(padded.strides) // padded.itemsize
    at = np.flatnonzero(values > max(dense, 0))
    own, peak = values[at], values[at]
    for offset in AROUND @ steps:
        np.maximum(peak, values[at + offset], out=peak)
    seeds = np.zeros(padded.shape, bool)
    seeds.ravel()[at[own > FULL * peak]] = True
    owners = cc3d.connected_components(seeds, connectivity=6).ravel()
    owners[at] *= np.bincount(owners[at])[owners[at]] >= LEAST_SEED
    loose = at
    for _ in range(REACH):
        loose = loose[owners[loose] == 0]
        around = loose[:, None] + FACES @ steps
        unlikeness = np.where(owners[around] > 0, np.abs(values[around] - values[loose, None]), np.inf)
        owners[loose] = owners[around[np.arange(len(loose)), unlikeness.argmin(1)]]
    at = at[owners[at] > 0]
    return Things(np.column_stack(np.unravel_index(at, padded.shape)) - 1, np.unique_inverse(owners[at])[1])
