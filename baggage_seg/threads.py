"""Share cores between Python threads or processes, rather than within each of torch's operations."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

LANES = 2  # more would wait for Python's lock


def limit_this_thread(cores: int = 1) -> None:
    """Keep the calling thread from starting more OpenMP workers, which would slow down other threads' work."""
    torch.get_num_threads()  # torch sets a thread's count on first use, and would undo the limit
    threadpool_limits(cores, user_api="openmp")


@cache
def _lanes(process: int, cores: int) -> ThreadPoolExecutor:
    """Kept, since a thread's first convolution of each shape is slow. A forked process has none of its parent's."""
    return ThreadPoolExecutor(LANES, "lane", limit_this_thread, (cores // LANES,))


def side_by_side[T, R](work: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    """``map`` for small jobs without gradients: cores that share each of their operations gain little."""
    if device.type != "cpu" or len(items) < LANES or (cores := torch.get_num_threads()) < LANES:
        return [work(item) for item in items]
    mixed = torch.is_autocast_enabled("cpu")

    def in_lane(item: T) -> R:
        with torch.no_grad(), torch.autocast("cpu", enabled=mixed):
            return work(item)

    return list(_lanes(os.getpid(), cores).map(in_lane, items))


def for_each_slab(work: Callable[[int], None], rows: range, *, shared: bool = True) -> None:
    """NumPy's work on the slabs of an array, on all cores if they are many and the array may be ``shared``."""
    if shared and len(rows) >= 8:
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            list(threads.map(work, rows))
    else:
        for row in rows:
            work(row)


def in_processes[T, R](work: Callable[[T], R], items: Sequence[T], *, few: int) -> Iterator[R]:
    """``map`` on a process for each core, unless there are only ``few`` items."""
    workers = torch.get_num_threads() if len(items) > few else 0
    return iter(loader(items, workers, collate_fn=work, generator=torch.Generator()))


def loader(items: Any, workers: int, **options: Any) -> DataLoader:
    """Single items. On Linux its workers are forked: by default each would import torch and the user's script anew."""
    start = "fork" if workers and sys.platform == "linux" else None
    return DataLoader(items, None, num_workers=workers, multiprocessing_context=start, **options)
