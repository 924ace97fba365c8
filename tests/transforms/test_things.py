import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from baggage_seg.transforms.donors import Donors
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.portrait_samples import LabelledThing, draw_portraits
from baggage_seg.transforms.portraits import FACE, LAYER_SCALES, SIDE, SLICES, Portrayer
from baggage_seg.transforms.scaling import Scaling
from baggage_seg.transforms.things import find_things

SHAPE = (96, 88, 92)
seeds = st.integers(0, 1000)


def turned(seed, spacing=(1, 1, 1), shape=SHAPE):
    """Each voxel's place from the middle, along three turned axes."""
    offsets = (np.moveaxis(np.indices(shape, np.float32), 0, -1) - np.array(shape) / 2) * spacing
    return np.moveaxis(offsets @ Rotation.random(rng=seed).as_matrix(), -1, 0)


def portrait_of(image, factor=2, spacing=(1, 1, 1)):
    height = average_pool(image, (factor,) * 3, 0)
    things = find_things(height, 0.2)
    return Portrayer(height, image, Scaling(), (factor,) * 3, spacing)(things.cells_of(things.sizes.argmax()))


@given(seeds)
def test_things_that_lie_apart_are_the_connected_parts(seed):
    rng, height = np.random.default_rng(seed), np.zeros((30, 20, 30), np.float32)
    for z, y, x in 10 * np.argwhere(rng.random((3, 2, 3)) < 0.5):
        depth, rows, columns = rng.integers(3, 10, 3)
        height[z : z + depth, y : y + rows, x : x + columns] = rng.uniform(0.3, 2)
    things, (numbered, count) = find_things(height, 0.2), ndimage.label(height)
    assert len(things.cells) == np.count_nonzero(height)
    assert len(things.sizes) == count == len(set(zip(things.numbers, numbered[tuple(things.cells.T)], strict=True)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("gap", "density"), [(0, 0.6), (2, 1)])
def test_crossed_rods_whose_cells_touch_are_two_things(seed, gap, density):
    u, v, w = turned(seed)
    first = average_pool((np.hypot(u - 9 - gap, w) < 9) & (abs(v) < 38), (4, 4, 4), 0)
    second = average_pool((np.hypot(u + 9, v) < 9) & (abs(w) < 38), (4, 4, 4), 0) * density
    assert ndimage.label(first + second > 0.2)[1] == 1
    things = find_things(first + second, 0.2)
    assert sorted(things.means(first[tuple(things.cells.T)] > second[tuple(things.cells.T)]).round(1)) == [0, 1]


@pytest.mark.parametrize(("value", "sizes"), [(0, []), (1, [120])])
def test_an_empty_scan_has_no_thing_and_a_full_one_is_one(value, sizes):
    assert find_things(np.full((4, 5, 6), value, np.float32), 0.2).sizes.tolist() == sizes


@pytest.mark.parametrize(("seed", "spacing"), [(0, (1, 1, 1)), (1, (1, 1, 1)), (2, (1.25, 1, 0.8))])
def test_a_slab_in_any_pose_shows_its_own_sides(seed, spacing):
    thin, middle, long = abs(turned(seed, spacing))
    wide, _, facts = portrait_of(0.7 * ((thin < 5) & (middle < 14) & (long < 30)), spacing=spacing)
    thickness = (wide[FACE].float() * torch.tensor(LAYER_SCALES)[:, None, None]).sum(0)
    assert facts.tolist() == pytest.approx([0.7, 1], abs=0.01)
    assert thickness[16:24, 24:40].mean() == pytest.approx(5, rel=0.1)
    for picture, rows in ((thickness, 14), (wide[SIDE], 5), (wide[SLICES][1], 14)):
        inside = picture > picture[18:22, 24:40].mean() / 2
        assert [inside[:, 32].sum(), inside[20].sum()] == pytest.approx([rows, 30], abs=1.5)


def test_a_long_thing_is_shrunk_to_fit():
    image = np.zeros((120, 12, 12), np.float32)
    image[4:117, 3:9, 4:8] = 1
    wide, _, facts = portrait_of(image, factor=1)
    assert facts[1] == pytest.approx(2)
    assert wide[SIDE][:, [0, -1]].max() == 0 < wide[SIDE][:, [4, -5]].amax(0).min()


def test_the_close_cuts_show_what_pooling_hides():
    solid = np.zeros(SHAPE, np.float32)
    solid[8:88, 12:76, 20:72] = 1
    ribbed = solid * np.where(np.arange(SHAPE[0]) % 4 < 2, 1.4, 0.6)[:, None, None]
    plain, fine = portrait_of(solid, factor=4), portrait_of(ribbed, factor=4)
    torch.testing.assert_close(plain.wide, fine.wide)
    assert plain.close.float().std() < 0.02 and fine.close[0].float().std() > 0.2


@pytest.mark.parametrize("shares", [(0.0, 1.0), (1.0,), (0.1,)])
def test_samples_keep_their_labels_and_follow_the_seed(shares):
    portrait = portrait_of(1.0 * (abs(turned(0)) < 12).all(0))
    gallery = Donors([LabelledThing(portrait, 100, share) for share in shares])
    first, again = (draw_portraits(gallery, 40, np.random.RandomState(0)) for _ in range(2))
    torch.testing.assert_close(first, again, atol=0, rtol=0)
    torch.testing.assert_close(first["portrait_labels"], torch.tensor(shares)[first["portrayed"]])
    assert set(first["portrayed"].tolist()) == set(range(len(shares)))
    masses = first["wide"][:, FACE].sum((1, 2, 3)) / portrait.wide[FACE].float().sum()
    assert masses.min() > 0.4 and masses.max() < 2.5 and len(masses.unique()) == 40
