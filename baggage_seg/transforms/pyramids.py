"""The HiLo paper's preprocessing and pyramid sampling, as MONAI dictionary transforms."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable, Transform
from monai.utils import ensure_tuple_rep

from baggage_seg.transforms.levels import measure_levels
from baggage_seg.transforms.points import PointDraw
from baggage_seg.transforms.pooling import Sliceable, crop, pyramid
from baggage_seg.transforms.regions import bounding_box
from baggage_seg.transforms.scaling import Scaling
from baggage_seg.transforms.tensors import like, voxels_of

PAPER_SCALE = 50_000.0
PAPER_SLICES = 640


def _air(image: Sliceable) -> float:
    return measure_levels(image[(0,) * (len(image.shape) - 3) + (...,)]).air


class NormalizeScand(MapTransform):
    """``(value - offset) / scale`` as float32. The defaults are the paper's."""

    def __init__(self, keys: KeysCollection, *, scale: float = PAPER_SCALE, offset: float = 0.0) -> None:
        super().__init__(keys)
        self.scaling = Scaling(offset, scale)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = like(data[key], self.scaling(voxels_of(data[key])))
        return result


class PadOrCapd(Transform):
    """Pad a scan and its label at the end to ``slices``, or cut them there. For training only: cutting loses voxels.

    Args:
        axis: The spatial axis along the belt: 0 for (z, y, x) arrays, 2 for MONAI's (x, y, z).
        padding: The scan's value in added slices. The default is its air; the paper uses 0.
    """

    def __init__(
        self,
        image_key: Hashable = "image",
        label_key: Hashable | None = "label",
        *,
        slices: int = PAPER_SLICES,
        axis: int = 0,
        padding: float | None = None,
    ) -> None:
        self.image_key, self.label_key = image_key, label_key
        self.slices, self.axis, self.padding = slices, axis, padding

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        image = voxels_of(data[self.image_key])
        shape = list(image.shape[-3:])
        shape[self.axis] = self.slices
        fills = {self.image_key: _air(image) if self.padding is None else self.padding}
        if self.label_key is not None:
            fills[self.label_key] = 0
        cut = {key: like(data[key], crop(voxels_of(data[key]), (0, 0, 0), shape, fill)) for key, fill in fills.items()}
        return {**data, **cut}


class RandPyramidd(Randomizable, Transform):
    """One pyramid of the scan, its levels stacked as channels, and the label of the finest window.

    Scan and label may have a channel axis or not. An item of ``data.load_case`` brings its own ``scaling``,
    which is applied to the pyramid, and its ``label_box``.

    Args:
        window: The side w of every level.
        factor: The pooling d between two levels.
        redraw: The chance that a window without a labelled voxel is drawn again. The paper uses 0.9.
        region: Where centres lie: in the whole ``scan``, or only in the label's ``box`` if it has one.
        slices: Centres lie only in this many first slices, as when the paper caps a scan.
        padding: The value outside the scan. The default is its air; the paper uses 0.
        points: Draws the sample's ``points`` in the finest window. Its label is then that of the points.

    Example:
        >>> scan = {"image": np.ones((1, 40, 50, 60)), "label": np.zeros((1, 40, 50, 60))}
        >>> RandPyramidd(window=16, factor=2, levels=3)(scan)["image"].shape
        torch.Size([3, 16, 16, 16])
    """

    needs_pooled_level = False  # ``QueuedBatches`` then keeps no voxels in its queue

    def __init__(
        self,
        image_key: Hashable = "image",
        label_key: Hashable = "label",
        *,
        window: int | Sequence[int] = 32,
        factor: int | Sequence[int] = 2,
        levels: int = 2,
        redraw: float = 0.9,
        region: Literal["scan", "box"] = "scan",
        slices: int | None = None,
        padding: float | None = None,
        points: PointDraw | None = None,
    ) -> None:
        if not 0 <= redraw < 1 or region not in ("scan", "box") or levels < 1:
            raise ValueError("redraw must lie in [0, 1), region be 'scan' or 'box', and levels be at least 1")
        self.image_key, self.label_key, self.points = image_key, label_key, points
        self.window, self.factor = ensure_tuple_rep(window, 3), ensure_tuple_rep(factor, 3)
        self.levels, self.redraw, self.region, self.slices, self.padding = levels, redraw, region, slices, padding

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        image, label = voxels_of(data[self.image_key]), voxels_of(data[self.label_key])
        low, high = self._bounds(data, label)
        while True:
            start = (self.R.randint(low, high) - np.floor_divide(self.window, 2)).tolist()
            target = crop(label, start, self.window, 0)
            if target.any() or self.R.rand() >= self.redraw:
                break
        scaling = data.get("scaling")
        padding = self.padding if self.padding is not None else scaling.padding if scaling else _air(image)
        stack = pyramid(image, start, self.window, factor=self.factor, levels=self.levels, fill=padding)
        sample: dict[Hashable, Any] = {
            self.image_key: torch.from_numpy(scaling(stack) if scaling else stack),
            self.label_key: torch.from_numpy(target.reshape(-1, *self.window).copy()),
            "start": torch.tensor(start),
        }
        if self.points:
            sample["points"], sample[self.label_key] = self.points(target.reshape(self.window), self.R)
        return sample

    def _bounds(self, data: Mapping[Any, Any], label: Any) -> tuple[np.ndarray, np.ndarray]:
        sides = label.shape[-3:]
        box = None
        if self.region == "box":
            box = data["label_box"] if "label_box" in data else bounding_box(label.reshape(-1, *sides).any(0))
        low, high = np.array([(side.start, side.stop) for side in box] if box else [(0, side) for side in sides]).T
        if self.slices is not None and high[0] > self.slices:
            low[0], high[0] = (low[0] if low[0] < self.slices else 0), self.slices
        return low, high
