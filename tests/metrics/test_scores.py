import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_dice, compute_iou
from scipy import ndimage

from baggage_seg.metrics import quality, score_scan, summarise


@given(st.integers(0, 1000))
def test_overlaps_match_monai(seed):
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 40, 40, 40)), (1, 2, 2, 2))
    mask, label = np.digitize(fields, [0.04, 0.06]).astype(np.uint8)
    score = score_scan(mask, label)
    for overlap, values in ((score.whole, (1, 2)), (score.classes[1], 1), (score.classes[2], 2)):
        a, b = (torch.from_numpy(np.isin(x, values))[None, None] for x in (mask, label))
        assert overlap.iou == pytest.approx(compute_iou(a, b).item())
        assert overlap.dice == pytest.approx(compute_dice(a, b).item())


def test_objects_false_alarms_and_the_papers_box():
    label, mask = np.zeros((2, 200, 30, 30), np.uint8)
    label[10:20, :10, :10] = label[30:40, :10, :10] = 1
    mask[10:15, :10, :10] = 1  # half of the first: detected
    mask[30:34, :10, :10] = 1  # less than half of the second
    mask[89:91, :10, :10] = 1  # false, and half inside the box plus 50
    clean = np.zeros_like(label)
    scores = [score_scan(mask, label), score_scan(mask, clean), score_scan(clean, clean)]
    assert summarise(scores) == {
        "scans": 3,
        "iou": round(900 / 2200, 4),
        "dice": round(1800 / 3100, 4),
        "precision": round(900 / 1100, 4),
        "recall": 0.45,
        "detected": 0.5,
        "false_objects": round(4 / 3, 4),
        "clean_alarmed": 0.5,
        "box_iou": 0.3704,
        "box_plus_50_iou": round(900 / 2100, 4),
        "class_dice": {"1": round(1800 / 3100, 4)},
        "mean_class_dice": round(1800 / 3100, 4),
    }
    assert quality(scores) == pytest.approx((900 / 2200 + 0 + 1) / 3)


def test_only_clean_scans_give_no_made_up_overlap():
    empty = np.zeros((4, 4, 4), np.uint8)
    summary = summarise([score_scan(empty, empty)])
    assert (summary["iou"], summary["detected"], summary["clean_alarmed"]) == (None, None, 0)
