"""The inferer that follows from a plan."""

from typing import Any

import numpy as np

from baggage_seg.data.plan import Plan
from baggage_seg.inferers import Decision, SecondLook
from baggage_seg.inferers.occupancy import OccupancyInferer
from baggage_seg.inferers.sliding_pyramid import SlidingPyramidInferer
from baggage_seg.networks import LocalONet, SuperResolutionONet
from baggage_seg.pipeline.model_folder import ModelPlan

ScanInferer = SlidingPyramidInferer | OccupancyInferer
DOUBT_BESIDE_A_JUDGE = (0.2, 0.9)  # a second look outside these gained nothing on validation bags
BATCH_VOXELS = 16 * 32**3
WITHOUT_WINDOWS = (LocalONet.__name__, SuperResolutionONet.__name__)


def planned_inferer(plan: Plan) -> ScanInferer:
    """A bundle that is not trained yet has only a dataset's kind of plan."""
    looks, network = (plan.looks, plan.network.name) if isinstance(plan, ModelPlan) else (0, None)
    up, cell = int(np.argmax(plan.augmentation.degrees)), plan.cell_spacing
    judged = isinstance(plan, ModelPlan) and "judge" in plan.network.arguments
    doubt = DOUBT_BESIDE_A_JUDGE if judged else SecondLook.doubt
    coarse: dict[str, Any] = {
        "floor": plan.intensity.floor,
        "second_look": SecondLook(looks, plan.intensity.core, up, cell, doubt) if looks else None,
        "decision": Decision(plan.intensity.core, cell) if plan.judges_things else None,
        "mixed": True,
    }
    if network in WITHOUT_WINDOWS:
        return OccupancyInferer(**coarse)
    batch = max(1, BATCH_VOXELS // int(np.prod(plan.window)))
    return SlidingPyramidInferer(plan.window, batch, plan.overlap, levels=plan.levels, factor=plan.factor, **coarse)
