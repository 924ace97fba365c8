import itertools

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from monai.transforms import Compose
from phantoms import AIR, phantom

from baggage_seg.transforms import NormalizeScand, PadOrCapd, RandPyramidd
from baggage_seg.transforms.pooling import average_pool, crop, pyramid


def triples(low, high):
    return st.tuples(*[st.integers(low, high)] * 3)


def brute_force_level(array, start, window, cell, fill):
    result = np.zeros(window)
    corner = [a + w // 2 - w * c // 2 for a, w, c in zip(start, window, cell, strict=True)]
    for index in np.ndindex(*window):
        ranges = [range(a + i * c, a + (i + 1) * c) for a, i, c in zip(corner, index, cell, strict=True)]
        inside = lambda voxel: all(0 <= v < n for v, n in zip(voxel, array.shape, strict=True))  # noqa: E731
        result[index] = np.mean([float(array[v]) if inside(v) else fill for v in itertools.product(*ranges)])
    return result


@given(triples(1, 14), triples(-8, 14), triples(1, 3), st.integers(1, 3), st.sampled_from(["u2", "i2", "f4", "u1"]))
def test_pyramids_match_brute_force_also_at_the_borders(shape, start, factor, levels, dtype):
    array = np.random.default_rng(0).integers(0, 2**16, shape).astype(dtype)
    window = (2, 4, 2)
    stack = pyramid(array, start, window, factor=factor, levels=levels, fill=1030.5)
    for level in range(levels):
        expected = brute_force_level(array, start, window, [f**level for f in factor], 1030.5)
        np.testing.assert_allclose(stack[level], expected, rtol=1e-5, atol=1e-2)


@given(triples(1, 9), triples(-5, 9), triples(1, 3), st.permutations((1, 2, 3)), st.sets(st.integers(1, 3)))
def test_a_turned_view_is_pooled_as_its_copy_is(shape, start, factor, order, mirrored):
    view = np.flip(np.random.default_rng(0).integers(0, 2**16, (2, *shape), "u2").transpose(0, *order), tuple(mirrored))
    for place in ({}, {"start": start, "shape": (2, 4, 3)}):
        np.testing.assert_allclose(*(average_pool(a, factor, 7, **place) for a in (view, view.copy())), rtol=1e-6)


def test_pooling_a_large_scan_in_threads_matches_torch():
    array = np.random.default_rng(0).integers(60000, 2**16, (161, 250, 259), dtype=np.uint16)
    padded = torch.nn.functional.pad(torch.from_numpy(array.astype("f8")), (0, 1, 0, 2, 0, 3), value=7)
    np.testing.assert_allclose(
        average_pool(array, (4, 4, 4), 7), torch.nn.functional.avg_pool3d(padded[None], 4)[0], 1e-6
    )


@pytest.mark.parametrize("mode", ["r", "c"])
def test_pooling_leaves_a_mapped_scan_whole_and_if_it_is_read_only_out_of_memory(mode, tmp_path):
    array = np.random.default_rng(0).integers(0, 2**16, (161, 250, 259), dtype=np.uint16)
    np.save(path := tmp_path / "scan.npy", array)
    mapped = np.load(path, mmap_mode=mode)
    if mode == "c":
        mapped[50] = array[50] = 7  # this is in memory alone
    for view, same in ((np.asarray(mapped)[None], array[None]), (mapped[::-1].T, array[::-1].T)):
        np.testing.assert_array_equal(average_pool(view, (4, 4, 4), 7), average_pool(same, (4, 4, 4), 7))
    (resident,) = (entry.rss for entry in psutil.Process().memory_maps() if entry.path == str(path))
    assert (resident < array.nbytes / 2) == (mode == "r")
    np.testing.assert_array_equal(mapped, array)


def test_a_fill_that_the_type_cannot_hold_does_not_wrap():
    assert crop(np.zeros((2, 2, 2), np.uint16), (-1, 0, 0), (2, 2, 2), -1000)[0, 0, 0] == -1000


def test_sampled_window_and_label_lie_in_the_same_place():
    image, label = phantom(0)
    sampler = RandPyramidd(window=16, factor=2, levels=3).set_random_state(0)
    for _ in range(20):
        sample = sampler({"image": image[None], "label": label[None]})
        assert sample["image"].shape == (3, 16, 16, 16)
        assert torch.equal(sample["image"][0] > 8000, sample["label"][0] > 0)


@pytest.mark.parametrize(("padding", "expected"), [(None, AIR), (0, 0)])
def test_padding_is_air_unless_given(padding, expected):
    image, label = phantom(0)
    sample = RandPyramidd(window=16, factor=16, padding=padding)({"image": image, "label": label})
    assert sample["image"][1, 0, 0, 0] == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("redraw", [0, 0.9])
def test_redrawing_gives_the_share_of_hits_that_it_should(redraw):
    label = np.zeros((40, 4, 4), np.uint8)
    label[:2] = 1
    sampler = RandPyramidd(window=1, levels=1, redraw=redraw, padding=0).set_random_state(0)
    hits = np.mean([sampler({"image": label, "label": label})["label"].item() for _ in range(2000)])
    assert hits == pytest.approx(0.05 / (1 - 0.95 * redraw), abs=0.03)


def test_centres_stay_in_the_labels_box_and_the_first_slices():
    label = np.zeros((40, 30, 30), np.uint8)
    label[10, 5, 20] = label[30, 9, 22] = 1
    sampler = RandPyramidd(window=8, region="box", slices=20, redraw=0, padding=0).set_random_state(0)
    centres = np.array([sampler({"image": label, "label": label})["start"].numpy() + 4 for _ in range(200)])
    assert (centres.min(0).tolist(), centres.max(0).tolist()) == ([10, 5, 20], [19, 9, 22])


@pytest.mark.parametrize("slices", [50, 120])
def test_the_papers_preprocessing_keeps_geometry(slices):
    image, label = phantom(0)
    affine = torch.diag(torch.tensor([2.0, 3, 4, 1], dtype=torch.float64))
    data = {"image": MetaTensor(image[None].astype("f4"), affine), "label": MetaTensor(label[None], affine)}
    result = Compose([PadOrCapd(slices=slices), NormalizeScand("image")])(data)
    assert result["image"].shape == result["label"].shape == (1, slices, 72, 88)
    assert torch.equal(result["image"].affine, affine)
    np.testing.assert_allclose(result["image"][0, :50].numpy(), image[:50] / 50_000, rtol=1e-6)
    np.testing.assert_allclose(result["image"][0, 96:].numpy(), AIR / 50_000, rtol=2e-3)
    assert not result["label"][0, 96:].any()
