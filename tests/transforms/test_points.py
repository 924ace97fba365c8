import numpy as np
import pytest
import torch
from phantoms import SHAPE
from torch.nn import functional as F

from baggage_seg.data.store import load_case
from baggage_seg.errors import InputError
from baggage_seg.transforms import PointDraw, RandPieced, RandPyramidd


def armed_item(prepared):
    return next(load_case(case, prepared.plan) for case in prepared.cases("train") if case.record().label_box)


def sampled(item, **settings):
    return RandPieced(factor=(8, 8, 8), **settings).set_random_state(0)(item)


@pytest.mark.parametrize("cell", [1, 8])
def test_the_papers_draw_has_the_labels_of_its_points(prepared, cell):
    item = armed_item(prepared)
    sample = sampled(item, size=(32, 32, 32), points=PointDraw(2**14, 0.6, (cell,) * 3))
    truth = F.max_pool3d(torch.from_numpy(item["label"][...]).float()[None], cell, ceil_mode=True)[0]
    points, classes = sample["points"].view(-1, 3), sample["label"].flatten()
    torch.testing.assert_close(classes.float(), truth[tuple((points // cell).T)])
    assert classes.numpy().mean() == pytest.approx(0.6 + 0.4 * truth.numpy().mean(), abs=0.01)
    np.testing.assert_allclose(points[classes == 0].float().mean(0), np.divide(SHAPE, 2), rtol=0.04)


@pytest.mark.parametrize("stored_cell", [None, (3, 3, 3)])
def test_a_piece_is_the_scan_pooled_by_eight_and_padded(prepared, stored_cell):
    item = armed_item(prepared)
    image = sampled(item | {"cell": stored_cell or item["cell"]}, size=(32, 32, 32), points=PointDraw(2))["image"]
    wanted = F.avg_pool3d(torch.from_numpy(item["scaling"](item["image"][...]))[None], 8)
    torch.testing.assert_close(image, F.pad(wanted, (0, 21, 0, 23, 0, 20)), atol=1e-4, rtol=0)


def test_pieces_of_a_long_scan_have_their_own_labels_and_the_cap_holds(prepared):
    item, draw = armed_item(prepared), PointDraw(500, 0.6)
    label = item["label"][...]
    for slices, wanted in ((None, {0, 32, 64}), (32, {0})):
        sampler, seen = RandPieced((4, 32, 32), factor=(8, 8, 8), points=draw, slices=slices).set_random_state(0), set()
        pieces = {z: item["scaling"](item["image"][z : z + 32]).reshape(4, -1).mean(1) for z in (0, 32, 64)}
        for sample in (sampler(item) for _ in range(15)):
            means = sample["image"][0, :, :9, :11].mean((1, 2)).numpy()
            seen.add(start := min(pieces, key=lambda z: np.abs(pieces[z] - means).sum()))
            np.testing.assert_array_equal(
                sample["label"].flatten(), label[start:][tuple(sample["points"].view(-1, 3).T)]
            )
        assert seen == wanted


def test_a_clean_scan_has_only_background(prepared):
    item = next(load_case(case, prepared.plan) for case in prepared.cases("train") if not case.record().label_box)
    assert not sampled(item, size=(32, 32, 32), points=PointDraw(100, 0.6))["label"].any()


def test_a_pyramids_points_lie_in_its_finest_window():
    image = np.random.default_rng(0).random((30, 30, 30))
    sample = RandPyramidd(window=8, points=PointDraw(64), padding=0)({"image": image, "label": image > 0.5})
    values = sample["image"][0][tuple(sample["points"].view(-1, 3).T)]
    np.testing.assert_array_equal(sample["label"].flatten(), values > 0.5)


@pytest.mark.parametrize("settings", [(0, 0.5), (100, 60), ("many", 0)])
def test_impossible_draws_are_refused(settings):
    with pytest.raises(InputError, match="cannot be drawn"):
        PointDraw(*settings)
