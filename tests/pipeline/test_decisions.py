import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from phantoms import iou, phantom, save
from scipy import ndimage, special

import baggage_seg
from baggage_seg.engines.operating_point import calibrate, cheapest_limit, tradeoff
from baggage_seg.errors import InputError
from baggage_seg.metrics import score_scan
from baggage_seg.metrics.confidence import Claim, RatedScan
from baggage_seg.networks.averaging import Averaged
from baggage_seg.pipeline.calibration import Calibration

IMAGE, LABEL = phantom(100)


def edited(model_folder, folder, **changes):
    plan = json.loads((shutil.copytree(model_folder, folder) / "plan.json").read_text())
    merged = {key: plan[key] | value if isinstance(value, dict) else value for key, value in changes.items()}
    (folder / "plan.json").write_text(json.dumps(plan | merged))
    return folder


def rated(true, false=()):
    """A scan with a cube for each confidence."""
    mask, label, claims = *np.zeros((2, 4 * (len(true) + len(false)), 2, 2), np.uint8), []
    for number, confidence in enumerate([*true, *false]):
        box = np.s_[4 * number : 4 * number + 2, 0:2, 0:2]
        mask[box], label[box] = 1, number < len(true)
        claims.append(Claim(1, box, confidence))
    return RatedScan.of(score_scan(mask, label), claims)


def test_calibration_recovers_the_true_chances():
    rng = np.random.default_rng(0)
    probability, volume = rng.uniform(0.5, 0.99, 4000), 10 ** rng.uniform(2.5, 6, 4000)
    chance = special.expit(-9 + 1.2 * special.logit(probability) + 0.7 * np.log(volume))
    fitted = Calibration.fit(probability, volume, rng.random(4000) < chance)
    assert np.abs(fitted(probability, volume) - chance).max() < 0.05


def test_without_false_objects_calibration_still_doubts_the_unlike():
    fitted = Calibration.fit(np.array([0.97, 0.98, 0.99]), np.full(3, 2e5), np.ones(3, bool))
    typical, unlike = fitted(np.array([0.98, 0.6]), np.array([2e5, 2e3]))
    assert unlike < 0.1 < 0.9 < typical < 1


def test_the_limit_weighs_a_miss_above_a_false_alarm():
    assert cheapest_limit([rated([0.9], [0.1])]) == 0.3
    assert cheapest_limit([rated([0.9], [0.55])]) == 0.6
    assert cheapest_limit([rated([0.9, 0.35], [0.45, 0.55])]) == 0.3
    assert cheapest_limit([rated([0.9] * 18 + [0.35] * 2, [0.45])]) == 0.5  # two cartridges of a tray that is found


def test_crumbs_of_a_found_gun_do_not_vouch_for_specks():
    mask, label = np.zeros((2, 80, 20, 20), np.uint8)
    boxes = [np.s_[0:20, 0:20, 0:20], *(np.s_[z : z + 2, 0:2, 0:2] for z in range(22, 80, 4))]
    for box in boxes:
        mask[box], label[box] = 1, 1
    claims = [Claim(1, box, 0.5 if number else 0.97) for number, box in enumerate(boxes)]
    calibration, _ = calibrate([RatedScan.of(score_scan(mask, label), claims)], 50)
    speck, gun = calibration(np.array([0.5, 0.97]), np.array([400, 4e5]))
    assert speck < 0.1 and gun > 0.9


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.95])
def test_a_detection_rate_holds_for_new_objects(rate):
    """With uniform confidences, the share of new objects above a limit is one less the limit."""
    rng = np.random.default_rng(0)
    achieved = [1 - tradeoff([rated(rng.random(12))]).limit_for(rate) for _ in range(60)]
    assert rate - 0.03 < np.mean(achieved) < rate + 0.11


@given(st.integers(0, 1000), st.floats(0, 1))
def test_a_score_above_a_limit_is_that_of_the_sifted_mask(seed, limit):
    rng = np.random.default_rng(seed)
    mask, label = (ndimage.gaussian_filter(rng.normal(size=(2, 90, 16, 16)), (0, 2, 2, 2)) > 0.13).astype(np.uint8)
    label[20:] = 0
    numbered, count = ndimage.label(mask, np.ones((3, 3, 3)))
    claims = [Claim(1, box, rng.random()) for box in ndimage.find_objects(numbered)]
    scan = RatedScan.of(score_scan(mask, label), claims)
    sifted = mask * np.array([False, *(claim.confidence >= limit for claim in claims)])[numbered]
    assert len(set(scan.owners)) < count or scan.above(limit) == score_scan(sifted, label)


def test_training_stores_the_decision_and_segment_uses_it(model):
    plan, (found,) = model.plan, model.segment(IMAGE).objects
    assert 0.2 <= plan.min_confidence <= 0.7
    assert plan.tradeoff.best_rate == 1
    raw = type(model)(plan.model_copy(update={"calibration": None}), model.network).segment(IMAGE).objects[0]
    assert found.confidence == pytest.approx(plan.calibration([raw.confidence], [raw.volume_mm3])[0], abs=2e-3)


def test_the_limit_can_be_changed_and_results_follow_it(command, model_folder, tmp_path):
    def judged(*options):
        scan = tmp_path / "a.mha"
        assert command("segment", scan, "--model", model_folder, "--out", tmp_path / "out", *options)[0] == 0
        return json.loads((tmp_path / "out/a.json").read_text())

    save(IMAGE, tmp_path / "a.mha")
    own = judged()["objects"][0]["confidence"]
    assert judged("--min-confidence", own)["verdict"] == "alarm"
    assert judged("--min-confidence", own + 1e-4)["verdict"] == "clear"
    assert judged("--detection-rate", 0.99)["min_confidence"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detection_rate": 95}, "like 0.95"),
        ({"detection_rate": 0.9}, "detected only 0.5"),
        ({"min_confidence": 50}, "no probability"),
        ({"min_confidence": 0.5, "detection_rate": 0.4}, "one of the two"),
        ({"mirror": True}, "mirror images"),
    ],
)
def test_what_cannot_be_had_is_refused(model_folder, tmp_path, options, message):
    points = [{"min_confidence": 0.4, "detected": 0.5, "false_objects": 1}]
    folder = edited(model_folder, tmp_path / "model", tradeoff={"points": points}, augmentation={"mirror": False})
    with pytest.raises(InputError, match=message):
        baggage_seg.load(folder, **options)


def test_mirror_averaging_does_not_care_about_mirroring():
    torch.manual_seed(0)
    network, x = Averaged([torch.nn.Conv3d(1, 1, 3, padding=1)], mirror=True), torch.rand(1, 1, 5, 6, 7)
    torch.testing.assert_close(network(x.flip(2, 4)), network(x).flip(2, 4))
    assert not torch.allclose(network.members[0](x), network(x))


def test_an_ensemble_gives_each_member_its_own_scale(model, model_folder, tmp_path):
    other = edited(model_folder, tmp_path / "other", intensity={"scale": 3 * model.plan.intensity.scale})
    first, second = (baggage_seg.load(*order) for order in ((model_folder, other), (other, model_folder)))
    pooled = torch.rand(1, 1, 16, 16, 16)
    torch.testing.assert_close(first.network.coarse(pooled), second.network.coarse(pooled / 3), atol=1e-3, rtol=1e-3)
    assert iou(baggage_seg.load(model_folder, model_folder, mirror=True).segment(IMAGE).mask, LABEL) > 0.9


def test_unlike_models_are_not_joined(model_folder, tmp_path):
    with pytest.raises(InputError, match="has spacing"):
        baggage_seg.load(model_folder, edited(model_folder, tmp_path / "other", spacing=[2, 2, 2]))
