import itertools

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from baggage_seg.io import as_volume
from baggage_seg.transforms.regions import bounding_box, occupied_boxes
from baggage_seg.transforms.resampling import Reframing, resample, resample_labels

sides = st.tuples(*[st.integers(2, 20)] * 3)


def torch_resample(array, shape):
    resize = lambda x, size: torch.nn.functional.interpolate(x[None], size, mode="bilinear", antialias=True)[0]  # noqa: E731
    planes = resize(torch.from_numpy(array).double(), shape[1:])
    return resize(planes.permute(1, 2, 0), (shape[2], shape[0])).permute(2, 0, 1).numpy()


@given(sides, sides)
def test_resampling_matches_torch(old, new):
    array = np.random.default_rng(0).random(old, np.float32)
    np.testing.assert_allclose(resample(array, new), torch_resample(array, new), atol=1e-5)


@given(sides, st.integers(0, 100))
def test_labels_get_the_class_with_the_largest_share(new, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(12, 14, 16)), 1.5)
    labels = np.digitize(noise, [0.05, 0.1]).astype(np.uint8)
    shares = np.stack([torch_resample((labels == value).astype("f4"), new) for value in range(3)])
    chosen = np.take_along_axis(shares, resample_labels(labels, new)[None].astype(int), 0)[0]
    np.testing.assert_allclose(chosen, shares.max(0), atol=2e-4)


@pytest.mark.parametrize("axes", list(itertools.permutations(["LR", "PA", "SI"])))
def test_every_orientation_turns_as_simpleitk_turns_it(axes):
    array = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    image = sitk.GetImageFromArray(array)
    image.SetSpacing((1, 2, 3))
    for code in itertools.product(*axes):
        turned = as_volume(sitk.DICOMOrient(image, "".join(code)))
        frame = Reframing.of(turned.grid)
        assert frame.native_spacing == (3, 2, 1)
        np.testing.assert_array_equal(frame.turn(turned.array), array)
        np.testing.assert_array_equal(frame.back(array, array, np.s_[0:3, 0:4, 0:5])[0], turned.array)


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), sides, st.booleans(), st.integers(0, 100))
def test_a_sparse_result_comes_back_as_a_dense_pass_would_bring_it(order, flipped, native, resamples, seed):
    rng, shape = np.random.default_rng(seed), (12, 14, 16) if resamples else native
    frame = Reframing(tuple(order), tuple(flipped), native, (1, 1, 1), shape)
    box = tuple(slice(*sorted(rng.integers(0, side + 1, 2).tolist())) for side in shape)
    mask, shades = np.zeros((2, *shape), np.uint8)
    mask[box], shades[box] = (top * (rng.random(mask[box].shape) < 0.6) for top in (1, 200))
    *ours, own_box = frame.back(mask, shades, box)
    np.testing.assert_array_equal(frame.turn(ours[0]), resample_labels(mask, native))
    np.testing.assert_allclose(frame.turn(ours[1]), torch_resample(shades, native), atol=0.51)
    assert all(array.flags.c_contiguous and array[own_box].sum() == array.sum() for array in ours)


@given(st.integers(0, 1000))
def test_boxes_hold_every_voxel_once_and_split_no_object(seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros((70, 60, 80), np.uint8)
    for z, y, x in rng.integers(0, 70, (rng.integers(1, 12), 3)) % 60:
        mask[z : z + 9, y : y + 7, x : x + 11] = 1
    boxes, touching = occupied_boxes(mask), np.ones((3, 3, 3))
    assert sum(mask[box].sum() for box in boxes) == mask.sum()
    assert sum(ndimage.label(mask[box], touching)[1] for box in boxes) == ndimage.label(mask, touching)[1]
    assert bounding_box(mask) == ndimage.find_objects(mask)[0]
