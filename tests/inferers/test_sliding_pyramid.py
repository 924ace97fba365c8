import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from monai.inferers import Inferer, SlidingWindowInferer
from monai.networks.nets import SegResNet, UNet
from scipy import ndimage
from torch import nn

from baggage_seg.inferers import BoxWindows, BrightWindows, SlidingPyramidInferer, all_windows, sift_objects, survey
from baggage_seg.networks import SharedCoarse
from baggage_seg.transforms import Scaling


class Threshold(nn.Module):
    def forward(self, x):
        return 40 * (x[:, :1] - 0.5)


@given(st.tuples(*[st.integers(1, 30)] * 3), st.sampled_from([8, 9, 16]), st.integers(1, 7))
def test_tiles_leave_no_seam_and_no_rim(shape, window, batch):
    torch.manual_seed(0)
    network, image = nn.Conv3d(2, 3, 3, padding=1), torch.rand(2, 2, *shape)
    torch.testing.assert_close(SlidingPyramidInferer(window, batch, 0.25)(image, network), network(image))


@pytest.mark.parametrize(
    ("network", "shape"),
    [
        (UNet(3, 1, 2, (4, 8), (2,)), (1, 1, 32, 16, 48)),
        (SegResNet(in_channels=2, out_channels=1), (1, 2, 32, 11, 16)),
        (UNet(2, 3, 2, (4, 8), (2,)), (2, 3, 32, 48)),
    ],
)
def test_drops_in_for_monais_sliding_window(network, shape):
    image = MetaTensor(torch.rand(shape), meta={"filename_or_obj": "a.mha"})
    ours = SlidingPyramidInferer(roi_size=16, sw_batch_size=4, overlap=0)
    with torch.no_grad():
        result, expected = ours(image, network.eval()), SlidingWindowInferer(16, 4, 0)(image, network)
    assert isinstance(ours, Inferer)
    assert result.meta["filename_or_obj"] == "a.mha"
    torch.testing.assert_close(result.as_tensor(), expected.as_tensor(), atol=1e-4, rtol=1e-4)


def test_passes_arguments_on_and_joins_several_outputs():
    image = torch.rand(1, 1, 20, 20, 20)
    result = SlidingPyramidInferer(8)(image, lambda x, a, *, b: {"sum": x + a, "product": x * b}, 1, b=3)
    torch.testing.assert_close(result, {"sum": image + 1, "product": image * 3})


def test_gives_the_network_concentric_levels():
    ramp = torch.arange(48.0).expand(1, 1, 48, 48, 48)
    coarse = SlidingPyramidInferer(8, overlap=0, levels=2, factor=2)(ramp, lambda x: x[:, 1:])
    np.testing.assert_allclose(coarse[0, 0, 20, 20, 16:24], np.arange(12, 28).reshape(8, 2).mean(1))


def test_grows_along_a_thin_diagonal_and_skips_the_rest():
    scan = np.zeros((64, 64, 64), np.float32)
    scan[range(64), range(64), range(64)] = 1
    expected = scan > 0
    scan[60, 2, 2] = 1
    labels = SlidingPyramidInferer(8, overlap=0, windows=BoxWindows(np.s_[30:31, 30:31, 30:31])).labels(
        scan, Threshold()
    )
    np.testing.assert_array_equal(labels.mask, expected)
    assert labels.windows < 60


def test_skipped_windows_are_background_in_the_logits_too():
    image = torch.zeros(1, 1, 40, 40, 40)
    image[..., 20:26, 3:9, 30:36] = 1
    inferer = SlidingPyramidInferer(8, windows=BrightWindows(0.2))
    two_channels = lambda x: torch.cat([0.5 - x, x - 0.5], 1)  # noqa: E731
    assert torch.equal(inferer(image, two_channels).argmax(1, keepdim=True), image.long())
    assert torch.equal(inferer(image, Threshold()) > 0, image > 0)


def test_any_two_networks_can_be_the_stages():
    torch.manual_seed(0)
    network = SharedCoarse(nn.Conv3d(1, 1, 1), nn.Conv3d(2, 1, 3, padding=1), factor=(2, 4, 4), multiple=(1, 1, 1))
    image, inner = torch.rand(1, 1, 40, 44, 36), np.s_[..., 3:-3, 3:-3, 3:-3]
    tiled = SlidingPyramidInferer(16, windows=all_windows)(image, network)
    torch.testing.assert_close(tiled[inner], network(image)[inner])


def test_labels_need_no_full_size_float_array():
    scan = np.full((256, 256, 256), 1000, np.uint16)
    scan[100:120, 30:50, 200:220] = 9000
    network = SharedCoarse(Threshold(), Threshold(), factor=(4, 4, 4))
    tracemalloc.start()
    labels = SlidingPyramidInferer(16, 4).labels(scan, network, scaling=Scaling(1000, 8000, padding=1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(labels.mask, scan > 1000)
    assert peak < scan.size


def test_bags_on_a_belt_cost_the_coarse_stage_what_they_would_alone(monkeypatch):
    scan, cells = np.zeros((256, 96, 96), np.float32), []
    scan[33:70, 30:60, 21:50] = 1
    network = SharedCoarse(Threshold(), Threshold(), factor=(2, 2, 2), multiple=(2, 2, 2))
    network.coarse.register_forward_pre_hook(lambda _, inputs: cells.append(inputs[0].numel()))
    monkeypatch.setattr(survey, "BAG_CELLS", 50_000)
    for bags in (scan, np.concatenate([scan] * 3)):
        np.testing.assert_array_equal(SlidingPyramidInferer(16, floor=0.1).labels(bags, network).mask, bags)
    assert cells == cells[:1] * 4


def test_nan_is_an_error_and_not_background():
    with pytest.raises(FloatingPointError):
        SlidingPyramidInferer(8).labels(np.zeros((8, 8, 8), "f4"), lambda x: x / 0)


@given(st.integers(0, 1000))
def test_sifting_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    mask = (ndimage.gaussian_filter(rng.normal(size=(40, 36, 44)), 1.5) > 0.17).astype(np.uint8)
    confidence = rng.integers(128, 256, mask.shape, dtype=np.uint8)
    numbered, count = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes, means = np.bincount(numbered.ravel())[1:], ndimage.mean(confidence, numbered, range(1, count + 1)) / 255
    good = (sizes >= 10) & (means.round(4) >= 0.7501)
    kept, rejected = sift_objects(mask, confidence, min_voxels=10, min_confidence=0.7501)
    np.testing.assert_array_equal(mask, np.r_[False, good][numbered])
    assert rejected == {"too_small": (sizes < 10).sum(), "low_confidence": ((sizes >= 10) & ~good).sum()}
    boxes = [box for box, is_good in zip(ndimage.find_objects(numbered), good, strict=True) if is_good]
    assert sorted(str(part.box) for part in kept) == sorted(map(str, boxes))
