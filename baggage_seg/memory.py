"""Keep a process that judges many scans small. Each scan has other sizes, so little of its memory fits the next."""

import ctypes
import os
import platform

ARENA_MAX = -8  # from glibc's malloc.h


def _glibc(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)


def limit_caches() -> None:
    """For a process that is ours alone, before its first thread or convolution."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")  # oneDNN and torch keep a thousand kernels each
    os.environ.setdefault("LRU_CACHE_CAPACITY", "96")
    _glibc("mallopt", ARENA_MAX, 1)  # or each thread keeps freed memory of its own


def give_back() -> None:
    """Return freed memory to the system."""
    _glibc("malloc_trim", 0)
