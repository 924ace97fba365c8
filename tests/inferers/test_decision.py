import numpy as np
import pytest
import torch
from scipy import special
from torch import nn

from baggage_seg.inferers import Decision, SlidingPyramidInferer
from baggage_seg.inferers.decision import MOST_JUDGED, Hearing, sharpened
from baggage_seg.networks import SharedCoarse
from baggage_seg.networks.averaging import averaged
from baggage_seg.transforms.portraits import Portrayer
from baggage_seg.transforms.scaling import Scaling

STEEL, ALLOY = np.s_[4:10, 4:10, 4:24], np.s_[10:16, 4:10, 4:24]  # they touch along a whole face


class ByDensity(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = 0

    def forward(self, wide, close, facts):
        self.seen += len(facts)
        return 16 * (facts[:, 0] - 0.75)


class Follow(nn.Module):
    """A fine stage that is sure of all metal where the context gives it any chance."""

    def forward(self, x):
        return torch.where((x[:, :1] > 0.2) & (x[:, 1:] > 0.3), 9.0, -9.0)


def scene():
    height = np.zeros((24, 16, 32), np.float32)
    height[STEEL], height[ALLOY] = 1, 0.5
    return height


def decided(height, seen, judge=None, **settings):
    seen = seen.astype(np.float32)
    portrayer = Portrayer(height, height, Scaling(), (1, 1, 1), (1, 1, 1))
    Decision(0.2, **settings)(seen, Hearing(portrayer, 0.2, judge or ByDensity(), torch.device("cpu")))
    return seen


def test_each_cell_gets_the_stated_blend():
    height = scene()
    logits = np.random.default_rng(0).uniform(-1, 3, height.shape)
    seen = decided(height, special.expit(logits)[None], pooling=0.5, judging=0.25)[0]
    for box, verdict in ((STEEL, 4), (ALLOY, -4)):
        wanted = 0.75 * (logits[box] + logits[box].mean()) / 2 + 0.25 * verdict
        np.testing.assert_allclose(special.logit(seen[box]), wanted, atol=1e-3)


def test_the_rim_follows_its_thing_and_other_light_cells_are_doubted():
    seen = decided(scene(), np.full((1, 24, 16, 32), 0.6))[0]
    assert seen[3, 6, 10] == pytest.approx(seen[4, 6, 10]) and seen[3, 6, 10] > 0.8
    assert seen[16, 6, 10] == pytest.approx(seen[15, 6, 10]) and seen[16, 6, 10] < 0.3
    np.testing.assert_allclose(special.logit(np.r_[seen[:3], seen[17:]]), special.logit(0.6) - 2, atol=1e-4)


def test_sharpening_doubles_the_logit_of_all_classes_together():
    seen = np.random.default_rng(0).dirichlet([1, 1, 1], 50)[:, :2]
    np.testing.assert_allclose(special.logit(sharpened(seen).sum(1)), 2 * special.logit(seen.sum(1)), atol=1e-6)


def test_classes_keep_their_shares():
    seen = decided(scene(), np.ones((2, 24, 16, 32)) * np.reshape([0.15, 0.45], (2, 1, 1, 1)))
    np.testing.assert_allclose(seen[1], 3 * seen[0], rtol=1e-4)
    assert 0.8 < seen.sum(0)[STEEL].min() <= seen.sum(0).max() <= 1


def test_suspects_beyond_the_limit_keep_the_coarse_answer():
    height, judge = np.zeros((30, 8, 30), np.float32), ByDensity()
    for z, x in np.ndindex(5, 5):
        height[6 * z : 6 * z + 4, 2:6, 6 * x : 6 * x + 4] = 0.5
    seen = decided(height, 0.7 * (height[None] > 0), judge)
    assert np.isclose(seen, 0.7).sum() == 64 * (25 - MOST_JUDGED)


@pytest.mark.parametrize("height", [scene(), 0 * scene()])
def test_a_bag_without_suspects_costs_no_judging(height):
    judge = ByDensity()
    assert decided(height, np.full((1, *height.shape), 1e-3), judge).max() < 0.01 and judge.seen == 0


def test_a_judge_that_gives_nan_is_not_passed_over():
    with pytest.raises(FloatingPointError, match="judge"):
        decided(scene(), np.full((1, 24, 16, 32), 0.6), lambda wide, close, facts: facts[:, 0] * np.nan)


def fooled_network():
    coarse = nn.Conv3d(1, 1, 1)
    nn.init.zeros_(coarse.weight), nn.init.constant_(coarse.bias, 0.5)
    return SharedCoarse(coarse, Follow(), factor=(2, 2, 2), multiple=(1, 1, 1), judge=ByDensity())


def test_the_judge_takes_a_touching_thing_out_of_the_mask_and_sets_the_confidence():
    scan = np.pad(scene(), ((12, 0), (10, 0), (14, 0))).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    decision = Decision(0.2, judging=0.5)
    plain, judged = (
        SlidingPyramidInferer(16, floor=0.1, decision=given).labels(scan, fooled_network())
        for given in (None, decision)
    )
    np.testing.assert_array_equal(plain.mask, scan > 0)
    assert judged.mask[scan == 1].all() and judged.mask[scan == 0.5].mean() < 0.1
    assert plain.confidence[scan == 1].min() == 255
    np.testing.assert_allclose(judged.confidence[scan == 1] / 255, special.expit((0.5 + 4) / 2), atol=0.01)


def test_an_ensemble_tells_each_judge_densities_on_its_own_scale():
    members = [fooled_network(), fooled_network(), SharedCoarse(nn.Identity(), Follow(), factor=(2, 2, 2))]
    jury = averaged(members, [(1, 0), (2, 0), (5, 0)], levels=2, mirror=False).judge
    assert jury(None, None, torch.tensor([[1.0, 1.0]])).item() == pytest.approx((4 + 20) / 2)
