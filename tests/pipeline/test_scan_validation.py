"""A scan that the model could not see whole is never clear, and an intact one is not rejected."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import AIR, phantom, save
from pydantic import TypeAdapter
from scipy import ndimage

import baggage_seg
from baggage_seg.data.fingerprint import take_fingerprint
from baggage_seg.data.intensity import Intensity
from baggage_seg.data.plan import ObjectClass, Plan
from baggage_seg.data.planning import make_plan
from baggage_seg.data.scanner_range import ScannerRange, is_within_range
from baggage_seg.errors import InputError
from baggage_seg.io import as_volume
from baggage_seg.pipeline.scan_validation import validate_scan
from baggage_seg.transforms.levels import Levels, measure_levels

ARMED, LABEL = phantom(100)
CLEAN = phantom(101, armed=False)[0]
RANGE_PLAN = Plan(intensity=Intensity(scanners=ScannerRange()))


def make_noise(deviation, seed=0, shape=ARMED.shape):
    return np.random.default_rng(seed).normal(0, deviation, shape)


def find_errors(plan, image, spacing=(2, 2, 2), modality=None):
    validation = validate_scan(plan, replace(as_volume(image, spacing=spacing), modality=modality), "scan")
    return " ".join(map(str, validation.rejections + validation.clear_blockers))


def get_verdict(model, scan, **options):
    try:
        return model.segment(scan, **options).verdict
    except InputError:
        return "error"


def pad_field_of_view(image, padding):
    y, x = np.indices(image.shape[1:]) / np.reshape(image.shape[1:], (2, 1, 1)) - 0.5
    return np.where(np.hypot(y, x) > 0.5, padding, image)


@settings(max_examples=50)
@given(
    st.sampled_from(["zero", "air", "repeat", "tail", "head", "stale", "scale", "clip", "noise", "invert"]),
    st.integers(0, 20),
    st.floats(0, 1),
    st.booleans(),
    st.booleans(),
)
def test_a_damaged_armed_scan_is_never_clear(model, damage, seed, severity, clamps_air, has_hot_voxel):
    image, label = phantom(seed)
    image = np.maximum(image, AIR) - float(AIR) if clamps_air else image.astype(float)
    air, indices = 0 if clamps_air else AIR, np.flatnonzero(label.any((1, 2)))
    first, stop = indices[0], indices[-1] + 1
    match damage:
        case "zero" | "air" | "repeat":
            image[first:stop] = {"zero": 0, "air": air, "repeat": image[first - 1]}[damage]
        case "tail":
            image.ravel()[int(first * (0.3 + 0.7 * severity) * image[0].size) :] = 0
        case "head":
            image[:stop] = 0
        case "stale":
            image[first:stop] = image[(np.arange(first, stop) + 48) % 96]
        case "scale":
            image = (image - air) * (0.01 + 0.1 * severity) + make_noise(4, seed)
        case "clip":
            image = image.clip(max=air + 300 + 3000 * severity)
        case "noise":
            image += make_noise(300 + 5000 * severity, seed)
        case "invert":
            image = 20000 - image
    if has_hot_voxel:
        image[1, 1, 1] = 15000
    assert get_verdict(model, image) != "clear"


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("fill", "message"), [(0, "30 to 39 are blank"), (None, "30 to 39 repeat")])
def test_missing_slices_are_named_along_any_axis(axis, fill, message):
    image = ARMED.copy()
    slices = np.moveaxis(image, axis, 0)
    slices[30:40] = slices[29] if fill is None else fill
    assert message in find_errors(RANGE_PLAN, image)


def test_a_zero_filled_tail_is_never_clear_but_centred_padding_is(model):
    with pytest.raises(InputError, match="incomplete copy"):
        model.segment(np.pad(CLEAN, ((0, 40), (0, 0), (0, 0))))
    assert model.segment(np.pad(CLEAN, 12)).verdict == "clear"


@pytest.mark.parametrize("padding", [-2000, -3024, -32768])
@pytest.mark.parametrize("clamps_air", [False, True])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_air_is_measured_beside_padding(padding, clamps_air, shift):
    image = (ARMED - 2024.0).clip(min=-1000 if clamps_air else None)
    levels = measure_levels(
        ndimage.shift(pad_field_of_view(image, padding), (0, shift, shift), order=1, mode="nearest")
    )
    assert (levels.air, levels.padding, levels.slice_defects) == (pytest.approx(-1000, abs=5), padding, ())


def test_constant_air_around_a_body_is_not_padding():
    body = np.linalg.norm(np.indices((64,) * 3) - 32, axis=0) < 28
    image = np.where(body, make_noise(40, shape=body.shape), -1024)
    levels = measure_levels(ndimage.gaussian_filter(image, 0.6).round())
    assert (levels.air, levels.padding, levels.slice_defects) == (-1024, None, ())


def test_padding_does_not_change_the_mask(model):
    image = np.pad(ARMED - 2024.0, ((0, 0), (24, 24), (24, 24)), constant_values=-1000)
    np.testing.assert_array_equal(model.segment(pad_field_of_view(image, -32768)).mask, model.segment(image).mask)


@given(st.floats(0.7, 1.4), st.floats(0.35, 1.5), st.floats(3000, 30000), st.floats(0, 55), st.booleans())
def test_every_scanner_in_the_range_is_accepted(gain, metal_gain, saturation, noise, clamps_air):
    values = ARMED - float(AIR)
    values = gain * (values + (values - 2000).clip(min=0) * (metal_gain - 1)) + make_noise(noise)
    image = values.clip(0 if clamps_air else None, saturation).round()
    assert find_errors(RANGE_PLAN, image, spacing=(0.5, 2, 3.05)) == ""
    assert is_within_range(ScannerRange(), measure_levels(image), (0.5, 2, 3.05))


@pytest.mark.parametrize(
    ("image", "spacing", "message"),
    [
        (ARMED.clip(max=AIR + 2500), 2, "cut off at 2500"),
        (ARMED.clip(max=AIR + 2700) + make_noise(10), 2, "cut off at 2"),
        (ARMED + make_noise(120), 2, "noise of"),
        (ARMED / 10 + make_noise(8), 2, "scaled down"),
        (ARMED * 12.0, 2, "far more"),
        (np.random.default_rng(0).integers(0, 256, ARMED.shape), 2, "only noise"),
        (ARMED, 4, "coarser"),
    ],
)
def test_a_scanner_outside_the_range_is_rejected(image, spacing, message):
    image = image.copy()
    image[1, 1, 1] = 20000
    assert message in find_errors(RANGE_PLAN, image, spacing=(spacing,) * 3)
    assert not is_within_range(ScannerRange(), measure_levels(image), (spacing,) * 3)


@pytest.mark.parametrize("plan", [Plan(), RANGE_PLAN])
def test_an_empty_tray_and_an_upsampled_scan_are_accepted(plan):
    tray = AIR + make_noise(8)
    tray[5:-5, 60:62, 5:-5] += 900
    assert find_errors(plan, tray) == find_errors(plan, ARMED.repeat(3, axis=0)) == ""


@pytest.mark.parametrize("modality", ["MR", "Z_EFFECTIVE", "PROJECTION"])
def test_another_modality_is_rejected(modality):
    assert f"modality is {modality}" in find_errors(Plan(), ARMED, modality=modality)
    assert find_errors(Plan(modality=modality), ARMED, modality=modality) == ""


def test_an_extent_that_no_bag_has():
    assert "far smaller" in find_errors(RANGE_PLAN, ARMED, spacing=(0.2,) * 3)
    assert "far larger" in find_errors(Plan(), np.pad(ARMED, 50, "reflect"), spacing=(9,) * 3)
    assert "only 8 voxels" in find_errors(RANGE_PLAN, ARMED[:2, :2, :2])


def test_a_file_without_spacing_is_not_clear_but_an_array_is(model, tmp_path):
    np.save(clean := tmp_path / "clean.npy", CLEAN)
    np.save(armed := tmp_path / "armed.npy", ARMED)
    with pytest.raises(InputError, match="states no spacing"):
        model.segment(clean)
    assert model.segment(armed).verdict == "alarm"
    assert model.segment(CLEAN).verdict == model.segment(clean, spacing=(1, 1, 1)).verdict == "clear"


def plan_for(pairs, spacing=(1, 1, 1)):
    prints = [take_fingerprint(as_volume(image, spacing=spacing), label, {}) for image, label in pairs]
    return make_plan(prints, [ObjectClass(name="threat", values=[1])])


def test_a_plan_accepts_what_its_training_scans_had_in_common():
    pairs = [[np.pad(array, ((0, 20), (0, 0), (0, 0))) for array in phantom(n)] for n in range(3)]
    assert find_errors(plan_for(pairs, spacing=None), pairs[0][0], spacing=None) == ""
    assert "no spacing" in find_errors(plan_for(pairs), pairs[0][0], spacing=None)


@pytest.mark.parametrize("bad", [np.full_like(ARMED, AIR), ARMED * 30.0, np.where(LABEL, 12000, AIR)])
def test_one_bad_training_scan_does_not_disarm_the_checks(bad):
    plan = plan_for([*map(phantom, range(5)), (bad, LABEL)])
    for image in (ARMED.clip(max=4095), ARMED // 10, ARMED * 20.0, ARMED / 50_000):
        assert "cannot be judged:" in find_errors(plan, image, spacing=(1, 1, 1))
    assert not any(find_errors(plan, phantom(n)[0], spacing=(1, 1, 1)) for n in range(5))


def test_a_model_that_detected_nothing_cannot_clear_a_bag(model_folder, tmp_path):
    directory = shutil.copytree(model_folder, tmp_path / "model")
    plan = json.loads((directory / "plan.json").read_text())
    (directory / "plan.json").write_text(json.dumps(plan | {"tradeoff": None}))
    (directory / "scores.json").write_text(json.dumps({"validation": {"detected": 0.0}}))
    with pytest.raises(InputError, match="detected none"):
        baggage_seg.load(directory).segment(CLEAN)


def test_stored_levels_without_the_optional_fields_keep_their_json():
    stored = b'{"air":1.0,"noise":2.0,"material":3.0,"peak":4.0,"air_share":0.5,"mean":6.0,"deviation":7.0}'
    assert TypeAdapter(Levels).dump_json(TypeAdapter(Levels).validate_json(stored)) == stored


def test_inspect_gives_the_levels_and_the_models_reasons(command, model_folder, tmp_path):
    path = save(ARMED.clip(max=4095), tmp_path / "clipped.mha")
    status, output, _ = command("inspect", path, "--json", "--model", model_folder)
    facts = json.loads(output)
    assert (status, facts["accepted"]) == (1, False) and "cut off" in facts["reasons"][0]
    assert [facts[key] for key in ("air", "noise", "saturation")] == pytest.approx([AIR, 6, 4095 - AIR], abs=1.5)
    assert command("inspect", save(ARMED, tmp_path / "intact.mha"), "--model", model_folder)[0] == 0
