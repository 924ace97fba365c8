import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from monai.data import MetaTensor
from scipy import ndimage

from baggage_seg.transforms import PoseRange, RandThreatProjectiond, Scaling, cut_objects
from baggage_seg.transforms.cutouts import Cutter, find_sites
from baggage_seg.transforms.insertion import Insertion
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.regions import dilate

AIR, STEEL = 1000, 13000
seeds = st.integers(0, 10_000)


def empty_bag(seed=0):
    image = np.random.default_rng(seed).normal(AIR, 5, (128, 96, 130))
    image[8:-8, 24:-8, 8:-8] += 250
    return image.astype(np.uint16), np.zeros(image.shape, np.uint8)


def donor():
    """An L-shaped threat of value 7, touched by a hammer with a light handle."""
    image, label = empty_bag()
    label[20:56, 32:44, 20:32] = label[20:32, 32:44, 20:48] = 7
    image[label > 0] = image[56:80, 32:48, 20:36] = STEEL
    image[64:72, 36:44, 36:70] = 2300
    return image, label


CUTOUTS = cut_objects(*donor())


@given(seeds)
def test_dilation_matches_scipy(seed):
    mask = np.random.default_rng(seed).random((7, 1, 9)) < 0.05
    np.testing.assert_array_equal(dilate(mask), ndimage.binary_dilation(mask, np.ones((3, 3, 3))))


def test_touching_objects_are_cut_apart_and_a_tool_keeps_its_handle():
    threat, tool = CUTOUTS
    assert threat.values == (7,)
    assert threat.layers[1].float().sum() == (threat.layers[0] > 5).sum() == np.count_nonzero(donor()[1])
    assert 0.8 * 24 * 16 * 16 < (tool.layers[0] > 5).sum() <= 24 * 16 * 16
    assert (tool.layers[0].float() - 1.3).abs().lt(0.01).sum() == 8 * 8 * 34


def test_a_tray_of_cartridges_is_one_object_and_also_comes_fused():
    image, label = empty_bag()
    for z, x in np.ndindex(4, 4):
        label[30 + 11 * z : 38 + 11 * z, 32:60, 30 + 11 * x : 38 + 11 * x] = 1
    image[label > 0] = STEEL
    loose, fused = cut_objects(image, label)
    assert loose.layers[1].float().sum() == 16 * 8 * 8 * 28
    assert fused.layers[1].float().sum() == 41 * 41 * 28


def test_a_pooled_object_in_a_new_pose_is_as_sharp_as_a_scanned_one():
    """Against turning the scan at full resolution with SciPy, and pooling that."""

    class Turn(PoseRange):
        def draw(self, rng, exact=False):
            return matrix

    image, label = donor()
    matrix, scaling = PoseRange((40, 40, 40)).draw(np.random.RandomState(1)), Scaling(AIR, 1000, AIR)
    layers = np.stack([scaling(average_pool(image, (4,) * 3, AIR)), average_pool(label > 0, (4,) * 3, 0)])
    (site,), _ = find_sites(layers, 1, most=1)
    (cutout,) = Cutter(image, label, scaling, (7,), 1, (4,) * 3, (4,) * 3)(site)
    placed = Insertion(Turn())(np.zeros((32,) * 3, bool), cutout, np.random.RandomState(0), np.full((1, 3), 16))
    offset = ndimage.center_of_mass(label) - matrix @ np.full(3, 64)
    expected = average_pool(
        ndimage.affine_transform((label > 0) * 1.0, matrix, offset, (128,) * 3, order=1), (4,) * 3, 0
    )
    assert placed.layers[1].sum() == pytest.approx(expected.sum(), rel=0.03)
    assert np.square(placed.layers[1]).sum() == pytest.approx(np.square(expected).sum(), rel=0.08)


@settings(max_examples=8)
@given(seeds)
def test_a_threat_goes_whole_into_free_room_inside_the_bag(seed):
    image, label = empty_bag(seed)
    image[8:50, 24:-8, 8:-8] = 3000
    before = image.copy()
    project = RandThreatProjectiond(cutouts=CUTOUTS, threats=(1, 1), harmless=(0, 0)).set_random_state(seed)
    result = project({"image": image, "label": label})
    threat = result["label"] == 7
    assert result["projected"] == 1
    assert 0.7 < threat.sum() / np.count_nonzero(donor()[1]) < 1.4
    assert threat[50:-8, 24:-8, 8:-8].sum() > 0.95 * threat.sum()
    steel = result["image"] > 0.55 * np.median(result["image"][threat])
    assert (steel & threat).sum() > 0.9 * (steel | threat).sum()
    np.testing.assert_array_equal(image, before)


def test_harmless_objects_get_no_label_and_streaks_stay_in_the_metals_slices():
    image, label = empty_bag()
    project = RandThreatProjectiond(cutouts=CUTOUTS, threats=(0, 0), harmless=(1, 1)).set_random_state(0)
    result = project({"image": image, "label": label})
    change = result["image"].astype(int) - image
    with_metal = (change > 5000).any((1, 2))
    assert with_metal.any() and not result["label"].any()
    assert change[with_metal, :16].std() > 2  # in the air above the bag
    assert not change[~ndimage.binary_dilation(with_metal, iterations=12), :16].any()


def test_monais_axis_order_gives_the_same_bag():
    image, label = (array.astype(np.float32) for array in empty_bag())
    plain = RandThreatProjectiond(cutouts=CUTOUTS, threats=(1, 1)).set_random_state(3)({"image": image, "label": label})
    project = RandThreatProjectiond(cutouts=[c.transposed() for c in CUTOUTS], threats=(1, 1), axis=2)
    affine = torch.diag(torch.tensor([-1.0, -1, 1, 1]))
    tensors = {"image": MetaTensor(image.T[None], affine), "label": MetaTensor(label.T[None], affine)}
    result = project.set_random_state(3)(tensors)
    assert torch.equal(result["image"].affine, tensors["image"].affine)
    for key in tensors:
        np.testing.assert_allclose(result[key][0].numpy().T, plain[key], atol=1)


def test_a_full_bag_is_left_as_it_is():
    image, label = empty_bag()
    image[8:-8, 24:-8, 8:-8] = 3000
    result = RandThreatProjectiond(cutouts=CUTOUTS, threats=(2, 2))({"image": image, "label": label})
    assert result["projected"] == 0
    np.testing.assert_array_equal(result["image"], image)


def test_a_thick_box_also_comes_smaller_but_a_gun_does_not():
    def volumes(label):
        image = np.where(label, 12_000, 1000).astype(np.uint16)
        scaling = Scaling(1000, 1000, padding=1000)
        layers = np.stack([scaling(average_pool(image, (4, 4, 4), 1000)), average_pool(label, (4, 4, 4), 0)])
        (site,), _ = find_sites(layers, 1.0, most=1)
        cutouts = Cutter(image, label, scaling, [1], 1.0, (4, 4, 4), (4, 4, 4))(site)
        return [cutout.layers[1].float().sum().item() * 64 / cutout.samples.prod() / label.sum() for cutout in cutouts]

    box, gun = np.zeros((2, 160, 64, 128), np.uint8)
    box[20:136, 12:48, 20:68] = gun[8:152, 12:48, 16:44] = gun[8:40, 12:48, 16:112] = 1
    assert volumes(box) == pytest.approx([1, (2 / 3) ** 3], rel=0.02)
    assert volumes(gun) == pytest.approx([1], rel=0.02)
