import numpy as np
import pytest
import torch
from torch.nn import functional as F

from baggage_seg.data.instance_crops import InstanceCropSampler, compute_grouping_targets
from baggage_seg.data.training_scans import TrainingScan
from baggage_seg.engines.stages import sample_context
from baggage_seg.engines.starting_point import CASCADE_PLAN
from baggage_seg.networks.shared_coarse import enlarge
from baggage_seg.transforms.scaling import Scaling

PLAN = CASCADE_PLAN.changed({"crop": [48, 48, 48]})


@pytest.fixture(scope="module")
def scan():
    """A labelled block of type 2, and a lighter unlabelled one of type 4 that touches it."""
    ids = np.zeros((200, 150, 180), np.uint8)
    ids[70:130, 60:90, 50:100], ids[70:110, 60:90, 100:130] = 1, 2
    image = np.array([1000, 13000, 2500], np.int16)[ids]
    classes, types = np.zeros(256, np.uint8), np.full(256, -1)
    classes[1], types[1:3] = 1, (2, 4)
    options = {"scaling": Scaling(1000, 15000, 1000), "plan": PLAN, "rng": np.random.default_rng(0)}
    return TrainingScan.from_arrays(image, ids, classes=classes, types=types, **options).move_to("cpu")


def compute_iou(first, second):
    return ((first & second).sum() / (first | second).sum()).item()


@pytest.mark.parametrize("seed", range(6))
def test_the_image_targets_and_windows_of_a_crop_are_aligned(scan, seed):
    batch = InstanceCropSampler(PLAN)([scan], np.random.RandomState(seed))
    pooled, labelled = F.avg_pool3d(batch["image"], 2), batch["label"] > 0.5
    assert compute_iou(pooled > 0.5 * pooled[batch["label"] == 1].median(), labelled) > 0.8
    assert (batch["types"][labelled] == 2).float().mean() > 0.9
    context = enlarge(sample_context(batch["label"].logit(1e-4), batch["window_points"]), PLAN.factor)
    assert compute_iou(context > 0.5, batch["window_labels"][0] > 0) > 0.9
    assert torch.equal(batch["windows"] > 0.4, batch["window_labels"] > 0)


def test_seeds_keep_one_coarse_voxel_from_each_side_of_a_contact():
    ids = torch.zeros(1, 1, 8, 8, 24)
    ids[..., 2:6, 2:6, 2:12], ids[..., 2:6, 2:6, 12:20] = 7, 3
    foreground, seeds = compute_grouping_targets(ids)[0, :, 1, 1].int().tolist()
    assert foreground == [0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0]
    assert seeds == [0, 1, 1, 1, 1, 0, 0, 1, 1, 1, 0, 0]
