"""A scan in the compact form from which the instance cascade's training samples are drawn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from baggage_seg.data.plan import Plan
from baggage_seg.networks.instance_cascade import OVERSAMPLING
from baggage_seg.transforms.pooling import average_pool, crop
from baggage_seg.transforms.regions import bounding_box, enlarged
from baggage_seg.transforms.scaling import Scaling

WINDOW_COUNT, ON_OBJECT = 32, 0.7  # fine windows kept for each scan, and the fraction of them on a labelled object
MARGIN = 6  # coarse voxels kept around the dense material
UNKNOWN_TYPE = -1


@dataclass(frozen=True, eq=False)
class TrainingScan:
    """Arrays, or tensors after ``move_to``. It takes about 15 MB for a full-size bag.

    Args:
        image: Scaled float16 intensities, pooled by ``factor // OVERSAMPLING``.
        ids: The uint8 instance id of each voxel of ``image``. Without ``has_instances``, it is the class number.
        classes, types: The class number and the object-type index of each of the 256 ids.
        windows, window_labels: ``(n, z, y, x)`` scaled intensities and class numbers at full resolution.
        window_starts: The first coarse voxel of each window, as an ``(n, 3)`` array.
        has_instances: Whether every object has its own id, as in a simulated bag.
        has_classes: Whether the class numbers are those of the plan.
    """

    image: Any
    ids: Any
    classes: Any
    types: Any
    windows: Any
    window_labels: Any
    window_starts: np.ndarray
    has_instances: bool
    has_classes: bool = True

    @classmethod
    def from_arrays(
        cls,
        image: np.ndarray,
        ids: np.ndarray,
        *,
        classes: np.ndarray,
        types: np.ndarray | None,
        scaling: Scaling,
        plan: Plan,
        rng: np.random.Generator,
    ) -> TrainingScan:
        """``image`` and ``ids`` are at the plan's spacing. ``types`` is None where the ids are no instances."""
        factor = np.array(plan.factor)
        step = factor // OVERSAMPLING
        pooled = scaling(average_pool(image, step.tolist(), scaling.padding)).clip(min=0)
        pooled_ids = ids[tuple(slice(None, None, side) for side in step)]
        on_cells = np.s_[::OVERSAMPLING, ::OVERSAMPLING, ::OVERSAMPLING]
        is_labelled, is_dense = classes[pooled_ids[on_cells]] > 0, pooled[on_cells] > plan.intensity.solid
        box = bounding_box(is_labelled | is_dense, margin=MARGIN) or tuple(slice(0, side) for side in is_dense.shape)
        pools = [np.argwhere(mask) for mask in (is_labelled, is_dense)]
        pools = [pool for pool in pools if len(pool)] or [np.zeros((1, 3), int)]
        centres = np.array([rng.choice(pools[-(rng.random() > ON_OBJECT)]) for _ in range(WINDOW_COUNT)])
        starts = centres - rng.integers(0, plan.window // factor, centres.shape)
        windows, window_ids = (
            np.stack([crop(array, start, plan.window, fill) for start in (starts * factor).tolist()])
            for array, fill in ((image, scaling.padding), (ids, 0))
        )
        region = enlarged(box, (OVERSAMPLING,) * 3)
        return cls(
            pooled[region].astype(np.float16),
            pooled_ids[region].copy(),
            classes,
            np.full(256, UNKNOWN_TYPE) if types is None else types,
            scaling(windows).astype(np.float16),
            classes[window_ids],
            starts - [side.start for side in box],
            has_instances=types is not None,
        )

    def move_to(self, device: torch.device) -> TrainingScan:
        names = ("image", "ids", "classes", "types", "windows", "window_labels")
        tensors: dict[str, Any] = {name: torch.from_numpy(getattr(self, name)).to(device) for name in names}
        return replace(self, **tensors)
