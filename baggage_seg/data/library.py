"""The objects that training inserts into its crops or shows to the judge, and how hard the network finds each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from baggage_seg.data.plan import Plan
from baggage_seg.data.store import StoredCase, load_case
from baggage_seg.transforms.cutouts import Cutout, Cutter, find_sites
from baggage_seg.transforms.donors import Donors
from baggage_seg.transforms.portrait_samples import LabelledThing
from baggage_seg.transforms.portraits import Portrayer
from baggage_seg.transforms.things import find_things

SITES = 12  # of each kind in a scan
SLOTS = 4 * SITES  # a threat can give three cutouts
EXCHANGE_STEPS, FIRST_SCANS = 32, 300  # the others join one by one, so that a large dataset starts as quickly
UNSEEN, EASY, MEMORY = 0.3, 0.01, 0.7


def cut_case(case: StoredCase, plan: Plan) -> list[Cutout]:
    scan, solid = load_case(case, plan), plan.intensity.solid or 0.0
    threats, harmless = find_sites(scan["coarse"].numpy(), solid, most=SITES)
    cutter = Cutter(scan["image"], scan["label"], scan["scaling"], plan.numbers, solid, plan.cell, plan.cell)
    return [cutout for site in threats + harmless for cutout in cutter(site)]


def portray_case(case: StoredCase, plan: Plan) -> list[LabelledThing]:
    """The largest dense things."""
    scan = load_case(case, plan)
    layers = scan["coarse"].numpy()
    things = find_things(layers[0], plan.intensity.core)
    shares = things.means(layers[(slice(1, None), *things.cells.T)].sum(0) > 0.1)
    portrayer = Portrayer(layers[0], scan["image"], scan["scaling"], plan.cell, plan.cell_spacing)
    return [
        LabelledThing(portrayer(things.cells_of(number)), int(things.sizes[number]), float(shares[number]))
        for number in things.largest(SLOTS)
    ]


class ObjectLibrary[T: (Cutout, LabelledThing)]:
    """Holds what ``take`` gets from as many scans as fit in ``max_bytes``, and of one at least. The others take turns.

    An object's chance of being drawn grows with the network's recent error on it, to the power of the plan's
    ``mining``. The errors lie in shared memory, so that worker processes see them.
    """

    def __init__(
        self,
        cases: Sequence[StoredCase],
        plan: Plan,
        take: Callable[[StoredCase, Plan], list[T]],
        *,
        max_bytes: int,
        seed: int,
        state: dict[str, Any] | None = None,
    ) -> None:
        self._take: Callable[[StoredCase, Plan], list[T]] = take
        self._cases, self._plan, self._max_bytes = cases, plan, max_bytes
        self._errors = torch.full((len(cases) * SLOTS,), UNSEEN).share_memory_()
        self._held: dict[int, list[T]] = {}  # oldest first
        order = np.random.default_rng(seed).permutation(len(cases)).tolist()
        first, rest = (state["held"], state["waiting"]) if state else (order[:FIRST_SCANS], order[FIRST_SCANS:])
        threads, size = torch.get_num_threads(), 0
        with ThreadPoolExecutor(threads) as pool:
            turns = (first[n : n + threads] for n in range(0, len(first), threads))
            taken = (objects for turn in turns for objects in pool.map(lambda n: take(cases[n], plan), turn))
            for number, objects in zip(first, taken, strict=True):
                self._held[number], size = objects, size + sum(entry.nbytes for entry in objects)
                if size >= max_bytes:
                    break
        self._waiting: list[int] = first[len(self._held) :] + rest
        if state:
            self._errors.copy_(state["errors"])
        self._list()

    def state(self) -> dict[str, Any]:
        return {"held": list(self._held), "waiting": self._waiting, "errors": self._errors}

    def donors(self, step: int) -> tuple[Donors, np.ndarray]:
        """What to draw from at this step, and each object's number for ``report``."""
        if self._waiting and step % EXCHANGE_STEPS == EXCHANGE_STEPS - 1:
            while self._held and self._bytes() >= self._max_bytes:
                self._waiting.append(oldest := next(iter(self._held)))
                del self._held[oldest]
            coming = self._waiting.pop(0)
            self._held[coming] = self._take(self._cases[coming], self._plan)
            self._list()
        return self.offer(
            (self._errors.numpy()[self._numbers] + EASY) ** self._plan.augmentation.mining * self._weights
        )

    def offer(self, weights: np.ndarray) -> tuple[Donors, np.ndarray]:
        return Donors(self._objects, weights), self._numbers

    def report(self, numbers: np.ndarray, errors: np.ndarray) -> None:
        known = self._errors.numpy()
        known[numbers] = MEMORY * known[numbers] + (1 - MEMORY) * errors

    def _bytes(self) -> int:
        return sum(entry.nbytes for held in self._held.values() for entry in held)

    def _list(self) -> None:
        self._objects: list[T] = [entry for held in self._held.values() for entry in held]
        self._weights = np.array([entry.weight for entry in self._objects])
        self._numbers = np.array([n * SLOTS + slot for n, held in self._held.items() for slot in range(len(held))], int)
