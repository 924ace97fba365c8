import json
import subprocess
import sys

import numpy as np
import pytest
from monai.bundle import ConfigWorkflow, run, verify_metadata, verify_net_in_out
from phantoms import write_dataset

from baggage_seg.engines.workflow import bundle_folder
from baggage_seg.errors import input_error_behind
from baggage_seg.io import read_volume

CONFIGS = bundle_folder("hilo_cnn") / "configs"


def record(**fields):
    return {
        "type": "object",
        "required": list(fields),
        "properties": {k: {"type": v} if isinstance(v, str) else v for k, v in fields.items()},
    }


# MONAI downloads its schema. This one holds what its bundle specification requires, so the test needs no network.
TENSOR = record(
    type="string",
    format="string",
    num_channels="integer",
    spatial_shape="array",
    dtype="string",
    value_range="array",
    is_patch_data="boolean",
    channel_def="object",
)
TEXTS = (
    "schema",
    "version",
    "monai_version",
    "pytorch_version",
    "numpy_version",
    "task",
    "description",
    "authors",
    "copyright",
)
SCHEMA = record(
    **dict.fromkeys(TEXTS, "string"),
    required_packages_version="object",
    network_data_format=record(inputs=record(image=TENSOR), outputs=record(pred=TENSOR)),
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)


@pytest.mark.parametrize("bundle", [None, "hilo_cnn", "hilo_onet", "onet_segmentation", "onet_box", "wide_resnet"])
def test_monais_checks_pass_without_side_effects(bundle, request, tmp_path):
    configs = (bundle_folder(bundle) if bundle else request.getfixturevalue("model_folder")) / "configs"
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    verify_metadata(str(configs / "metadata.json"), tmp_path / "schema.json")
    for name, kind in (("train.json", "train"), ("inference.json", "infer")):
        verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / name), device="cpu")
        workflow = ConfigWorkflow(str(configs / name), workflow_type=kind)
        workflow.initialize()
        assert workflow.check_properties() == []
    assert [path.name for path in tmp_path.iterdir()] == ["schema.json"]


def test_the_inference_bundle_and_segment_agree(model_folder, command, tmp_path):
    data = write_dataset(tmp_path / "data", 2, first_seed=300)
    config = str(model_folder / "configs/inference.json")
    run(
        "inference", config_file=config, bundle_root=str(model_folder), dataset_dir=str(data / "images"), output_dir="a"
    )
    command("segment", data / "images", "--model", model_folder, "--out", "b")
    for name in ("bag0_mask.mha", "bag1_mask.mha"):
        mask = read_volume(tmp_path / "a" / name).array
        assert mask.any()
        np.testing.assert_array_equal(mask, read_volume(tmp_path / "b" / name).array)


def test_the_evaluate_config(model_folder, tmp_path):
    data = write_dataset(tmp_path / "data", 2, first_seed=300)
    run(config_file=str(model_folder / "configs/evaluate.json"), dataset_dir=str(data), output_dir="out")
    assert json.loads((tmp_path / "out/scores.json").read_text())["iou"] > 0.9


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        ("train.json", {"datset_dir": "x"}, "--dataset_dir, if that is meant"),
        ("train.json", {"train::datset": 1}, "no setting"),
        ("train.json", {"window": 16}, "no setting"),
        ("train.json", {"dataset_dir": "missing"}, "does not exist"),
        ("train.json", {"dataset_dir": ""}, "no path"),
        ("train.json", {"dataset_dir": 202401}, "./NAME"),
        ("train.json", {"dataset_dir": "."}, "holds no scans"),
        ("train.json", {"minutes": -1}, "minutes"),
        ("train.json", {"batch_size": 0}, "batch_size"),
        ("train.json", {"plan_changes": {"windo": 1}}, "windo"),
        ("inference.json", {"minutes": 3}, "no setting"),
        ("inference.json", {}, "no trained model"),
    ],
)
def test_wrong_settings_are_errors(config, override, message, tmp_path):
    with pytest.raises(RuntimeError) as caught:
        run(config_file=str(CONFIGS / config), **override)
    assert message in str(input_error_behind(caught.value))
    assert not list(tmp_path.rglob("*.pt"))


def test_false_on_the_command_line_is_false():
    workflow = ConfigWorkflow(str(CONFIGS / "inference.json"), workflow_type="infer", dense="false")
    workflow.initialize()
    assert workflow.parser.get_parsed_content("job").dense is False


def monai_run(*arguments):
    command = [sys.executable, "-m", "monai.bundle", "run", "training", "--config_file", CONFIGS / "train.json"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


@pytest.mark.slow
def test_without_data_the_bundle_simulates_and_says_so(tmp_path):
    done = monai_run("--steps", "2", "--batch_size", "2", "--simulated_bags", "4", "--simulated_shape", "[128,96,128]")
    assert done.returncode == 0, done.stderr
    assert "simulated bags" in done.stderr
    assert json.loads((tmp_path / "runs/demo/plan.json").read_text())["simulated"]


def test_monais_runner_shows_no_traceback_for_bad_input():
    done = monai_run("--dataset_dir", "nowhere")
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: nowhere: does not exist")
