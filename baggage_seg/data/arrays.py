"""Compressed arrays on disk from which small regions read quickly.

Blosc2 has no checksums, so each array has a JSON file of CRC-32s beside it. A chunk is verified before it is first
decompressed, once in each process.
"""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import blosc2
import numpy as np
from isal.isal_zlib import crc32

from baggage_seg.data.documents import Document
from baggage_seg.errors import InputError
from baggage_seg.io import atomic_path

ENVELOPE_BYTES = 4096
MAX_CACHED_FILES = 2**14

blosc2.set_releasegil(True)


class Checksums(Document):
    """``envelope`` covers the file's first and last ``ENVELOPE_BYTES``, which hold Blosc2's header and trailer.

    ``chunks`` covers the compressed bytes of each chunk, in Blosc2's order.
    """

    envelope: int
    chunks: list[int]


def get_checksum_path(path: Path) -> Path:
    return path.with_suffix(".crc32.json")


def write_array(array: np.ndarray, path: Path, *, usual: float = 0) -> None:
    """Store an array without loss, and its checksums beside it.

    Integers are shifted, with wrap-around, so that noise round the ``usual`` value stays in their low byte.
    """
    shift = int(usual) - 85 if usual and array.dtype.kind in "iu" and array.dtype.itemsize > 1 else 0
    leading, sides = array.shape[:-3], array.shape[-3:]
    blocks = np.minimum(sides, (16, 16, 32))
    chunks = -(-np.minimum(sides, (16, 512, 1024)) // blocks) * blocks
    settings = {"codec": blosc2.Codec.ZSTD, "clevel": 1, "filters": [blosc2.Filter.SHUFFLE], "nthreads": 1}
    with atomic_path(path) as temporary:
        try:
            stored = blosc2.zeros(
                array.shape,
                array.dtype,
                chunks=(*leading, *chunks.tolist()),
                blocks=(*leading, *blocks.tolist()),
                urlpath=str(temporary),
                cparams=settings,
                meta={"shift": shift, "checksums": True},
            )
            for row in range(0, sides[0], chunks[0]):
                slab = (*(slice(None),) * len(leading), slice(row, min(row + chunks[0], sides[0])))
                stored[slab] = np.subtract(array[slab], _wrapped(shift, array.dtype), order="C")
            chunk_checksums = [crc32(stored.schunk.get_chunk(index)) for index in range(stored.schunk.nchunks)]
        except RuntimeError as error:  # how blosc2 reports a failed write
            raise OSError(error) from error
        except UnicodeEncodeError:
            raise InputError(path, "is not a UTF-8 path, which Blosc2 requires", "Choose another directory") from None
        Checksums(envelope=_compute_envelope_checksum(temporary), chunks=chunk_checksums).write(get_checksum_path(path))


def _wrapped(shift: int, dtype: np.dtype) -> np.ndarray:
    return np.array(shift).astype(dtype)


def _compute_envelope_checksum(path: Path) -> int:
    with path.open("rb") as file:
        head = file.read(ENVELOPE_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - ENVELOPE_BYTES, 0))
        return crc32(head + file.read())


@lru_cache(MAX_CACHED_FILES)
def _get_verified_rows(path: Path, file_state: tuple[int, ...]) -> set[int]:
    """The mutable set of chunk rows that this process has verified in this version of the file."""
    return set()


class StoredArray:
    """Slices like a NumPy array. It holds no file open between reads.

    Arrays of store formats 1 and 2 have no checksums, and are read unverified.
    """

    def __init__(self, path: Path) -> None:
        self.path, checksum_path = path, get_checksum_path(path)
        try:
            stat = path.stat()
            self._checksums = Checksums.read(checksum_path) if checksum_path.exists() else None
            if self._checksums and self._checksums.envelope != _compute_envelope_checksum(path):
                raise self._damaged()
            self._stored = blosc2.open(str(path), mode="r", dparams={"nthreads": 1})
        except (OSError, RuntimeError, ValueError, InputError) as error:
            raise self._damaged() from error
        if self._checksums is None and "checksums" in self._stored.schunk.meta:
            raise InputError(checksum_path, "is missing", "Run prepare again: it rewrites the case")
        self.shape, self.dtype = self._stored.shape, self._stored.dtype
        self._shift = _wrapped(self._stored.schunk.meta["shift"], self.dtype)
        self._verified_rows = _get_verified_rows(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        self._row_depth = self._stored.chunks[-3]
        self._row_count = -(-self.shape[-3] // self._row_depth)

    def __getitem__(self, key: Any) -> np.ndarray:
        if len(self._verified_rows) < self._row_count:
            self.verify(key)
        try:
            region = self._stored[key]
        except RuntimeError as error:
            raise self._damaged() from error
        if self._shift:
            region += self._shift
        return region

    def verify(self, key: Any = ...) -> None:
        """Raise ``InputError`` if a chunk in the z range of ``key`` does not match its checksum."""
        if self._checksums is None:
            return
        z_key = key[0] if isinstance(key, tuple) and key else key
        if len(self.shape) > 3 or not isinstance(z_key, slice):
            z_key = slice(None)
        rows = {z // self._row_depth for z in range(self.shape[-3])[z_key]}
        row_length = self._stored.schunk.nchunks // self._row_count
        for row in rows - self._verified_rows:
            indices = range(row * row_length, (row + 1) * row_length)
            try:
                actual = [crc32(self._stored.schunk.get_chunk(index)) for index in indices]
            except (RuntimeError, MemoryError) as error:
                raise self._damaged() from error
            if actual != self._checksums.chunks[indices.start : indices.stop]:
                raise self._damaged()
            self._verified_rows.add(row)

    def _damaged(self) -> InputError:
        return InputError(self.path, "is missing or damaged", "Run prepare again: it rewrites the case")
