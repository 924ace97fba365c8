import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import nn

from baggage_seg.inferers import SecondLook
from baggage_seg.networks import SharedCoarse
from baggage_seg.transforms.poses import flat_pose

SHAPE = (60, 52, 56)
seeds, axes = st.integers(0, 1000), st.integers(0, 2)


class Rule(nn.Module):
    """Calls every dense cell a threat; if ``fooled``, only in a view where the dense cells do not lie flat."""

    def __init__(self, *, fooled=False):
        super().__init__()
        self.fooled, self.views = fooled, 0

    def forward(self, x):
        self.views += len(x)
        lies_flat = (x > 0.5).any(4).any(2).sum(2).max() <= 9
        return (x - 0.5) * 20 - 100 * (self.fooled and lies_flat)


def slab(seed, halves=(18, 3, 9), centre=(30, 26, 28), spacing=(1, 1, 1)):
    offsets = (np.indices(SHAPE).T - centre) * spacing
    return (abs(offsets @ Rotation.random(rng=seed).as_matrix()) <= halves).all(-1).T


def look(inside, rule, first=None, **settings):
    cells = ndimage.gaussian_filter(inside[None].astype(np.float32), 0.5)
    seen = (inside if first is None else first)[None].astype(np.float32)
    network = SharedCoarse(rule, nn.Identity(), factor=(4, 4, 4), multiple=(8, 8, 8))
    SecondLook(dense=0.5, **settings)(cells, seen, network, 0.0, torch.device("cpu"))
    return seen[0]


@given(seeds, axes, st.sampled_from([(1, 1, 1), (1.5, 1, 1), (1, 1, 1.25)]))
def test_the_flat_pose_turns_a_slab_back_to_its_sides(seed, up, spacing):
    cells = np.argwhere(slab(seed, spacing=spacing))
    sides = np.ptp(cells @ np.linalg.inv(flat_pose(cells, up, spacing)).T * spacing, axis=0)
    np.testing.assert_allclose(sides, np.insert([36, 18], up, 6), atol=2)


@given(seeds, axes)
def test_an_answer_comes_back_to_the_cells_that_it_is_about(seed, up):
    bent = slab(seed) | (slab(seed, (6, 3, 17)) & (np.indices(SHAPE)[0] > 30))
    found = look(bent, Rule(), first=0.6 * bent, up=up)
    assert ((found > 0.5) & bent).sum() / ((found > 0.5) | bent).sum() > 0.95
    assert found[bent].mean() > 0.8


def test_what_fools_the_network_only_when_tilted_is_dismissed():
    assert look(slab(3), Rule(fooled=True)).max() < 0.3


def test_a_faint_suspect_is_confirmed():
    assert look(slab(3), Rule(), first=0.2 * slab(3))[slab(3)].mean() > 0.7


@pytest.mark.parametrize(("logit", "views"), [(-5.0, 1), (0.0, 4), (5.0, 1)])
def test_only_doubt_costs_more_looks(logit, views):
    rule = Rule()
    rule.register_forward_hook(lambda _, inputs, output: torch.full_like(output, logit))
    look(slab(3), rule)
    assert rule.views == views


def test_suspects_beyond_the_limit_stay_as_first_seen():
    crowd = np.zeros(SHAPE, bool)
    for z in range(2, 56, 12):
        for x in range(2, 52, 12):
            crowd[z : z + 4, 20:24, x : x + 4] = True
    rule = Rule()
    rule.register_forward_hook(lambda _, inputs, output: torch.full_like(output, -9.0))
    kept = look(crowd, rule) == 1
    assert ndimage.label(kept)[1] == 25 - rule.views == 17
