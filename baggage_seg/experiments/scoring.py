"""Score a trial's model on the test scans, as the paper does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baggage_seg.data.store import StoredCase
from baggage_seg.metrics import score_scan
from baggage_seg.metrics.boxes import PAPER_MARGIN
from baggage_seg.metrics.parts import BOX_MARGIN
from baggage_seg.metrics.sampled import sampled_iou
from baggage_seg.metrics.summary import mean_of_known
from baggage_seg.pipeline import Model
from baggage_seg.report.voxel_clouds import voxel_cloud
from baggage_seg.transforms.pooling import max_pool
from baggage_seg.transforms.regions import bounding_box


def score_trial(model: Model, cases: Sequence[StoredCase], *, near_label: bool) -> tuple[dict[str, Any], np.ndarray]:
    """The mean figures, and a ``voxel_cloud`` of the first case. Each case holds an object.

    ``near_label`` scores exactly, but only the label's box plus 50 voxels. Otherwise the IoU is sampled from the whole
    scan, at the resolution of the network's labels.
    """
    ious, boxes, cloud = [], [], np.zeros(0)
    for case in cases:
        label = case.array("label")[...]
        box = bounding_box(label, margin=BOX_MARGIN) if near_label else None
        mask, label = model.judge_case(case, box).array, label[box or ...]
        score, cell = score_scan(mask, label, box_margin=PAPER_MARGIN), getattr(model.network, "cell", (1, 1, 1))
        ious.append(score.whole.iou if near_label else sampled_iou(max_pool(mask, cell), max_pool(label, cell)))
        boxes.append(score.box_iou)
        if case is cases[0]:
            cloud = voxel_cloud(mask, label, model.plan.spacing)
    return {"iou": mean_of_known(ious), "box_iou": mean_of_known(boxes)}, cloud
