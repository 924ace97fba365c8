"""Each archive holds what a release stored: four prepared phantoms, a tiny model, and its result on a fifth.

0.6.0 adds folds, three unfinished runs, and the output of segment, evaluate and watch for scans in /released/scans.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import load, run
from phantoms import phantom, save

import baggage_seg
from baggage_seg.data.shape_sets import ShapeSet
from baggage_seg.data.store import Store
from baggage_seg.engines import train
from baggage_seg.engines.checkpoint_file import read_checkpoint
from baggage_seg.engines.provenance import Provenance
from baggage_seg.pipeline.classifier import ClassifierPlan
from baggage_seg.pipeline.model_folder import SavedModel, read_network, snapshots_in

SHAPE = (48, 40, 48)


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0", "0.4.0", "0.5.0", "0.6.0"])
def released(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / f"{request.param}.zip", tmp_path)
    return tmp_path


def assert_as_released(result, released):
    (found,), (wanted,) = result["objects"], json.loads((released / "result.json").read_text())["objects"]
    for key in ("voxels", "confidence"):  # processors differ in their rounding
        assert found[key] == pytest.approx(wanted[key], rel=0.02)


def test_a_model_judges_as_it_did(released):
    result = baggage_seg.load(released / "model").segment(phantom(40, shape=SHAPE)[0])
    assert_as_released(result.summary(), released)


def test_a_models_own_bundle_still_runs(released):
    model, scan = released / "model", save(phantom(40, shape=SHAPE)[0], released / "bag.mha")
    run("inference", config_file=str(model / "configs/inference.json"), bundle_root=str(model), dataset_dir=str(scan))
    assert_as_released(json.loads((model / "eval/bag.json").read_text()), released)


def test_a_prepared_dataset_is_whole_and_trains(released):
    store = Store(released / "data")
    cases = {case.name: case for split in store.index.splits for case in store.cases(split)}
    for n in range(4):
        image, label = phantom(n, armed=n != 3, shape=SHAPE)
        np.testing.assert_array_equal(cases[f"bag{n}"].array("image")[...], image)
        np.testing.assert_array_equal(cases[f"bag{n}"].array("label")[...], label)
    assert baggage_seg.load(train(store.folder, released / "new", steps=2, batch_size=2)).plan.factor == (2, 2, 2)


def test_a_models_own_training_config_still_runs(released):
    paths = {"dataset_dir": str(released / "data"), "output_dir": str(released / "new")}
    run("training", config_file=str(released / "model/configs/train.json"), steps=2, batch_size=2, **paths)
    assert json.loads((released / "new/scores.json").read_text())["steps"] == 2


@pytest.mark.parametrize(
    ("version", "run_name", "data", "settings_file"),
    [
        ("0.5.0", "unfinished", "data", "settings.json"),
        ("0.6.0", "unfinished", "data", "settings.json"),
        ("0.6.0", "unfinished_paper", "data", "paper_settings.json"),
        ("0.6.0", "unfinished_classifier", "shapes.npz", "classifier_settings.json"),
    ],
)
def test_an_unfinished_run_carries_on(version, run_name, data, settings_file, tmp_path, caplog):
    caplog.set_level("INFO", "baggage_seg")
    shutil.unpack_archive(Path(__file__).parent / "released" / f"{version}.zip", tmp_path)
    folder, settings = tmp_path / run_name, json.loads((tmp_path / settings_file).read_text())
    earlier = json.loads(read_checkpoint(folder)["handlers"]["validation"])["rounds"]
    scores = json.loads((train(tmp_path / data, folder, **settings) / "scores.json").read_text())
    assert [entry["step"] for entry in scores["rounds"]] == [4, 8]
    assert scores["rounds"][0]["quality"] == earlier[0]["quality"]
    assert "Carrying on from step 5" in caplog.text


def test_beside_a_model_with_a_judge_an_older_ones_calibration_does_not_count(tmp_path):
    for version in ("0.2.0", "0.3.0"):
        shutil.unpack_archive(Path(__file__).parent / "released" / f"{version}.zip", tmp_path / version)
    old, new = (tmp_path / version / "model" for version in ("0.2.0", "0.3.0"))
    joined, judged = baggage_seg.load(old, new).plan, baggage_seg.load(new).plan
    assert (joined.calibration, joined.min_confidence) == (judged.calibration, judged.min_confidence)


def test_an_occupancy_model_a_classifier_and_its_shapes(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released/0.4.0.zip", tmp_path)
    (found,) = baggage_seg.load(tmp_path / "onet").segment(phantom(40, shape=SHAPE)[0]).objects
    assert found.voxels == pytest.approx(
        json.loads((tmp_path / "onet.json").read_text())["objects"][0]["voxels"], rel=0.02
    )
    answers = baggage_seg.load_classifier(tmp_path / "classifier").probabilities(
        ShapeSet.read(tmp_path / "shapes.npz").test.grids
    )
    np.testing.assert_allclose(answers, json.loads((tmp_path / "classifier.json").read_text()), atol=0.02)
    paths = {"dataset_dir": str(tmp_path / "shapes.npz"), "output_dir": str(tmp_path / "new")}
    run("training", config_file=str(tmp_path / "classifier/configs/train.json"), steps=2, k=1, **paths)
    assert baggage_seg.load_classifier(tmp_path / "new").plan.classes == ["ball", "rod", "slab"]


@pytest.fixture
def release_0_6(tmp_path):
    """The archive, with its scans and labels written again and the paths in its results pointing at them."""
    shutil.unpack_archive(Path(__file__).parent / "released/0.6.0.zip", tmp_path)
    for name, seed in (("armed", 40), ("clean", 41)):
        image, label = phantom(seed, armed=name == "armed", shape=SHAPE)
        save(image, tmp_path / f"scans/{name}.mha"), save(label, tmp_path / f"labels/{name}.mha")
    for path in (*tmp_path.glob("results/*.json"), *tmp_path.glob("watched/*.json*")):
        path.write_text(path.read_text().replace("/released", tmp_path.as_posix()))
    return tmp_path


def test_folds_still_load_as_an_ensemble(release_0_6):
    (actual,) = baggage_seg.load(release_0_6 / "folds").segment(phantom(40, shape=SHAPE)[0]).summary()["objects"]
    (expected,) = json.loads((release_0_6 / "folds_result.json").read_text())["objects"]
    assert {key: actual[key] for key in expected} == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("model", ["model", "folds/fold_0", "folds/fold_1"])
def test_stored_provenance_still_matches_its_dataset(release_0_6, model):
    provenance = Provenance.read(release_0_6 / model / "provenance.json")
    assert provenance.versions["baggage_seg"] == "0.6.0"
    assert provenance.data == Store(release_0_6 / "data").fingerprint()


def test_stored_results_get_the_stored_evaluation(release_0_6, command):
    scores_path = release_0_6 / "results/evaluation/scores.json"
    expected = json.loads(scores_path.read_text())
    scores_path.write_text(json.dumps(expected | {"iou": None}))
    assert command("evaluate", release_0_6 / "results", release_0_6 / "labels")[0] == 0
    actual = json.loads(scores_path.read_text())
    for key in ("scans", "iou", "detected", "false_objects", "clean_alarmed", "curve", "calibration"):
        assert actual[key] == expected[key]


def test_segment_replaces_stored_results_under_their_names(release_0_6, command):
    results = release_0_6 / "results"
    expected_names = sorted(path.name for path in results.glob("*.json"))
    assert command("segment", release_0_6 / "scans", "--model", release_0_6 / "model", "--out", results)[0] == 0
    assert sorted(path.name for path in results.glob("*.json")) == expected_names
    assert_as_released(json.loads((results / "armed.json").read_text()), release_0_6)


def test_watch_appends_to_a_stored_journal(release_0_6, command):
    journal = release_0_6 / "watched/results.jsonl"
    stored_lines = journal.read_text().splitlines()
    save(phantom(42, shape=SHAPE)[0], release_0_6 / "incoming/new.mha")
    options = ("--model", release_0_6 / "model", "--out", journal.parent, "--until-idle")
    assert command("watch", release_0_6 / "incoming", *options)[0] == 0
    *earlier_lines, new_line = journal.read_text().splitlines()
    assert earlier_lines == stored_lines
    assert (json.loads(new_line)["name"], json.loads(new_line)["verdict"]) == ("new", "alarm")


def test_monai_loads_a_stored_model_through_its_inference_config(release_0_6):
    network = load("model", bundle_dir=release_0_6, workflow_type="inference", device="cpu")
    torch.testing.assert_close(network.state_dict(), SavedModel.read(release_0_6 / "model").network.state_dict())


def test_monai_loads_an_int8_classifier_that_was_resumed(release_0_6):
    directory = release_0_6 / "unfinished_classifier"
    train(release_0_6 / "shapes.npz", directory, **json.loads((release_0_6 / "classifier_settings.json").read_text()))
    assert len(snapshots_in(directory)) == 2
    network = load(directory.name, bundle_dir=release_0_6, device="cpu")
    torch.testing.assert_close(network.state_dict(), read_network(directory, ClassifierPlan.of(directory)).state_dict())
