"""Judge each scan that arrives in a folder, once."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

from baggage_seg.errors import DiskFull, InputError
from baggage_seg.io import Volume, scan_name
from baggage_seg.io.arrivals import Arrival, Arrivals, has_gap
from baggage_seg.io.atomic import claim, clear_leftovers
from baggage_seg.io.checks import COPY_AGAIN
from baggage_seg.io.open_files import WriterDetector
from baggage_seg.pipeline.batch import Batch
from baggage_seg.pipeline.jobs import Job, find_other_owner, read_result, reserve_first_job
from baggage_seg.pipeline.journal import Journal
from baggage_seg.pipeline.result_names import MAX_NAME_BYTES, generate_numbered_names, qualify_name

logger = logging.getLogger(__name__)
PATIENCE, POLL = 15.0, 0.05  # seconds
UPKEEP = 0.05  # of the time may go into looking at the folder, and as much into the index
MAX_IDLE_PAUSE = 1.0  # seconds between two listings, or before the index is updated, while no scan is ready


@dataclass(frozen=True)
class _Delivery:
    arrival: Arrival
    content: Volume | InputError
    content_id: str
    seconds: float

    def read(self) -> Volume:
        if isinstance(self.content, InputError):
            raise self.content.detached()
        return self.content


def _compute_content_id(arrival: Arrival, content: Volume | InputError) -> str:
    """``arrival.size_time_id`` followed by a CRC-32 of what was read."""
    if isinstance(content, InputError):
        checksum = crc32(ascii(str(content)).encode())
    else:
        checksum = crc32(content.array.data, crc32(ascii((content.grid, content.header, content.modality)).encode()))
    return f"{arrival.size_time_id}{checksum:08x}"


class _Sparingly:
    """Does a chore when called, unless that would take more than its share of the time."""

    def __init__(self, chore: Callable[[], object]) -> None:
        self._chore, self._finished, self._pause = chore, 0.0, 0.0

    def __call__(self, *, is_idle: bool) -> bool:
        began = time.monotonic()
        if began - self._finished < (min(self._pause, MAX_IDLE_PAUSE) if is_idle else self._pause):
            return False
        self._chore()
        self._finished = time.monotonic()
        self._pause = (self._finished - began) * (1 / UPKEEP - 1)
        return True


class Belt:
    """Iterating gives each scan's line of the journal. One scan is read while the one before it is judged.

    Args:
        patience: Seconds without a change after which a file that cannot be read counts as damaged, and a series of
            slices as complete.
        until: Asked between scans and while there are none. The belt ends once it is true.
        until_idle: End when no scan is left waiting.
    """

    def __init__(
        self,
        batch: Batch,
        folder: str | Path,
        out: str | Path,
        *,
        patience: float = PATIENCE,
        until: Callable[[], object] = lambda: False,
        until_idle: bool = False,
    ) -> None:
        self.batch, self.out = batch, Path(out)
        self.patience, self.until, self.until_idle = patience, until, until_idle
        if not 0 < patience < 86400:
            raise InputError("patience", f"{patience:g} is no time to wait", "Give it in seconds, like 15")
        if self.out.resolve() == Path(folder).resolve():
            raise InputError(out, "is the folder that is watched", "Choose another for the results")
        self._arrivals = Arrivals(Path(folder), but=self.out)
        self._writers = WriterDetector()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with claim(self.out, "watch"), ThreadPoolExecutor(1, "reader") as reader:
            clear_leftovers(self.out)
            self._journal = Journal(self.out)
            self._look = _Sparingly(lambda: self._arrivals.look(self._journal.is_reported))
            logger.info("Watching %s", self._arrivals.folder)
            index, index_is_old = _Sparingly(lambda: self.batch.write_index(self.out)), True
            coming = reader.submit(self._next)
            while not self.until():
                delivery = coming.result()
                if not delivery and self.until_idle and not self._arrivals.waiting:
                    break
                coming = reader.submit(self._next)
                if delivery and not self._journal.is_reported(delivery.arrival, delivery.content_id):
                    yield self._journal.add(self._judge(delivery))
                    index_is_old = True
                index_is_old = index_is_old and not index(is_idle=not delivery)
            self.batch.write_index(self.out)

    def _get_priority(self, arrival: Arrival) -> tuple[bool, int]:
        """Oldest first. Scans of which perhaps only the metadata changed come last, as after ``chmod -R``."""
        return self._journal.has_same_size_and_time(arrival), max(state.mtime_ns for state in arrival.files.values())

    def _next(self) -> _Delivery | None:
        """The oldest scan that is whole, or that has stayed unreadable for long enough."""
        waiting = self._arrivals.waiting
        self._look(is_idle=False)
        for arrival in sorted(waiting.values(), key=self._get_priority):
            if self._journal.is_reported(arrival):
                del waiting[arrival.scan]
            elif arrival.is_ready(self.patience, self._writers):
                overdue, began = arrival.is_overdue(self.patience), time.perf_counter()
                content = self._read(arrival)
                if arrival.has_changed() or not os.path.lexists(arrival.scan):
                    self._arrivals.renew(arrival.scan)
                elif isinstance(content, InputError) and not overdue:
                    arrival.tried = True
                else:
                    content_id = _compute_content_id(arrival, content)
                    return _Delivery(waiting.pop(arrival.scan), content, content_id, time.perf_counter() - began)
        time.sleep(POLL)
        if self.until_idle and not waiting:
            self._arrivals.look(self._journal.is_reported)
        else:
            self._look(is_idle=True)
        return None

    def _read(self, arrival: Arrival) -> Volume | InputError:
        if any(map(has_gap, arrival.files)):
            return InputError(
                arrival.scan, "has a part that was never written", f"{COPY_AGAIN}, and not as a sparse file"
            )
        try:
            return self.batch.read(arrival.scan)
        except InputError as problem:
            return problem.detached()

    def _generate_jobs(self, arrival: Arrival) -> Iterator[Job]:
        """Candidate names: the scan's own; with its directories if another path has that; then with its id."""
        name = os.fsencode(scan_name(arrival.scan))[:MAX_NAME_BYTES].decode(errors="ignore")
        yield (job := Job(arrival.scan, self.out, name))
        depth = len(arrival.scan.relative_to(self._arrivals.folder).parts) - 1
        if depth > 0 and find_other_owner(job):
            yield Job(arrival.scan, self.out, name := qualify_name(arrival.scan, depth))
        for numbered_name in generate_numbered_names(f"{name}_{arrival.identity[:12]}"):
            yield Job(arrival.scan, self.out, numbered_name)

    def _judge(self, delivery: _Delivery) -> dict[str, Any]:
        began, identity = time.perf_counter(), delivery.arrival.identity

        def is_available(job: Job) -> bool:
            """Unused, or used by a run on the same arrival that was killed before its line was written."""
            is_used = any(path.exists() for path in (job.result_path, *self.batch.outputs.files(job).values()))
            return not is_used or (read_result(job.result_path) or {}).get("id") == identity

        with reserve_first_job(self._generate_jobs(delivery.arrival), is_available) as job:
            result = self.batch(job, delivery.read, id=identity)
        if self.batch.problems and isinstance(problem := self.batch.problems.pop(), DiskFull):
            raise problem  # the scan is not to blame, and is judged after a restart
        confidences = [entry["confidence"] for entry in result.get("objects", ())]
        line = {"name": job.name, "verdict": result["verdict"], "objects": len(confidences)}
        line |= {"confidence": max(confidences, default=None), "error": result.get("error")}
        line["seconds"] = round(delivery.seconds + time.perf_counter() - began, 3)
        line |= {key: result[key] for key in ("time", "model_name", "model_digest", "scan")}
        return line | {"result": str(job.result_path.absolute()), "id": identity, "content_id": delivery.content_id}
