"""Windows whose cores cover a scan exactly once."""

from collections.abc import Sequence

import numpy as np

from baggage_seg.transforms.regions import Box

Tile = tuple[int, ...]


class Tiling:
    """Neighbouring windows share ``overlap`` of their side, and each answers for its own half of that.

    Windows begin on multiples of ``align``. A scan smaller than the window lies in its middle.
    """

    def __init__(self, shape: Sequence[int], window: Sequence[int], overlap: float, align: Sequence[int]) -> None:
        self.shape, self.window = tuple(shape), tuple(window)
        self.starts: list[list[int]] = []
        self.edges: list[list[int]] = []
        for side, width, unit in zip(shape, window, align, strict=True):
            step = max(int(width * (1 - overlap)) // unit, 1) * unit
            centred = -((width - side) // 2 // unit * unit)
            starts = list(range(0, side - width + step, step)) if side > width else [centred]
            self.starts.append(starts)
            self.edges.append([0, *(start + (width - step) // 2 for start in starts[1:]), side])
        self.counts = tuple(len(starts) for starts in self.starts)

    def start(self, tile: Tile) -> list[int]:
        return [starts[n] for starts, n in zip(self.starts, tile, strict=True)]

    def core(self, tile: Tile) -> Box:
        """The tile's part of the scan."""
        return tuple(slice(edges[n], edges[n + 1]) for edges, n in zip(self.edges, tile, strict=True))

    def core_in_window(self, tile: Tile) -> Box:
        return tuple(slice(s.start - a, s.stop - a) for s, a in zip(self.core(tile), self.start(tile), strict=True))

    def touching(self, cells: np.ndarray, size: Sequence[int]) -> np.ndarray:
        """Which tiles overlap a true cell, where the cells are ``size`` voxels wide and begin at the scan's corner."""
        for edges, width in zip(self.edges, size, strict=True):
            rows = [cells[edges[n] // width : -(-edges[n + 1] // width)].any(0) for n in range(len(edges) - 1)]
            cells = np.stack(rows, -1)
        return cells

    def reached(self, tile: Tile, core_mask: np.ndarray) -> list[Tile]:
        """The tiles that the mask in this tile's core touches, by a face, an edge or a corner."""
        if not core_mask.max():
            return []
        for _ in range(core_mask.ndim):
            core_mask = np.stack([core_mask[0], core_mask.max(0), core_mask[-1]], -1)
        around = np.argwhere(core_mask) + np.subtract(tile, 1)
        return [tuple(row) for row in around[((around >= 0) & (around < self.counts)).all(1)].tolist()]
