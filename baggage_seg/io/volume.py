"""An array and where it lies in the scanner."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class SourceGeometry:
    """The geometry ``fields`` of a file in ``format``, verbatim, and the ``affine`` that was read from them.

    Programs differ in which fields and units they honour. A mask that repeats the fields lies on its scan in all.
    """

    format: str
    fields: dict[str, Any]
    affine: np.ndarray


@dataclass(frozen=True)
class Grid:
    """Geometry as ITK states it: (x, y, z) order, millimetres, LPS.

    ``direction`` is a 3x3 matrix, row by row, whose columns are the unit vectors of the x, y and z
    index. ``has_spacing`` is false where the source states none, as in ``.npy`` files and arrays.
    """

    size: tuple[int, ...]
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = IDENTITY
    has_spacing: bool = True
    source: SourceGeometry | None = field(default=None, compare=False, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The (z, y, x) shape of an array on this grid."""
        return self.size[::-1]

    @property
    def affine(self) -> np.ndarray:
        """The 4x4 matrix from an (x, y, z) index to LPS millimetres."""
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(self.direction, (3, 3)) * self.spacing
        matrix[:3, 3] = self.origin
        return matrix

    def attach_source_fields(self, format_name: str, fields: dict[str, Any]) -> Grid:
        return replace(self, source=SourceGeometry(format_name, fields, self.affine))

    def get_source_fields(self, format_name: str) -> dict[str, Any] | None:
        """The fields that this grid was read from, if they are in ``format_name`` and still describe it."""
        if self.source is None or self.source.format != format_name:
            return None
        # An assumed spacing is no part of the geometry.
        is_current = np.array_equal(self.source.affine[:, 3], self.affine[:, 3]) and (
            not self.has_spacing or np.array_equal(self.source.affine, self.affine)
        )
        return self.source.fields if is_current else None


@dataclass(frozen=True, eq=False)
class Volume:
    """A (z, y, x) array in its own type, on a grid. ``header`` keeps the file's text fields.

    If ``occupied`` is given, the array is zero outside that box, which writers then need not look at. ``modality`` is
    what the file states that its values measure, in upper case: ``CT``, ``MR``, ``Z_EFFECTIVE`` and so on.
    """

    array: np.ndarray
    grid: Grid
    header: dict[str, str] = field(default_factory=dict)
    occupied: tuple[slice, ...] | None = None
    modality: str | None = None
