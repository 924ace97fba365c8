"""Share work between the processes that ``torchrun`` starts. Until ``join`` is called, this process is the only one."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from baggage_seg.errors import InputError

# Ranks wait while another prepares or segments its shard, which can take hours. NCCL's default is ten minutes.
COLLECTIVE_TIMEOUT = timedelta(hours=24)


@dataclass
class _Place:
    rank: int = 0
    size: int = 1


_place = _Place()  # our own: a process group of the caller's must not draw our functions into its exchanges


def launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def join(device: str | None = "cpu") -> None:
    """Join the process group that ``torchrun`` describes, if there is one. ``device=None`` means a GPU if available.

    Only torchrun's environment variables are read, never SLURM's. CUDA is not initialised for ``device="cpu"``.
    """
    if not launched():
        return
    import torch
    from torch import distributed

    on_gpu = str(device or "cuda").startswith("cuda") and torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(_get_gpu_index(str(device or "cuda"), torch.cuda.device_count()))
    if not distributed.is_initialized():
        try:
            with _together():
                distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=COLLECTIVE_TIMEOUT)
        except ValueError as error:
            remedy = "Start the command with torchrun, or unset WORLD_SIZE"
            raise InputError("WORLD_SIZE", f"is set, but the ranks cannot connect ({error})", remedy) from error
        atexit.register(_destroy_process_group)
    _place.rank, _place.size = distributed.get_rank(), distributed.get_world_size()


def _get_gpu_index(device: str, gpu_count: int) -> int:
    """The index that ``device`` names, as in ``cuda:1``, and otherwise the local rank."""
    index = device.removeprefix("cuda:") if device != "cuda" else os.environ.get("LOCAL_RANK", "0")
    if not index.isdecimal() or int(index) >= gpu_count:
        cause = f"needs GPU {index}, but the number of visible GPUs is {gpu_count}"
        raise InputError(f"device {device}", cause, "Start at most one rank for each GPU, or pass --device cpu")
    return int(index)


def _destroy_process_group() -> None:
    from torch import distributed

    if distributed.is_initialized():  # the caller's script may have destroyed it
        distributed.destroy_process_group()


def rank() -> int:
    return _place.rank


def size() -> int:
    return _place.size


def is_first() -> bool:
    """The first rank is the one that writes."""
    return rank() == 0


def own_seed(seed: int) -> int:
    return seed if is_first() else int(np.random.SeedSequence(seed, spawn_key=(rank(),)).generate_state(1)[0])


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = f"lost contact with another rank ({str(error).splitlines()[0][-120:]})"
        raise InputError(f"rank {rank()}", cause, "Mend what stopped it, and run the same command again") from error


def gather[T](value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if size() == 1:
        return [value]
    from torch import distributed

    values = [value] * size()
    with _together():
        distributed.all_gather_object(values, value)
    return values


def summed(tensor: Any) -> Any:
    """Sum ``tensor`` over all ranks, in place."""
    from torch import distributed

    with _together():
        distributed.all_reduce(tensor)
    return tensor


def shared[T, R](work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
    """Each rank does ``work`` on its share of the items. All get all results in order, or the first input error."""
    if size() == 1:
        return list(work(items))
    own: list[R] | InputError
    try:
        own = list(work(items[rank() :: size()]))
    except InputError as problem:
        own = problem
    results: list[Any] = [None] * len(items)
    for number, share in enumerate(gather(own)):
        if isinstance(share, InputError):
            raise share
        results[number :: size()] = share
    return results


def each[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``map``, shared out."""
    return shared(lambda share: map(work, share), items)


def once[R](work: Callable[[], R]) -> R:
    """The first rank does it while the others wait. All get its result, or its input error."""
    return each(lambda _: work(), [None])[0]
