"""The one coarse look at a whole scan that all its windows share."""

from dataclasses import dataclass

import numpy as np
import torch

from baggage_seg.inferers.decision import Decision, Hearing
from baggage_seg.inferers.object_types import ObjectTypes
from baggage_seg.inferers.second_look import SecondLook
from baggage_seg.inferers.tiling import Tile, Tiling
from baggage_seg.networks import SharedCoarse, class_probabilities
from baggage_seg.networks.instance_cascade import OVERSAMPLING, InstanceModel
from baggage_seg.transforms.pooling import average_pool, crop, max_pool, repeat_cells
from baggage_seg.transforms.portraits import Portrayer
from baggage_seg.transforms.regions import Box, bounding_box, dilate, enlarged, moved, occupied_boxes
from baggage_seg.transforms.scaling import Scaling

MARGIN = 3  # cells kept round everything above the floor
BAG_CELLS, GAP = 3_000_000, 4  # a full-size scan has fewer; bags are told apart in blocks of this side


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of a scan before its first window.

    ``image`` is ``(channels, ...)``, unscaled. ``context`` is the coarse stage's probability of each class on cells
    of ``factor`` voxels, or None for a network without that stage. It is ``judged`` if a decision went into it.
    An instance cascade also gives ``types``.
    """

    image: np.ndarray
    scaling: Scaling
    tiling: Tiling
    factor: tuple[int, ...]
    context: np.ndarray | None
    judged: bool = False
    types: ObjectTypes | None = None

    def context_of(self, tile: Tile, *, rim: int = 0) -> np.ndarray:
        assert self.context is not None
        start = [first // f - rim for first, f in zip(self.tiling.start(tile), self.factor, strict=True)]
        cells = [side // f + 2 * rim for side, f in zip(self.tiling.window, self.factor, strict=True)]
        return crop(self.context, start, cells, 0)

    def shades(self, tile: Tile) -> np.ndarray:
        """For each voxel of a window, its cell's probability of any class, from 0 to 255."""
        return repeat_cells(shades_of(self.context_of(tile)), self.factor)


def shades_of(context: np.ndarray) -> np.ndarray:
    return np.rint(context.sum(0).clip(0, 1) * 255).astype(np.uint8)


def coarse_context(
    image: np.ndarray,
    network: SharedCoarse,
    scaling: Scaling,
    floor: float | None,
    second_look: SecondLook | None,
    decision: Decision | None,
    device: torch.device,
) -> tuple[np.ndarray, bool, ObjectTypes | None]:
    """Run the coarse stage round all cells above ``floor``, or over everything if there are none.

    Returns the probabilities, whether they were judged, and the object types.
    """
    pooled, multiple = average_pool(image, network.factor, scaling.padding), np.array(network.multiple)
    padding, judge = float(scaling(scaling.padding)), network.judge if decision else None

    types: list[ObjectTypes] = []

    def predict_instances(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        assert isinstance(network, InstanceModel)
        step, shape = np.floor_divide(network.factor, OVERSAMPLING), -((low - high) // multiple) * multiple
        start, shape = (low * network.factor).tolist(), (shape * OVERSAMPLING).tolist()
        block = scaling(average_pool(image, step.tolist(), scaling.padding, start=start, shape=shape))
        prediction = network.predict_coarse(torch.from_numpy(block)[None].to(device))
        if prediction.candidates:
            types.append(ObjectTypes.from_candidates(prediction.candidates, low))
        return class_probabilities(prediction.logits)[0].cpu().numpy()[(slice(None), *map(slice, high - low))]

    def look_at(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        shape = -((low - high) // multiple) * multiple
        block = scaling(crop(pooled, low.tolist(), shape.tolist(), scaling.padding))
        probabilities = class_probabilities(network.coarse(torch.from_numpy(block)[None].to(device)))[0]
        found, hearing = probabilities[(slice(None), *map(slice, high - low))].detach().cpu().numpy(), None
        if decision and judge is not None:
            height = block[0][tuple(map(slice, high - low))] - np.float32(padding)
            portrayer = Portrayer(height, image[0], scaling, network.factor, decision.spacing, low.tolist())
            hearing = Hearing(portrayer, decision.dense, judge, device)
        if second_look:
            second_look(block, found, network, padding, device, lambda: hearing and hearing.hear(found))
        if decision and hearing:
            decision(found, hearing)
        return found

    context = None
    boxes = [] if floor is None else _bags(pooled[0] > scaling.offset + floor * scaling.scale)
    for box in boxes or [tuple(slice(0, side) for side in pooled.shape[1:])]:
        first, high = np.array([(side.start, side.stop) for side in box]).T
        low = first // multiple * multiple  # keeps the strides in phase, so cropping barely changes the answer
        found = predict_instances(low, high) if isinstance(network, InstanceModel) else look_at(low, high)
        if not np.isfinite(found.sum()):
            raise FloatingPointError("the coarse stage gave NaN")
        context = np.zeros((len(found), *pooled.shape[1:]), np.float32) if context is None else context
        own = context[(slice(None), *map(slice, low, high))]
        np.maximum(own, found, out=own)
    assert context is not None
    return context, judge is not None, ObjectTypes.concatenate(types)


def _bags(dense: np.ndarray) -> list[Box]:
    """The box round the true cells. One that is larger than any bag is parted at its empty planes, as on a belt."""
    box = bounding_box(dense, margin=MARGIN)
    if box is None or dense[box].size <= BAG_CELLS:
        return [box] if box else []
    bags = []
    for block in occupied_boxes(dilate(max_pool(dense, (GAP,) * 3))):
        roomy = enlarged(block, (GAP,) * 3)
        if tight := bounding_box(dense[roomy], margin=MARGIN):
            bags.append(moved(tight, roomy))
    return bags
