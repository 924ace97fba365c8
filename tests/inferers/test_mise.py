import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from baggage_seg.inferers import mise


def looked_up(classes, device="cpu"):
    volume, count = torch.from_numpy(classes).long().to(device), max(int(classes.max()), 1) + 1
    return lambda points: 8.0 * torch.nn.functional.one_hot(volume[tuple(points.T)], count)


def dense(occupancy, shape):
    points = torch.from_numpy(np.indices(shape).reshape(3, -1).T)
    return (occupancy(points) > 0).view(shape).numpy()


def ball(points, centre=(40.3, 37.0, 51.6), radius=21.0):
    return radius - (points - torch.tensor(centre)).norm(dim=1)


def torus(points):
    offsets = points - torch.tensor([45.0, 40.0, 50.0])
    return 6 - torch.hypot(offsets[:, ::2].norm(dim=1) - 28, offsets[:, 1])


def shell(points):
    return 2 - ball(points).abs()


def tilted_slab(points):
    return 3 - (points.float() @ torch.tensor([0.5, 0.8, -0.33]) - 40).abs()


@pytest.mark.parametrize("occupancy", [ball, torus, shell, tilted_slab])
def test_analytic_shapes_equal_a_dense_query(occupancy):
    shape = (90, 77, 101)
    found = mise(occupancy, shape)
    np.testing.assert_array_equal(found.mask, dense(occupancy, shape))
    assert found.queries < np.prod(shape) / 5


@given(st.integers(0, 10**6), st.tuples(*[st.integers(1, 40)] * 3), st.sampled_from([1, 2, 4, 8]), st.integers(1, 2))
def test_what_is_joined_to_the_first_lattice_is_exact(seed, shape, step, classes):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(classes, *shape)), (0, 2, 2, 2))
    truth = ((noise.max(0) > noise.std() / 2) * (noise.argmax(0) + 1)).astype(np.uint8)
    found = mise(looked_up(truth), shape, step=step)
    mask, lattice = found.mask.numpy(), np.ix_(*(np.r_[0:side:step, side - 1] for side in shape))
    for value in range(classes + 1):
        parts = ndimage.label(truth == value, np.ones((3, 3, 3)))[0]
        met = np.isin(parts, np.setdiff1d(parts[lattice], 0))
        assert (mask[met] == value).all()
    assert np.count_nonzero(mask[found.box]) == np.count_nonzero(mask)
    assert found.confidence.numpy()[mask > 0].min(initial=255) > 250


@pytest.mark.parametrize("inverted", [False, True], ids=["wire", "crack"])
def test_a_winding_part_one_voxel_thick_is_followed_to_its_end(inverted):
    truth = np.zeros((70, 60, 80), np.uint8)
    truth[4:20, 4:20, 4:20] = 1
    along = np.arange(55)
    truth[15 + along, 13 + np.abs(along - 20), 19 + along] = truth[15:22, 13:34, 19] = 1
    truth ^= inverted
    np.testing.assert_array_equal(mise(looked_up(truth), truth.shape).mask, truth)


def test_a_speck_between_lattice_points_needs_a_seed():
    truth = np.zeros((33, 33, 33), np.uint8)
    truth[9:15, 9:15, 17:23] = 1
    assert not mise(looked_up(truth), truth.shape).mask.any()
    np.testing.assert_array_equal(mise(looked_up(truth), truth.shape, seeds=torch.tensor([[11, 12, 20]])).mask, truth)


def test_every_query_is_counted_and_lies_in_the_volume():
    asked = []
    found = mise(lambda points: asked.append(points) or ball(points), (640, 416, 616))
    points = torch.cat(asked)
    assert found.queries == len(points) < 640 * 416 * 616 / 50
    assert (points.amin(0).tolist(), points.amax(0).tolist()) == ([0, 0, 0], [639, 415, 615])


def test_nan_is_not_background():
    with pytest.raises(FloatingPointError):
        mise(lambda points: ball(points).sqrt(), (64, 64, 64))
