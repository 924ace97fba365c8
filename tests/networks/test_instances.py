import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from baggage_seg.networks.grouping import GROWTH_STEPS, group_instances
from baggage_seg.networks.instance_views import ViewFrames


def make_id_map(instances, shape):
    id_map = np.zeros(shape, int)
    id_map[tuple(instances.voxels.T.numpy())] = instances.ids.numpy() + 1
    return id_map


@given(st.integers(0, 2**32), st.floats(0, 0.6))
def test_seeds_are_scipys_components_and_grow_only_into_nearby_foreground(seed, density):
    rng, faces = np.random.default_rng(seed), ndimage.generate_binary_structure(4, 1)
    faces[[0, 2]] = False  # the scans of a batch do not touch
    seeds, foreground = rng.random((2, 9, 8, 7)) < density, rng.random((2, 9, 8, 7)) < 0.5
    instances = group_instances(torch.from_numpy(foreground), torch.from_numpy(seeds))
    id_map = make_id_map(instances, seeds.shape)
    np.testing.assert_array_equal(id_map * seeds, ndimage.label(seeds, faces)[0])
    np.testing.assert_array_equal(id_map > 0, ndimage.binary_dilation(seeds, faces, GROWTH_STEPS, mask=foreground))
    assert instances.sizes.tolist() == np.bincount(id_map.ravel())[1:].tolist()


def test_touching_objects_with_separate_seeds_stay_separate():
    foreground, seeds = torch.zeros(2, 1, 4, 4, 12, dtype=torch.bool)
    foreground[:] = seeds[..., :5] = seeds[..., 7:] = True
    assert make_id_map(group_instances(foreground, seeds), seeds.shape)[0, 0, 0].tolist() == [1] * 6 + [2] * 6


def make_slab(seed, half_sides):
    offsets = np.moveaxis(np.indices((48, 52, 56)), 0, -1) - (22, 27, 30)
    return (np.abs(offsets @ Rotation.random(rng=seed).as_matrix()) <= half_sides).all(-1)


@given(st.integers(0, 1000))
def test_a_view_shows_a_slab_flat_and_centred_in_any_pose(seed):
    slabs = torch.from_numpy(np.stack([make_slab(seed + index, (2.5, 8, 16)) for index in range(2)]))
    instances = group_instances(slabs, slabs)
    frames = ViewFrames.fit(instances, torch.arange(2), (12, 24, 40))
    doubled = torch.nn.functional.interpolate(slabs[:, None].float(), scale_factor=2)
    views, expected = frames.sample(doubled, oversampling=2)[:, 0] > 0.5, torch.zeros(24, 48, 80, dtype=torch.bool)
    expected[7:17, 8:40, 8:72] = True
    assert ((views & expected).sum((1, 2, 3)) / (views | expected).sum((1, 2, 3))).min() > 0.8


def test_sampling_back_inverts_sampling_even_for_a_shrunken_view():
    slabs = torch.from_numpy(np.stack([make_slab(index, (2.5, 8, 16)) for index in range(2)]))
    instances = group_instances(slabs, slabs)
    frames = ViewFrames.fit(instances, torch.arange(2), (8, 16, 24))
    coordinates = torch.from_numpy(np.indices(slabs.shape)).float().transpose(0, 1)
    assert frames.zooms.min() > 1.3
    torch.testing.assert_close(
        frames.sample_back(frames.sample(coordinates), instances), instances.voxels.float(), atol=0.01, rtol=0
    )
