"""The cut-out objects that a transform can draw from."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Donor(Protocol):
    @property
    def is_threat(self) -> bool: ...


class Donors[T: Donor]:
    """Within its kind, threat or harmless, an object is drawn in proportion to its weight."""

    def __init__(self, objects: Sequence[T], weights: np.ndarray | None = None) -> None:
        self.objects: Sequence[T] = objects
        threats = np.array([entry.is_threat for entry in objects], bool)
        self.weights = np.ones(len(objects)) if weights is None else weights
        self._totals = {kind: np.cumsum(self.weights * (threats == kind)) for kind in (False, True)}

    def draw(self, rng: np.random.RandomState, *, threat: bool) -> int | None:
        """The index of an object of that kind, if there is any."""
        totals = self._totals[threat]
        return int(np.searchsorted(totals, rng.rand() * totals[-1], "right")) if totals.any() else None
