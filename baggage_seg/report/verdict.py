"""What was found in a scan, as it is written to JSON."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from baggage_seg.io import Grid


@dataclass(frozen=True)
class Finding:
    """One object. Triples are (x, y, z).

    ``box_voxels`` holds its first and last voxel. ``box_mm`` holds the outer faces of those in the scanner's LPS
    frame; for an oblique scan it is the upright box round that one. A model with a namer gives the ``kind``.
    """

    name: str
    value: int
    confidence: float
    voxels: int
    volume_mm3: float
    box_voxels: dict[str, list[int]]
    box_mm: dict[str, list[float]]
    kind: str | None = None
    kind_probability: float | None = None

    @property
    def box(self) -> tuple[slice, ...]:
        """Cuts the object's box out of a (z, y, x) array."""
        return tuple(slice(a, b + 1) for a, b in zip(self.box_voxels["min"], self.box_voxels["max"], strict=True))[::-1]

    @classmethod
    def on(
        cls, grid: Grid, box: tuple[slice, ...], *, name: str, value: int, voxels: int, confidence: float
    ) -> Finding:
        return cls(
            name=name,
            value=value,
            confidence=round(confidence, 4),
            voxels=voxels,
            volume_mm3=round(voxels * voxel_volume(grid), 3),
            **box_record(grid, box),
        )


def box_record(grid: Grid, box: tuple[slice, ...]) -> dict[str, Any]:
    faces = [(side.start - 0.5, side.stop - 0.5) for side in box[::-1]]
    corners = (np.array([(*corner, 1) for corner in product(*faces)]) @ grid.affine.T)[:, :3].round(3)
    return {
        "box_voxels": {"min": [side.start for side in box[::-1]], "max": [side.stop - 1 for side in box[::-1]]},
        "box_mm": {"min": corners.min(0).tolist(), "max": corners.max(0).tolist()},
    }


def voxel_volume(grid: Grid) -> float:
    return abs(float(np.linalg.det(grid.affine)))
