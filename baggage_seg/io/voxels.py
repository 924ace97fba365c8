"""Voxels from a file straight into their final array, and back out.

The imaging libraries fill a truncated file with zeros, ignore checksums, or hold two or three copies.
"""

import bz2
import math
import struct
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from baggage_seg.errors import InputError
from baggage_seg.io.checks import damaged, truncated
from baggage_seg.io.mapped import map_voxels
from baggage_seg.io.volume import Volume

CHUNK_BYTES = 2**20
MAX_PADDING_BYTES = 4096
# Bounds on the time that a small compressed file can take to decode.
MAX_SKIPPED_BYTES, MAX_BZIP2_BYTES = 2**26, 2**31
GZIP_START, ZLIB_START, LAST_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", b"\x78\x01", b"\x03\0"  # RFC 1952, 1950 and 1951
# The most that a byte can expand to, so that a false size is refused before anything is allocated.
BEST_RATIO = {"raw": 1, "gzip": 1032, "zlib": 1032, "bzip2": 46_000_000}


def read_voxels(
    path: Path, shape: Sequence[int], dtype: np.dtype, *, offset: int = 0, encoding: str = "raw", skip: int = 0
) -> np.ndarray:
    """Read an array in native byte order from ``offset`` on, after ``skip`` decoded bytes.

    A ``skip`` of -1 means that the voxels are the last bytes.
    """
    needed, stored = math.prod(shape) * dtype.itemsize, path.stat().st_size - offset
    if needed + max(skip, 0) > stored * BEST_RATIO[encoding]:
        raise truncated(path, f"its header needs {needed:,} bytes of voxels, and only {max(stored, 0):,} follow")
    if encoding == "bzip2" and needed > MAX_BZIP2_BYTES:
        cause = f"claims {needed:,} bytes of voxels, more than the limit of {MAX_BZIP2_BYTES:,} for bzip2"
        raise InputError(path, cause, "Save it raw or with gzip")
    array = np.empty(shape, dtype.name)
    target = array.reshape(-1).view(np.uint8)
    with path.open("rb") as file:
        if encoding == "raw":
            start = file.seek(offset + (stored - needed if skip == -1 else skip))
            if (mapped := map_voxels(path, file, dtype, start, shape)) is not None:
                array, found = mapped, needed
                file.seek(start + needed)
            else:
                found = file.readinto(target.data)
            if len(file.read(MAX_PADDING_BYTES)) >= min(array[0].nbytes, MAX_PADDING_BYTES):
                found = stored  # More than padding is left, so the header's size or type is wrong.
        else:
            try:
                if skip == -1:
                    skip = max(
                        0, _measure_stream(_decoded(file, offset, encoding), needed + MAX_SKIPPED_BYTES) - needed
                    )
                if skip > MAX_SKIPPED_BYTES:
                    raise damaged(path, f"its compressed stream holds over {MAX_SKIPPED_BYTES:,} bytes besides voxels")
                found = _fill(target, _decoded(file, offset, encoding), skip)
            except EOFError as error:
                raise truncated(path, "its compressed voxels end early") from error
            except (isal_zlib.error, OSError) as error:  # type: ignore[misc]  # isal types it as an instance.
                raise damaged(path, "its compressed voxels fail their checksum or do not decode") from error
    if found < needed:
        raise truncated(path, f"its header needs {needed:,} bytes of voxels, and it holds {max(found, 0):,}")
    if found > needed:
        raise damaged(path, "it holds more voxels than its header says")
    return array if dtype.isnative else array.byteswap(inplace=True)


def write_voxels(file: BinaryIO, volume: Volume, *, encoding: str, prefix: bytes = b"") -> None:
    """Write ``prefix`` and the array, little-endian, as one raw, zlib or gzip stream."""
    array = volume.array
    blank = bytes(array[0].nbytes)
    pieces = chain([prefix], _planes(volume, blank))
    if encoding == "raw":
        file.writelines(pieces)
        return
    # Each plane is deflated by itself, so all empty ones can share their bytes.
    start, add, total = (GZIP_START, isal_zlib.crc32, 0) if encoding == "gzip" else (ZLIB_START, isal_zlib.adler32, 1)
    deflated_blank = _deflated(blank)
    file.write(start)
    for piece in pieces:
        total = add(piece, total)
        file.write(deflated_blank if piece is blank else _deflated(piece))
    length = (len(prefix) + array.nbytes) % 2**32
    file.write(LAST_BLOCK + (struct.pack("<II", total, length) if encoding == "gzip" else struct.pack(">I", total)))


def _planes(volume: Volume, blank: bytes) -> Iterator[Any]:
    array = volume.array
    along, *across = volume.occupied or (slice(None),) * 3
    plane, filled = np.zeros(array.shape[1:], array.dtype.newbyteorder("<")), range(len(array))[along]
    for number in range(len(array)):
        if number in filled:
            plane[tuple(across)] = array[number][tuple(across)]
        yield plane.reshape(-1).view(np.uint8).data if number in filled else blank


def _deflated(data: Any) -> bytes:
    compressor = isal_zlib.compressobj(1, wbits=-15)
    return compressor.compress(data) + compressor.flush(isal_zlib.Z_FULL_FLUSH)


def data_file(header_path: Path, name: str) -> Path:
    """The file that a detached header names, in any letter case, as on the system that wrote it."""
    path = header_path.parent / name.replace("\\", "/")
    if path.is_file():
        return path
    matches = [other for other in header_path.parent.iterdir() if other.name.casefold() == path.name.casefold()]
    if len(matches) != 1:
        raise InputError(header_path, f"its data file {name} is missing", "Put it beside the header")
    return matches[0]


def _measure_stream(chunks: Iterator[bytes], max_length: int) -> int:
    """The length of a stream, which is decoded only until it exceeds ``max_length``."""
    length = 0
    while length <= max_length and (chunk := next(chunks, None)) is not None:
        length += len(chunk)
    return length


def _fill(target: np.ndarray, chunks: Iterator[bytes], skip: int) -> int:
    """Copy a stream into ``target`` and return its length. Only its very end has the checksum."""
    position = -skip
    for chunk in chunks:
        start, position = position, position + len(chunk)
        if position > target.size:
            break
        if position > 0:
            target[max(start, 0) : position] = np.frombuffer(chunk, np.uint8)[max(-start, 0) :]
    return position


def _decoded(file: BinaryIO, offset: int, encoding: str) -> Iterator[bytes]:
    file.seek(offset)
    if encoding == "zlib":
        decoder = isal_zlib.decompressobj(wbits=47)  # MetaImage allows a zlib or a gzip wrapper.
        while not decoder.eof:
            data = decoder.unconsumed_tail or file.read(CHUNK_BYTES // 16)
            chunk = decoder.decompress(data, CHUNK_BYTES)
            if not (data or chunk or decoder.eof):
                raise EOFError
            yield chunk
    else:
        with igzip.open(file) if encoding == "gzip" else bz2.open(file) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
