"""An endless stream of training batches, each cut while the step before it runs."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.transforms import Randomizable
from pydantic import NonNegativeInt, PositiveInt
from torch.utils.data import IterableDataset, get_worker_info

from baggage_seg import ranks
from baggage_seg.data.documents import Document
from baggage_seg.data.library import ObjectLibrary, cut_case, portray_case
from baggage_seg.data.plan import Plan
from baggage_seg.data.queues import Policy, TrainingQueue
from baggage_seg.data.store import StoredCase, load_case
from baggage_seg.errors import InputError
from baggage_seg.threads import limit_this_thread, loader
from baggage_seg.transforms.donors import Donors

Batch = dict[str, Any]
Scan = dict[str, Any] | StoredCase  # an item of ``load_case``, or a case that is opened when it is sampled
REPORTED_AS = {"donors": "inserted", "gallery": "portrayed"}  # a library's key in an item, and in a sample


class _Settings(Document):
    batch_size: PositiveInt
    queue: Policy
    queue_scans: PositiveInt
    queue_bytes: PositiveInt
    library_bytes: PositiveInt
    workers: NonNegativeInt


class _Draw(NamedTuple):
    """All that a batch depends on besides the seed and its turn."""

    scans: list[tuple[int, Scan]]
    objects: dict[str, tuple[Donors, np.ndarray]]


def _needs_pooled_level(transform: Any) -> bool:
    return getattr(transform, "needs_pooled_level", True)


def _open_case(case: StoredCase, plan: Plan) -> dict[str, Any]:
    """The entries of ``load_case`` that need no voxels in memory."""
    record = case.record()
    return {
        "image": case.array("image"),
        "label": case.array("label"),
        "scaling": plan.intensity.scaling(record.levels),
        "label_box": record.label_box and tuple(slice(*side) for side in record.label_box),
    }


@dataclass
class _Stream(IterableDataset):
    """The batches of one process from ``turn`` on.

    Queues that hold pooled levels are sharded: each worker has its part of the scans and of the bounds. A queue that
    holds no voxels is replicated: all workers make the same draws from all scans, and sample the batches round-robin.
    """

    cases: list[StoredCase]
    transform: Any
    plan: Plan
    settings: _Settings
    seed: int
    libraries: dict[str, ObjectLibrary]
    turn: int
    resumed: dict[str, Any] | None
    queue: TrainingQueue[Scan] | None = None
    ahead: _Draw | None = None

    def state(self) -> dict[str, Any] | None:
        """The queue, and the draw of the batch that is being cut. There is none where workers have the queues."""
        if self.queue is None or self.ahead is None:
            return None
        weights = {key: torch.from_numpy(donors.weights) for key, (donors, _) in self.ahead.objects.items()}
        return {"queue": self.queue.state(), "scans": [index for index, _ in self.ahead.scans], "weights": weights}

    def __iter__(self) -> Iterator[Batch | InputError]:
        worker = get_worker_info()
        try:
            yield from self.batches(worker.id, worker.num_workers) if worker else self.batches(0, 1)
        except InputError as problem:  # a DataLoader would turn it into a traceback
            yield problem.detached()

    def batches(self, share: int, shares: int) -> Iterator[Batch]:
        resumed = self.resumed
        replicated = not _needs_pooled_level(self.transform)
        self.queue = queue = self._create_queue(0, 1) if replicated else self._create_queue(share, shares)
        with closing(queue), ThreadPoolExecutor(1, "sampler", limit_this_thread) as sampler:
            before = None
            for turn in count(self.turn):
                # Drawn here and not by the sampler, so that a batch cannot depend on when a report arrives.
                if resumed and not before:
                    objects = {key: self.libraries[key].offer(own.numpy()) for key, own in resumed["weights"].items()}
                    self.ahead = _Draw([(index, queue[index]) for index in resumed["scans"]], objects)
                else:
                    objects = {key: library.donors(turn) for key, library in self.libraries.items()}
                    self.ahead = _Draw(queue.draw(self.settings.batch_size), objects)
                if replicated and (turn - self.turn) % shares != share:
                    continue
                coming = sampler.submit(self._cut, self.ahead, turn if replicated else turn * shares + share)
                if before:
                    yield before.result()
                before = coming

    def _create_queue(self, shard_index: int, shard_count: int) -> TrainingQueue[Scan]:
        cases, settings, resumed = self.cases[shard_index::shard_count], self.settings, self.resumed
        pooled = _needs_pooled_level(self.transform)
        return TrainingQueue(
            len(cases),
            lambda index: load_case(cases[index], self.plan) if pooled else cases[index],
            [case.loaded_bytes if pooled else 0 for case in cases],
            policy=settings.queue,
            max_scans=max(settings.queue_scans // shard_count, 1),
            max_bytes=settings.queue_bytes // shard_count,
            seed=self.seed + shard_index + (0 if resumed else self.turn),
            state=resumed and resumed["queue"],
        )

    def _cut(self, draw: _Draw, step: int) -> Batch:
        drawn, objects = draw
        if isinstance(self.transform, Randomizable):
            self.transform.set_random_state(int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0]))
        offered = {key: donors for key, (donors, _) in objects.items()}
        items = (_open_case(scan, self.plan) if isinstance(scan, StoredCase) else scan for _, scan in drawn)
        samples = [self.transform(item | offered) for item in items]
        batch: Batch = {key: torch.stack([sample[key] for sample in samples]) for key in samples[0]}
        for key, (_, numbers) in objects.items():
            if (name := REPORTED_AS[key]) in batch:
                batch[name] = torch.from_numpy(np.r_[numbers, -1])[batch[name]]
        return batch | {"scans": [index for index, _ in drawn]}


class QueuedBatches(IterableDataset):
    """Draws scans from a ``TrainingQueue`` and a sample from each. Without ``workers``, the seed fixes the batches.
    Each rank draws its own.

    ``workers`` are processes, for a device that is faster than one core can feed. ``waited`` is the seconds that
    training spent waiting for batches.

    For a ``transform`` whose ``needs_pooled_level`` is false, ``max_bytes`` does not limit the queue, and the batches
    are the same for any number of ``workers``.
    """

    def __init__(
        self,
        data: Sequence[StoredCase],
        transform: Any,
        *,
        plan: Plan,
        batch_size: int,
        policy: Policy = "fifo",
        max_scans: int = 512,
        max_bytes: int = 2**30,
        library_bytes: int = 2**30,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        given = {"batch_size": batch_size, "queue": policy, "queue_scans": max_scans, "queue_bytes": max_bytes}
        given |= {"library_bytes": library_bytes, "workers": workers}
        self._settings = _Settings.checked(given, "the bundle's settings")
        self.data, self.transform, self.plan, self.seed = data, transform, plan, seed
        self.batch_size = self._settings.batch_size
        self.libraries: dict[str, ObjectLibrary] = {}
        self.waited, self._turn, self._resumed = 0.0, 0, dict[str, Any]()

    def state_dict(self) -> dict[str, Any]:
        return {"stream": self._stream.state()} | {key: library.state() for key, library in self.libraries.items()}

    def resume(self, step: int, state: dict[str, Any] | None) -> None:
        """Carry on after that many batches: with a ``state_dict`` exactly, and without one with new samples."""
        self._turn, self._resumed = step, state or {}

    def __iter__(self) -> Iterator[Batch]:
        cases, given, plan, seed = list(self.data), self._settings, self.plan, ranks.own_seed(self.seed)

        def fill(key: str, take: Any, room: int) -> None:
            self.libraries[key] = ObjectLibrary(
                cases, plan, take, max_bytes=room, seed=seed, state=self._resumed.get(key)
            )

        if getattr(self.transform, "insertions", 0) and plan.intensity.solid:
            fill("donors", cut_case, given.library_bytes)
        if getattr(self.transform, "portraits", 0):
            fill("gallery", portray_case, given.library_bytes // 2 + 1)
        workers = 0 if given.queue == "hardness" else given.workers
        if _needs_pooled_level(self.transform):
            workers = min(workers, len(cases), given.queue_bytes // (2 * max(case.loaded_bytes for case in cases)))
        resumed = None if workers else self._resumed.get("stream")
        self._stream = _Stream(cases, self.transform, plan, given, seed, self.libraries, self._turn, resumed)
        source = loader(self._stream, workers) if workers else self._stream
        began = time.perf_counter()
        for batch in source:
            if isinstance(batch, InputError):
                raise batch
            self.waited += time.perf_counter() - began
            yield batch
            began = time.perf_counter()

    def report(self, scans: Sequence[int], losses: Sequence[float]) -> None:
        """Tell the hardness queue how a batch went."""
        assert self._stream.queue is not None
        for scan, loss in zip(scans, losses, strict=True):
            self._stream.queue.report(scan, loss)
