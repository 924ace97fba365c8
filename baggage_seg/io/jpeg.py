"""A check on lossless JPEG, the usual encoding of DICOS. It has no checksum, and decoders read on through damage."""

from functools import lru_cache

import numpy as np

LOSSLESS_FRAME, HUFFMAN_TABLE, START_OF_SCAN, RESTART_INTERVAL = 0xC3, 0xC4, 0xDA, 0xDD
END_OF_IMAGE = b"\xff\xd9"
PADDING_BYTES = 2


def is_intact(data: bytes, frame: np.ndarray) -> bool:
    """Whether coding ``frame`` again would take as many bytes as the JPEG stream ``data`` does.

    True for all streams but the usual kind: one table, no restarts, each value predicted by its left neighbour.
    """
    segments: dict[int, bytes] = {}
    position = 2
    while START_OF_SCAN not in segments:
        if position + 4 > len(data) or data[position] != 0xFF:
            return True
        marker, end = data[position + 1], position + 2 + int.from_bytes(data[position + 2 : position + 4])
        segments[marker] = segments.get(marker, b"") + data[position + 4 : end]
        position = end
    table, scan = segments.get(HUFFMAN_TABLE, b""), segments[START_OF_SCAN]
    usual = LOSSLESS_FRAME in segments and scan[3:] == b"\1\0\0" and len(table) == 17 + sum(table[1:17])
    if not usual or any(segments.get(RESTART_INTERVAL, b"")):
        return True
    values = frame.astype(np.uint16, copy=False)
    differences = np.empty_like(values)
    np.subtract(values[:, 1:], values[:, :-1], out=differences[:, 1:])
    differences[:, 0] = np.diff(values[:, 0], prepend=np.uint16(1 << (segments[LOSSLESS_FRAME][0] - 1)))
    bits = int(_bits_by_difference(table).take(differences).sum(dtype=np.int64))
    # Fill bytes may precede the end marker, and DICOS writers leave stale bytes after it.
    coded = data[position : data.find(END_OF_IMAGE, position)].rstrip(b"\xff")
    return 0 <= len(coded) - coded.count(b"\xff\0") - (bits + 7) // 8 <= PADDING_BYTES


@lru_cache(maxsize=16)
def _bits_by_difference(table: bytes) -> np.ndarray:
    """For each difference modulo 2**16, the length of its category's code plus the bits that follow it."""
    code_lengths = np.zeros(256, np.uint8)
    code_lengths[list(table[17:])] = np.repeat(np.arange(1, 17), list(table[1:17]))
    costs = code_lengths[:17] + np.arange(17, dtype=np.uint8) % 16
    by_magnitude = np.repeat(costs, [1, *(2**bit for bit in range(15)), 1])
    return np.concatenate([by_magnitude, by_magnitude[-2:0:-1]])
