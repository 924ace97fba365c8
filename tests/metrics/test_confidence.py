import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from baggage_seg.metrics import score_scan
from baggage_seg.metrics.confidence import Claim, RatedScan, calibration, detection_curve

CUBE = np.ones((3, 3, 3))
FIGURES = ("detected", "false_objects", "clean_alarmed")


def random_scan(rng, *, armed):
    """Two classes that touch, and each voxel's confidence."""
    fields = ndimage.gaussian_filter(rng.normal(size=(2, 44, 30, 30)), (0, 2, 2, 2))
    mask, label = np.digitize([fields[0] + 0.6 * fields[1], fields[0]], [0.11, 0.14]).astype(np.uint8)
    claims, sureness = [], np.zeros(mask.shape)
    for value in (1, 2):
        numbers, _ = ndimage.label(mask == value, CUBE)
        for number, box in enumerate(ndimage.find_objects(numbers), 1):
            claims.append(Claim(value, box, rng.integers(1, 9) / 8))
            sureness[numbers == number] = claims[-1].confidence
    return mask, label * np.uint8(armed), claims, sureness


def counted_by_hand(mask, label):
    (parts, count), (objects, true_count) = ndimage.label(mask, CUBE), ndimage.label(label, CUBE)
    found = [mask[objects == n] > 0 for n in range(1, true_count + 1)]
    found = [voxels for voxels in found if 100 * voxels.size >= max(map(len, found))]
    false = sum((label[parts == n] > 0).mean() < 0.1 for n in range(1, count + 1))
    return np.array([sum(voxels.mean() >= 0.5 for voxels in found), false, count and not true_count, len(found)])


@pytest.mark.parametrize("seed", range(4))
def test_the_curve_matches_rescoring_at_every_limit(seed):
    rng = np.random.default_rng(seed)
    scans = [random_scan(rng, armed=armed) for armed in (True, True, False)]
    rated = [RatedScan.of(score_scan(mask, label), claims) for mask, label, claims, _ in scans]
    expected = {}
    for limit in np.arange(1, 9) / 8:
        counts = sum(counted_by_hand(mask * (sureness >= limit), label) for mask, label, _, sureness in scans)
        assert sum(scan.counts(np.array([limit]))[0] for scan in rated).tolist() == counts[:3].tolist()
        expected[limit] = counts[:3] / (counts[3], 3, 1)
    curve = detection_curve(rated)
    assert len(curve) > 2
    for point in curve:
        assert [point[key] for key in FIGURES] == pytest.approx(expected[point["min_confidence"]], abs=1e-4)
    assert curve[-1]["detected"] == pytest.approx(expected[1 / 8][0], abs=1e-4)
    assert curve[-1]["false_objects"] == round(sum(scan.score.false_objects for scan in rated) / 3, 4)


def line(*cells):
    array = np.zeros((1, 1, 40), np.uint8)
    array[0, 0, list(cells)] = 1
    return array


def claim(first, last, confidence):
    return Claim(1, (slice(0, 1), slice(0, 1), slice(first, last + 1)), confidence)


def test_an_object_of_several_parts_round_another_and_a_part_that_nobody_lists():
    scan = RatedScan.of(score_scan(line(0, 4, 8, 20), line(0, 8)), [claim(4, 4, 0.25), claim(0, 8, 0.75)])
    assert scan.counts(np.array([1, 0.75, 0.25])).tolist() == [[0, 1, 0], [2, 1, 0], [2, 2, 0]]
    assert sorted(scan.outcomes().tolist()) == [[0.25, 0], [0.75, 1]]


@given(st.lists(st.tuples(st.integers(0, 100), st.booleans()), min_size=1, max_size=20))
def test_calibration_follows_its_definition(objects):
    cells = range(0, 2 * len(objects), 2)
    confidence, real = np.array(objects, float).T / [[100], [1]]
    score = score_scan(line(*cells), line(*np.compress(real, cells)))
    result = calibration([RatedScan.of(score, [claim(c, c, p) for c, p in zip(cells, confidence, strict=True)])])
    gaps, _ = np.histogram(confidence, np.arange(6) / 5, weights=confidence - real)
    assert result["brier"] == pytest.approx(np.mean((confidence - real) ** 2), abs=1e-4)
    assert result["expected_error"] == pytest.approx(np.abs(gaps).sum() / len(objects), abs=1e-4)


def test_only_the_corners_of_the_curve_are_listed():
    cells = range(0, 16, 2)
    scan = RatedScan.of(score_scan(line(*cells), line(0, 2, 4, 6)), [claim(c, c, (20 - c) / 20) for c in cells])
    corners = [(point["detected"], point["false_objects"]) for point in detection_curve([scan])]
    assert corners == [(0.25, 0), (1, 0), (1, 4)]
