"""Memory-mapped scans: keep them out of the resident set, and survive the truncation of their files.

Reading a mapped page beyond the end of its file raises SIGBUS. Python's own signal handlers run only after the
faulting instruction, which never completes, so the handler here is a ctypes callback. It maps zeros over the file's
pages, the read completes, and ``mapping_files`` raises an ``InputError`` in place of whatever was computed from them.
"""

import ctypes
import mmap
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.array_utils import byte_bounds

from baggage_seg.errors import InputError
from baggage_seg.io.stamps import get_file_state

MAP_FIXED = 0x10  # on Linux, macOS and the BSDs; the mmap module does not export it
SIGACTION_BYTES = 256  # at least sizeof(struct sigaction), which is saved and restored without being parsed


def create_changed_file_error(path: object) -> InputError:
    return InputError(path, "changed while it was being read", "Wait until it is complete, and segment it again")


class _Mapping:
    def __init__(self, path: Path, file: BinaryIO, array: np.memmap) -> None:
        buffer: Any = array.base
        self.path, self.pages, self.is_zeroed = path, np.frombuffer(buffer, np.uint8), False
        self.descriptor = os.dup(file.fileno())
        self._state = get_file_state(self.descriptor)

    def has_file_changed(self) -> bool:
        return get_file_state(self.descriptor) != self._state


class _BusErrorHandler:
    """Installed for the whole process while any mapping is registered."""

    def __init__(self) -> None:
        self._mappings: list[_Mapping] = []
        self._lock, self._libc = threading.Lock(), ctypes.CDLL(None)
        self._previous_action = ctypes.create_string_buffer(SIGACTION_BYTES)
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._handle_signal)
        self._libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)

    @contextmanager
    def register_mapping(self, mapping: _Mapping) -> Iterator[None]:
        with self._lock:
            if not self._mappings:
                self._libc.sigaction(signal.SIGBUS, None, self._previous_action)
            self._mappings.append(mapping)
            self._libc.signal(signal.SIGBUS, self._callback)
        try:
            yield
        finally:
            with self._lock:
                self._mappings.remove(mapping)
                if not self._mappings:
                    self._restore_previous_action()

    def _handle_signal(self, _signal_number: int) -> None:
        mappings = list(self._mappings)
        # An I/O error, as on a lost network share, also raises SIGBUS, and leaves the file's state unchanged.
        candidates = [m for m in mappings if m.has_file_changed()] or [m for m in mappings if not m.is_zeroed]
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
        for mapping in candidates:
            mapping.is_zeroed = True
            self._libc.mmap(mapping.pages.ctypes.data, mapping.pages.size, mmap.PROT_READ, flags, -1, 0)
        if not candidates:  # the fault is in other memory: the retried instruction gets the previous handler
            self._restore_previous_action()

    def _restore_previous_action(self) -> None:
        self._libc.sigaction(signal.SIGBUS, self._previous_action, None)


_handler = _BusErrorHandler() if hasattr(signal, "SIGBUS") else None  # Windows refuses to truncate a mapped file
_scope = ContextVar[tuple[ExitStack, list[_Mapping]] | None]("mapping_scope", default=None)


@contextmanager
def mapping_files() -> Iterator[Callable[[], None]]:
    """Raw voxels that are read in this block are mapped, not copied. Their arrays must not be used after it.

    Yields a function that raises ``InputError`` if a mapped file has changed. The end of the block calls it too.
    """
    mappings: list[_Mapping] = []

    def verify_mappings() -> None:
        for mapping in mappings:
            if mapping.is_zeroed or mapping.has_file_changed():
                raise create_changed_file_error(mapping.path)

    with ExitStack() as cleanup:
        cleanup.callback(_scope.reset, _scope.set((cleanup, mappings)))
        try:
            yield verify_mappings
        except Exception:
            verify_mappings()
            raise
        verify_mappings()


def map_voxels(path: Path, file: BinaryIO, dtype: np.dtype, offset: int, shape: Sequence[int]) -> np.ndarray | None:
    """A read-only view of ``file``, or None outside ``mapping_files`` or if ``dtype`` needs a byte swap."""
    if (scope := _scope.get()) is None or not dtype.isnative:
        return None
    cleanup, mappings = scope
    array = np.memmap(file, dtype, "r", offset, tuple(shape))
    mappings.append(mapping := _Mapping(path, file, array))
    cleanup.callback(os.close, mapping.descriptor)
    if _handler:
        cleanup.enter_context(_handler.register_mapping(mapping))
    return np.asarray(array)


def unload(view: np.ndarray) -> None:
    """If the view is of a file that is mapped read-only, drop its pages. They come back when they are read."""
    whole: Any = view
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if isinstance(whole, np.memmap) and whole.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        mapping: Any = whole.base
        first, last = np.subtract(byte_bounds(view), byte_bounds(np.frombuffer(mapping, np.uint8))[0]).tolist()
        first -= first % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, first, last - first)
