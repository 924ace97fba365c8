"""An endless stream of batches of shapes."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch.utils.data import IterableDataset

from baggage_seg import ranks
from baggage_seg.data.documents import Document
from baggage_seg.data.shape_plan import ShapePlan
from baggage_seg.transforms.shape_poses import as_input, posed


class _Settings(Document):
    batch_size: int = Field(ge=2)
    balance: float = Field(ge=0, le=1)


class ShapeBatches(IterableDataset):
    """Shuffled passes over the shapes, each in a new pose. The seed fixes the batches.

    A shape's share of a pass is its class's size to the power of ``-balance``. ``waited`` is the seconds spent here.
    """

    def __init__(self, data: Any, *, plan: ShapePlan, batch_size: int, balance: float = 0.0, seed: int = 0) -> None:
        given = _Settings.checked({"batch_size": batch_size, "balance": balance}, "the bundle's settings")
        self.data, self.plan, self.seed = data, plan, seed
        self.batch_size, self.balance, self.waited = given.batch_size, given.balance, 0.0
        self._rng, self._order = np.random.default_rng(ranks.own_seed(seed)), np.zeros(0, int)

    def state_dict(self) -> dict[str, Any]:
        return {"generator": self._rng.bit_generator.state, "order": self._order.tolist()}

    def resume(self, step: int, state: dict[str, Any] | None) -> None:
        """As ``QueuedBatches.resume``."""
        self._rng = np.random.default_rng((ranks.own_seed(self.seed), step))
        if state:
            self._rng.bit_generator.state, self._order = state["generator"], np.array(state["order"], int)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        shapes, rng = self.data[:], self._rng
        numbers = np.array([self.plan.classes.index(label) for label in shapes.labels])
        shares = np.bincount(numbers)[numbers] ** -self.balance
        while True:
            began = time.perf_counter()
            while len(self._order) < self.batch_size:
                times = (shares / shares.mean() + rng.random(len(shares))).astype(int)
                self._order = np.r_[self._order, rng.permutation(np.repeat(np.arange(len(shares)), times))]
            chosen, self._order = self._order[: self.batch_size], self._order[self.batch_size :]
            grids = posed(as_input(shapes.grids[chosen]), self.plan.pose_range.draw(rng, len(chosen)))
            self.waited += time.perf_counter() - began
            yield {"image": grids, "label": torch.from_numpy(numbers[chosen])}
