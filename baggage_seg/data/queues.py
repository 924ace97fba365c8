"""The HiLo paper's training queues: a few scans in memory, one exchanged before each batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, get_args

import numpy as np

from baggage_seg.errors import InputError

Policy = Literal["fifo", "occurrence", "hardness"]


@dataclass
class _Resident[T]:
    scan: T
    occurrences: int
    loss: float = math.inf  # until one is reported


class TrainingQueue[T]:
    """Draws batches, with replacement, from the scans in memory while a thread loads the next one.

    ============== ============================== ====================
    policy         chance of drawing scan i       evicted first
    ============== ============================== ====================
    ``fifo``       equal                          the oldest
    ``occurrence`` exp(-o_i) / sum_j exp(-o_j)    the most often drawn
    ``hardness``   exp(h_i) / sum_j exp(h_j)      the lowest loss
    ============== ============================== ====================

    The paper does not say where a newcomer starts. Its count o starts at the lowest in the queue, since
    from zero it would fill whole batches until it caught up, and counts rise after each single draw.
    Under ``hardness`` it gets a place in its first batch, and until its loss h is reported it is drawn
    like the hardest scan and evicted last. No scan is evicted before it could be drawn.

    ``sizes[i]`` is the bytes that ``load(i)`` takes. Resident scans and the one being loaded stay within
    ``max_bytes``, so the loading overlaps with training only where two scans fit. The draws depend on the
    seed and the reports alone: a late scan is waited for. It carries on from another's ``state``.
    """

    def __init__(
        self,
        count: int,
        load: Callable[[int], T],
        sizes: Sequence[int],
        *,
        policy: Policy = "fifo",
        max_scans: int = 512,
        max_bytes: int = 2**30,
        seed: int = 0,
        state: dict[str, Any] | None = None,
    ) -> None:
        if count < 1 or len(sizes) != count:
            raise ValueError(f"A queue needs at least one scan and a size for each, not {count} and {len(sizes)}")
        if policy not in get_args(Policy):
            raise InputError("queue", f"there is no policy {policy!r}", f"Choose from {', '.join(get_args(Policy))}")
        if max_scans < 1:
            raise InputError("queue", f"max_scans is {max_scans}", "Allow at least one scan")
        self._sizes = [int(size) for size in sizes]
        if (largest := max(self._sizes)) > max_bytes:
            raise InputError(
                f"training scan {self._sizes.index(largest)}",
                f"takes {largest:,} bytes, more than the queue's bound of {max_bytes:,}",
                f"Raise the bound (queue_bytes) to at least {largest}",
            )
        self._load, self._policy, self._max_scans, self._max_bytes = load, policy, max_scans, max_bytes
        order, self._rng = np.random.default_rng(seed).spawn(2)
        self._turns, self._taken = _shuffled_passes(count, order), 0
        self._residents: dict[int, _Resident[T]] = {}  # oldest first
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="training-queue")
        self._next: int | None = state["next"] if state else self._take_turn()
        self._loading: Future[T] | None = None
        if state:
            self._rng.bit_generator.state, self._taken = state["generator"], state["taken"]
            self._turns = islice(self._turns, self._taken, None)
            self._residents = {index: _Resident(load(index), *record) for index, *record in state["residents"]}
        if self._next is not None and (not state or state["loading"]):
            self._loading = self._loader.submit(load, self._next)

    def state(self) -> dict[str, Any]:
        return {
            "generator": self._rng.bit_generator.state,
            "taken": self._taken,
            "residents": [[index, entry.occurrences, entry.loss] for index, entry in self._residents.items()],
            "next": self._next,
            "loading": self._loading is not None,
        }

    def __getitem__(self, index: int) -> T:
        return self._residents[index].scan

    @property
    def resident(self) -> list[int]:
        """The indices of the scans in memory, oldest first."""
        return list(self._residents)

    @property
    def scans(self) -> list[T]:
        """The scans in memory, oldest first."""
        return [resident.scan for resident in self._residents.values()]

    @property
    def resident_bytes(self) -> int:
        return sum(self._sizes[index] for index in self.resident)

    def draw(self, batch_size: int) -> list[tuple[int, T]]:
        """Admit one scan, evict what no longer fits, and return ``batch_size`` (index, scan) pairs."""
        newcomer = None if self._next is None else self._admit(self._next)
        if not self._residents:
            raise RuntimeError("The training queue is closed")
        indices, residents = self.resident, list(self._residents.values())
        batch = []
        for place in range(batch_size):
            if place == 0 and newcomer is not None and self._policy == "hardness":
                chosen = indices.index(newcomer)
            else:
                chosen = int(self._rng.choice(len(indices), p=self._chances(residents)))
            residents[chosen].occurrences += 1
            batch.append((indices[chosen], residents[chosen].scan))
        return batch

    def report(self, index: int, loss: float) -> None:
        """Record a scan's latest loss. One that is not finite, or comes after the eviction, is ignored."""
        if (resident := self._residents.get(index)) is not None and math.isfinite(loss):
            resident.loss = float(loss)

    def close(self) -> None:
        """Stop the loader and free the scans."""
        self._loader.shutdown(cancel_futures=True)
        self._next = self._loading = None
        self._residents.clear()

    def _admit(self, index: int) -> int:
        # A failed load stays in place, so every later draw fails too and no scan is skipped.
        scan = (self._loading or self._start_loading(index, spare=None)).result()
        lowest = min((resident.occurrences for resident in self._residents.values()), default=0)
        self._residents[index] = _Resident(scan, lowest)
        self._next = self._loading = None
        if len(self._residents) > self._max_scans:
            self._evict(spare=index)
        if len(self._residents) < len(self._sizes):
            self._next = self._take_turn()
            if self._sizes[index] + self._sizes[self._next] <= self._max_bytes:
                self._start_loading(self._next, spare=index)
        return index

    def _take_turn(self) -> int:
        while True:
            turn, self._taken = next(self._turns), self._taken + 1
            if turn not in self._residents:
                return turn

    def _start_loading(self, index: int, *, spare: int | None) -> Future[T]:
        while self.resident_bytes + self._sizes[index] > self._max_bytes:
            self._evict(spare=spare)
        self._loading = self._loader.submit(self._load, index)
        return self._loading

    def _evict(self, *, spare: int | None) -> None:
        def worth(index: int) -> float:
            resident = self._residents[index]
            return {"fifo": 0.0, "occurrence": -resident.occurrences, "hardness": resident.loss}[self._policy]

        del self._residents[min((index for index in self._residents if index != spare), key=worth)]  # ties: oldest

    def _chances(self, residents: list[_Resident[T]]) -> np.ndarray | None:
        if self._policy == "fifo":
            return None
        if self._policy == "occurrence":
            scores = -np.array([resident.occurrences for resident in residents], float)
        else:
            scores = np.array([resident.loss for resident in residents])
            known = np.isfinite(scores)
            scores[~known] = scores[known].max() if known.any() else 0.0
        weights = np.exp(scores - scores.max())
        return weights / weights.sum()


def _shuffled_passes(count: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()
