"""The coordinates at which an occupancy network is trained and scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from baggage_seg.errors import InputError
from baggage_seg.transforms.pooling import max_pool


@dataclass(frozen=True)
class PointDraw:
    """Draws ``count`` voxels: the share ``on_object`` from the label, if there is one, and the rest from anywhere.

    With a ``cell``, the label is max-pooled, and the voxels are the middles of cells.
    """

    count: int
    on_object: float = 0.0
    cell: Sequence[int] = (1, 1, 1)

    def __post_init__(self) -> None:
        if not (isinstance(self.count, int) and 2 <= self.count <= 2**22 and 0 <= self.on_object <= 1):
            cause = f"{self.count!r} with the share {self.on_object!r} on the object cannot be drawn"
            raise InputError("points", cause, "Give 2 to 4,194,304 points, and a share from 0 to 1")

    def __call__(
        self,
        label: np.ndarray,
        rng: np.random.RandomState,
        *,
        start: Sequence[int] = (0, 0, 0),
        within: Sequence[int] | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """``(count, 1, 1, 3)`` points and their ``(1, count, 1, 1)`` classes.

        ``label`` may be only the labelled part of a region of shape ``within``, from a cell's corner ``start`` on.
        """
        cell = np.array(self.cell)
        classes, first = max_pool(label, self.cell) if cell.max() > 1 else label, start // cell
        drawn = rng.randint(-(np.array(within or label.shape) // -cell), size=(self.count, 3))
        if (wanted := round(self.on_object * self.count)) and len(labelled := np.flatnonzero(classes > 0)):
            drawn[:wanted] = np.column_stack(np.unravel_index(rng.choice(labelled, wanted), classes.shape)) + first
        inside, found = ((drawn >= first) & (drawn < first + classes.shape)).all(1), np.zeros(self.count, np.uint8)
        found[inside] = classes[tuple((drawn[inside] - first).T)]
        return torch.from_numpy(drawn * cell + cell // 2).view(-1, 1, 1, 3), torch.from_numpy(found).view(1, -1, 1, 1)
