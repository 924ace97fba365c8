"""An endless stream of training batches from stored cases and freshly simulated bags, in bounded memory."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch.utils.data import IterableDataset

from baggage_seg import ranks
from baggage_seg.data.documents import Document
from baggage_seg.data.instance_crops import InstanceCropSampler
from baggage_seg.data.plan import Plan
from baggage_seg.data.store import StoredCase
from baggage_seg.data.training_scans import TrainingScan
from baggage_seg.errors import InputError
from baggage_seg.io import Grid
from baggage_seg.pipeline.simulation import simulate_training_scan
from baggage_seg.threads import limit_this_thread, loader
from baggage_seg.transforms.resampling import Reframing

SCAN_BYTES = 25 * 2**20  # an upper estimate for the TrainingScan of a full-size bag
SAMPLES_PER_SCAN = 8  # without workers: loading a scan then takes about a tenth of the time
MAX_SCANS = 2**31


class _Settings(Document):
    batch_size: PositiveInt
    simulated_fraction: float = Field(ge=0, le=1)
    simulated_shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    queue_scans: PositiveInt
    queue_bytes: PositiveInt
    workers: NonNegativeInt


@dataclass(frozen=True)
class _ScanSource:
    """Scan ``index`` of the stream depends on nothing but the index and these fields."""

    cases: list[StoredCase]
    plan: Plan
    settings: _Settings
    seed: int

    def __call__(self, index: int) -> TrainingScan | InputError:
        fraction, rng = self.settings.simulated_fraction, np.random.default_rng([self.seed, index, 1])
        simulated_before = math.floor(index * fraction)
        try:
            if math.floor((index + 1) * fraction) > simulated_before:
                return simulate_training_scan(rng, self.plan, self.settings.simulated_shape)
            epoch, position = divmod(index - simulated_before, len(self.cases))
            order = np.random.default_rng([self.seed, epoch, 2]).permutation(len(self.cases))
            return self._load_case(self.cases[order[position]], rng)
        except InputError as error:  # a DataLoader would turn it into a traceback
            return error.detached()

    def _load_case(self, case: StoredCase, rng: np.random.Generator) -> TrainingScan:
        frame = Reframing.of(Grid(case.shape[::-1], case.layout.spacing[::-1]), self.plan.spacing)
        return TrainingScan.from_arrays(
            frame.image(case.array("image")[...]),
            frame.labels(case.array("label")[...]),
            classes=np.arange(256, dtype=np.uint8),
            types=None,
            scaling=self.plan.intensity.scaling(case.record().levels),
            plan=self.plan,
            rng=rng,
        )


class ScanStream(IterableDataset):
    """Draws batches from the newest scans of a stream, which are held on ``device``. Nothing is written to disk.

    Without ``workers``, a new scan joins every ``SAMPLES_PER_SCAN`` samples, so the seed and the step fix each batch.
    With them, scans join as fast as the worker processes make them. ``waited`` is the seconds that training waited.

    Args:
        simulated_fraction: The fraction of the scans that are simulated bags, each used for one stay in the queue.
        simulated_shape: The largest (z, y, x) size of such a bag, in mm.
        max_scans, max_bytes: Bounds on the queue.
    """

    def __init__(
        self,
        data: Sequence[StoredCase],
        transform: InstanceCropSampler,
        *,
        plan: Plan,
        batch_size: int,
        device: str | torch.device,
        simulated_fraction: float,
        simulated_shape: Sequence[int],
        max_scans: int = 512,
        max_bytes: int = 2**30,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        given = {"batch_size": batch_size, "queue_scans": max_scans, "queue_bytes": max_bytes, "workers": workers}
        self._settings = _Settings.checked(
            given | {"simulated_fraction": simulated_fraction, "simulated_shape": simulated_shape},
            "the bundle's settings",
        )
        self.data, self.transform, self.plan, self.seed = data, transform, plan, seed
        self.batch_size, self.device, self.waited = self._settings.batch_size, torch.device(device), 0.0
        self._capacity = max(min(self._settings.queue_scans, self._settings.queue_bytes // SCAN_BYTES), 1)
        self._first_step = self.scan_count = 0

    def state_dict(self) -> dict[str, Any]:
        return {"scan_count": self.scan_count}

    def resume(self, step: int, state: dict[str, Any] | None) -> None:
        """Continue after ``step`` batches. Workers continue with the scans that no batch has used."""
        self._first_step, self.scan_count = step, state["scan_count"] if state else self._count_scans(step)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        seed = ranks.own_seed(self.seed)
        source = _ScanSource(list(self.data), self.plan, self._settings, seed)
        draws = self._draw_from_workers(source) if self._settings.workers else self._draw_in_order(source)

        def make_batch(step: int) -> dict[str, torch.Tensor]:
            return self.transform(next(draws), np.random.RandomState(np.random.MT19937([seed, step])))

        with closing(draws), ThreadPoolExecutor(1, "sampler", limit_this_thread) as sampler:
            upcoming = sampler.submit(make_batch, self._first_step)
            for step in count(self._first_step + 1):
                started = time.perf_counter()
                batch, upcoming = upcoming.result(), sampler.submit(make_batch, step)
                self.waited += time.perf_counter() - started
                yield batch

    def _count_scans(self, step: int) -> int:
        return 2 * self.batch_size + step * self.batch_size // SAMPLES_PER_SCAN

    def _admit(self, scan: TrainingScan | InputError) -> TrainingScan:
        if isinstance(scan, InputError):
            raise scan
        return scan.move_to(self.device)

    def _draw_in_order(self, source: _ScanSource) -> Generator[list[TrainingScan]]:
        load = lru_cache(self._capacity)(lambda index: self._admit(source(index)))
        for step in count(self._first_step):
            self.scan_count = self._count_scans(step)
            # The window trails the newest scan by at most half of those so far, or the first would be drawn far more.
            first = max(self.scan_count - self._capacity, self.scan_count // 2 - self.batch_size)
            indices = np.random.default_rng([source.seed, step, 3]).integers(first, self.scan_count, self.batch_size)
            yield [load(index) for index in indices.tolist()]

    def _draw_from_workers(self, source: _ScanSource) -> Generator[list[TrainingScan]]:
        indices, rng = range(self.scan_count, MAX_SCANS), np.random.default_rng([source.seed, self.scan_count, 4])
        scans = iter(loader(indices, self._settings.workers, collate_fn=source, in_order=False))
        queue: deque[TrainingScan] = deque(maxlen=self._capacity)
        with ThreadPoolExecutor(1, "scan-receiver") as receiver:
            arriving = receiver.submit(next, scans)
            while True:
                if arriving.done() or len(queue) < min(self.batch_size, self._capacity):
                    queue.append(self._admit(arriving.result()))
                    self.scan_count, arriving = self.scan_count + 1, receiver.submit(next, scans)
                if len(queue) >= min(self.batch_size, self._capacity):
                    yield [queue[index] for index in rng.integers(len(queue), size=self.batch_size)]
