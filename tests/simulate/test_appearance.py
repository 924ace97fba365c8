import numpy as np
import pytest
from scipy import ndimage

from baggage_seg.simulate.appearance import Look, _box_sums
from baggage_seg.simulate.assemblies import tube
from baggage_seg.simulate.bag import is_plain_block
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import box, rod


def at(model, point):
    index = tuple((point - model.origin).astype(int)[::-1])
    return model.density[index], model.body[index]


@pytest.fixture
def s():
    return Sketch(np.random.default_rng(0))


@pytest.mark.parametrize("reach", [1, 2, 3])
def test_box_sums_are_scipys(reach):
    mask = np.pad(np.random.default_rng(reach).random((9, 12, 15)) < 0.9, reach)
    expected = ndimage.convolve(mask.astype(int), np.ones((2 * reach + 1,) * 3, int), mode="constant")
    assert np.array_equal(_box_sums(mask, reach), expected.ravel())


def test_fusing_fills_narrow_bores_and_gaps_but_not_wide_ones(s):
    tube(s, "steel", [((0, 0, 0), (60, 0, 0))], 9, 4)
    tube(s, "steel", [((0, 60, 0), (60, 60, 0))], 20, 4)
    s.add("steel", box((30, -30, 0), (60, 18, 20)), box((30, -50, 0), (60, 18, 20)))
    crisp, fused = s.render(), s.render(Look(fusing=1, bloom=0.4))
    assert at(crisp, (30, 0, 0)) == pytest.approx((0, 1), abs=0.01)
    assert at(crisp, (30, -40, 0)) == (0, 0)
    for point in ((30, 0, 0), (30, -40, 0)):
        assert at(fused, point) == pytest.approx((s.densities["steel"], 1), rel=0.05)
    assert at(fused, (30, 60, 0))[0] < 1


def test_schemes_change_materials_and_packaging_is_never_metal_or_labelled(s):
    s.wrap("polymer", box((0, 40, 0), (20, 20, 20)))
    s.add("wood", box((0, 0, 0), (60, 20, 20)))
    s.add("steel", box((60, 0, 0), (60, 20, 20)))
    ends = ((-25, -8, 0), (85, 8, 0))
    for scheme, metal_ends in {"as designed": 1, "one metal": 2, "light part": 1, "light end": 1}.items():
        model = s.render(Look(scheme=scheme))
        assert sum(at(model, end)[0] > 5000 for end in ends) == metal_ends
        assert at(model, (0, 40, 0)) == pytest.approx((s.densities["polymer"], 0))


def test_a_lone_block_is_no_clutter_but_one_with_a_handle_is(s):
    s.add("steel", box((0, 0, 0), (70, 35, 30), rounding=3))
    assert is_plain_block(s.render())
    s.add("wood", rod((0, 0, 0), (0, 200, 0), 10))
    assert not is_plain_block(s.render())
