"""Pieces of a pooled scan for a network of a fixed size."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform

from baggage_seg.transforms.points import PointDraw
from baggage_seg.transforms.pooling import average_pool, crop
from baggage_seg.transforms.regions import Box

NO_LABEL = np.zeros((1, 1, 1), np.uint8)


def piece_starts(cells: Sequence[int], size: Sequence[int]) -> list[np.ndarray]:
    """For each axis, where the fewest pieces begin that cover it. They overlap rather than reach past its end."""
    return [np.linspace(0, max(n - side, 0), -(-n // side)).astype(int) for n, side in zip(cells, size, strict=True)]


def draw_in_case(
    draw: PointDraw, data: Mapping[Any, Any], region: Box, rng: np.random.RandomState
) -> tuple[torch.Tensor, torch.Tensor]:
    """Points in a region of an item of ``data.load_case``, counted from its corner. Only the label's box is read."""
    (corner, end), cell = np.array([(side.start, side.stop) for side in region]).T, np.array(draw.cell)
    low, high = np.array([(side.start, side.stop) for side in data["label_box"] or region]).T.clip(corner, end)
    low = low // cell * cell
    label = data["label"][tuple(map(slice, low, high))] if data["label_box"] and (high > low).all() else NO_LABEL
    return draw(label, rng, start=(low - corner).tolist(), within=[side.stop - side.start for side in region])


class RandPieced(Randomizable, Transform):
    """Turns an item of ``data.load_case`` into one of the pieces that cover it, with ``points`` and their ``label``.

    Args:
        size: The piece, in cells.
        factor: Voxels in a cell.
        slices: Only this many first slices are used, as when the paper caps a scan.
    """

    def __init__(
        self, size: Sequence[int], *, factor: Sequence[int], points: PointDraw, slices: int | None = None
    ) -> None:
        self.size, self.factor, self.points, self.slices = list(size), np.array(factor), points, slices

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        shape, scaling = np.array(data["image"].shape), data["scaling"]
        shape[0] = min(shape[0], self.slices or shape[0])
        start = np.array([self.R.choice(along) for along in piece_starts(-(shape // -self.factor), self.size)])
        corner = start * self.factor
        if np.mod(self.factor, data["cell"]).any():
            pooled = average_pool(
                data["image"], self.factor.tolist(), scaling.padding, start=corner.tolist(), shape=self.size
            )
            piece = scaling(pooled)
        else:  # the stored pooled level saves reading the whole scan
            height = average_pool(data["coarse"][0].numpy(), (self.factor // data["cell"]).tolist(), 0)
            piece = crop(height, start.tolist(), self.size, 0) + scaling(scaling.padding)
        region = tuple(map(slice, corner, np.minimum(corner + self.factor * self.size, shape)))
        points, label = draw_in_case(self.points, data, region, self.R)
        return {"image": torch.from_numpy(piece)[None], "points": points, "label": label}
