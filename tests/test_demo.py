import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from phantoms import phantom, save

import baggage_seg
from baggage_seg.engines.demo import run_demo
from baggage_seg.io import read_volume
from baggage_seg.metrics import score_scan, summarise
from baggage_seg.pipeline.model_folder import SHIPPED, WEIGHTS_FILE
from baggage_seg.simulate import simulate_bag

SCRIPT = Path(__file__).parents[1] / "data_prep" / "train_demo_model.py"


def test_the_shipped_model_is_small_and_says_what_it_saw(caplog):
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) <= 5_000_000
    assert baggage_seg.load("demo").plan.simulated
    assert "only simulated bags" in caplog.text


def test_the_shipped_model_finds_the_threats_of_new_bags():
    model = baggage_seg.load("demo")
    bags = (simulate_bag((99, number), weapons=1, shape=(384, 224, 384)) for number in range(4))
    assert summarise([score_scan(model.segment(bag.image).array, bag.label) for bag in bags])["iou"] > 0.5


def test_no_model_is_used_unless_it_is_named(command, tmp_path):
    status, _, error = command("segment", save(phantom(0)[0], tmp_path / "a.mha"), "--out", tmp_path / "out")
    assert status and "--model" in error and not (tmp_path / "out").exists()


def test_the_demo_ends_with_a_full_size_mask_and_picture(command, tmp_path):
    assert command("demo", "--out", tmp_path)[0] == 0
    assert read_volume(tmp_path / "example/bag_mask.mha").array.shape == (640, 416, 616)
    assert (tmp_path / "example/bag.png").stat().st_size > 10_000
    result = json.loads((tmp_path / "example/bag.json").read_text())
    assert result["verdict"] == "alarm" and result["model_saw_only_simulated_bags"]
    (tmp_path / "example/bag.mha").unlink()


@pytest.mark.usefixtures("accept_untrained_models")
def test_the_demo_can_train_a_model_of_its_own(tmp_path):
    run_demo(tmp_path, steps=2, simulated_bags=4, simulated_shape=(128, 96, 128))
    assert json.loads((tmp_path / "scores.json").read_text())["steps"] == 2
    (tmp_path / "example/bag.mha").unlink()


@pytest.mark.slow
def test_the_script_stores_a_model_like_the_shipped_one(tmp_path):
    small = [
        "--steps",
        "2",
        "--bags",
        "4",
        "--training-bags",
        "4",
        "--from",
        "demo",
        "--average",
        "--work",
        tmp_path / "work",
        "--size",
        "128",
        "96",
        "128",
    ]
    subprocess.run([sys.executable, SCRIPT, "--out", tmp_path, *small], check=True, capture_output=True)
    ours, shipped = (torch.load(folder / WEIGHTS_FILE, weights_only=True) for folder in (tmp_path, SHIPPED))
    assert {n: (w.shape, w.dtype) for n, w in ours.items()} == {n: (w.shape, w.dtype) for n, w in shipped.items()}
    assert baggage_seg.load(tmp_path).plan.simulated


def test_the_demo_leaves_a_users_model_alone(model_folder):
    with pytest.raises(baggage_seg.errors.InputError, match="your own scans"):
        run_demo(model_folder)


def test_the_shipped_model_accepts_saturated_scans_and_finds_threats_in_them():
    """It is weaker on these than on unsaturated scans, as its card says."""
    model, results = baggage_seg.load("demo"), []
    for number in range(4):
        bag = simulate_bag((99, number), weapons=1, shape=(384, 224, 384))
        image, label = bag.image[::2, ::2, ::2].clip(max=4095), bag.label[::2, ::2, ::2]
        results.append(score_scan(model.segment(image, spacing=(2, 2, 2)).array, label))
    assert summarise(results)["iou"] > 0.3
