import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from monai.bundle import run
from shape_phantoms import mesh, write_modelnet
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import baggage_seg
from baggage_seg.data.shape_files import read_shape_set
from baggage_seg.engines import Plateau, train
from baggage_seg.errors import InputError
from baggage_seg.experiments import records, run_sweep, sweep
from baggage_seg.metrics.classes import class_scores

SMALL = {"bundle": "wide_resnet", "k": 2, "batch_size": 12, "grid": 16}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_modelnet(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def classifier(shapes, tmp_path_factory):
    return train(shapes, tmp_path_factory.mktemp("classifier"), steps=90, snapshots=3, **SMALL)


def rows(out):
    with (out / "predictions.csv").open(newline="") as file:
        return list(csv.reader(file))


def test_classify_and_evaluate(command, classifier, shapes, tmp_path):
    assert command("classify", shapes, "--model", classifier, "--out", tmp_path)[0] == 0
    header, *body = rows(tmp_path)
    assert header == ["name", "label", "probability"] and len(body) == 45
    assert all(name.startswith(label) and 0.4 < float(chance) <= 1 for name, label, chance in body)
    scores = json.loads(command("evaluate", tmp_path, shapes)[1])
    assert (scores["shapes"], scores["accuracy"]) == (9, 1) and (tmp_path / "evaluation/confusion.png").is_file()
    run(config_file=str(classifier / "configs/inference.json"), dataset_dir=str(shapes), output_dir=str(tmp_path / "b"))
    assert rows(tmp_path / "b") == rows(tmp_path)


def test_an_evaluation_replaces_its_own_scores_but_not_a_models(command, classifier, shapes, tmp_path):
    command("classify", shapes, "--model", classifier, "--out", tmp_path)
    assert [command("evaluate", tmp_path, shapes, "--out", tmp_path / "out")[0] for _ in range(2)] == [0, 0]
    before = (classifier / "scores.json").read_bytes()
    status, _, error = command("evaluate", tmp_path, shapes, "--out", classifier)
    assert status == 1 and "no evaluation of ours" in error
    assert (classifier / "scores.json").read_bytes() == before


def test_an_npz_is_classified_and_scored_on_its_test_split(classifier, shapes, tmp_path):
    read_shape_set(shapes, 24).write(data := tmp_path / "a.npz")
    run(config_file=str(classifier / "configs/evaluate.json"), dataset_dir=str(data), output_dir=str(tmp_path))
    assert json.loads((tmp_path / "scores.json").read_text())["confusion"] == (3 * np.eye(3)).tolist()


def test_a_broken_shape_stops_no_other_and_names_stay_text(command, classifier, tmp_path):
    mesh("rod", 50).export(tmp_path / "=1+1.stl"), (tmp_path / "bad.off").write_text("OFF")
    status, _, errors = command("classify", tmp_path, tmp_path / "no.ply", "--model", classifier, "--out", tmp_path)
    assert status == 1 and "bad.off" in errors and "no.ply" in errors
    assert [row[:2] for row in rows(tmp_path)[1:]] == [["'=1+1", "rod"]]
    (tmp_path / "truth.csv").write_text("My shapes\nName;Class\n\n=1+1;Rod\nbad;ball\n")
    assert "bad, which has no prediction" in command("evaluate", tmp_path, tmp_path / "truth.csv")[2]
    assert json.loads(command("evaluate", tmp_path, tmp_path / "truth.csv", "--subset")[1])["accuracy"] == 1
    (tmp_path / "predictions.csv").write_text("mine")
    assert "no result of ours" in command("classify", tmp_path, "--model", classifier, "--out", tmp_path)[2]


def test_scores_by_hand():
    scores = class_scores(list("aaaabbc"), list("aabbbdc"))
    assert (scores["accuracy"], scores["class_accuracy"]) == (round(4 / 7, 4), {"a": 0.5, "b": 0.5, "c": 1})
    assert scores["mean_class_accuracy"] == round(2 / 3, 4)
    assert scores["most_confused"][0] == {"true": "a", "predicted": "b", "count": 2, "share": 0.5}


def test_ensembles_and_votes_are_means(classifier, shapes, tmp_path):
    grids, members = read_shape_set(shapes, 16).test.grids, []
    for number, snapshot in enumerate(sorted(classifier.glob("models/snapshot_*"))):
        members.append(shutil.copytree(classifier, tmp_path / str(number)))
        shutil.copyfile(snapshot, members[-1] / "models/model.pt")
    alone = [baggage_seg.load_classifier(member).probabilities(grids) for member in members]
    assert len(alone) == 3 and not np.allclose(alone[0], alone[2])
    for joined in (baggage_seg.load_classifier(*members), baggage_seg.load_classifier(classifier, snapshots=True)):
        np.testing.assert_allclose(joined.probabilities(grids), np.mean(alone, 0), atol=1e-5)
    once, twice = (baggage_seg.load_classifier(classifier, votes=votes) for votes in (1, 2))
    mirrored = np.flip(grids, 1 + once.plan.poses.mirror[-1]).copy()
    np.testing.assert_allclose(
        twice.probabilities(grids), (once.probabilities(grids) + once.probabilities(mirrored)) / 2, atol=1e-2
    )


def test_cyclic_snapshots_are_taken_where_the_rate_is_lowest(classifier):
    rates = np.array(
        [event.value for event in EventAccumulator(str(classifier / "logs")).Reload().Scalars("train/learning_rate")]
    )
    assert [int(path.stem.split("_")[1]) for path in sorted(classifier.glob("models/snapshot_*"))] == [30, 60, 90]
    assert rates[[29, 59, 89]].max() < 0.1 * rates[[5, 35, 65]].min()


def test_the_papers_recipe_keeps_its_last_epochs(command, shapes, tmp_path):
    settings = [f"--set={text}" for text in ("k=1", "grid=16", "batch_size=11", "epochs=4", "snapshots=2", "int8=true")]
    assert command("train", shapes, "--bundle", "wide_resnet", "--paper", "--out", tmp_path, *settings)[0] == 0
    assert sorted(path.name for path in (tmp_path / "models").iterdir())[1:] == [
        f"snapshot_{n:09d}.pt" for n in (9, 12)
    ]
    assert torch.load(tmp_path / "models/model.pt")["head.weight"].dtype == torch.int8
    loaded = baggage_seg.load_classifier(tmp_path, votes=4)
    assert (loaded.plan.network.name, loaded.plan.poses.degrees) == ("WideResNet", (180,) * 3)
    assert loaded.classify(shapes / "rod/test/rod_0012.off").label in loaded.plan.classes


def test_the_rate_falls_on_a_plateau():
    keeper, factors = (
        SimpleNamespace(rounds=[], schedule=SimpleNamespace(factor=1, run=SimpleNamespace(stateful={}))),
        [],
    )
    plateau = Plateau(keeper, 0.5, 2)
    for step, loss in enumerate([3, 2, 2.5, 1, 1.5, 1.2, 1.1, 1.3, 0.5]):
        keeper.rounds.append({"step": 2 * step, "loss": loss})
        for iteration in (2 * step, 2 * step + 1):
            plateau._after_step(SimpleNamespace(state=SimpleNamespace(iteration=iteration)))
        factors.append(keeper.schedule.factor)
    assert factors == [1, 1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--set", "k=$print(1)"), "no plain setting"),
        (("--set", "kk=1"), "no setting"),
        (("--set", "k=0"), "k: Input"),
        (("--queue", "hardness"), "no setting"),
    ],
)
def test_wrong_settings_are_errors(command, shapes, tmp_path, monkeypatch, words, message):
    monkeypatch.setattr("sys.excepthook", None)
    assert message in command("train", shapes, "--bundle", "wide_resnet", "--out", tmp_path, *words)[2]


def test_each_kind_of_model_keeps_to_its_job(classifier):
    with pytest.raises(InputError, match="is a classifier"):
        baggage_seg.load(classifier)
    with pytest.raises(InputError, match="not trained on objects from scans"):
        baggage_seg.load("demo", names=classifier)


def test_the_sweep_chooses_on_validation_and_carries_on(shapes, tmp_path, monkeypatch):
    names = []

    def brief(data, out, **settings):
        names.append(out.name)
        return train(data, out, **settings | {"steps": 1, "batch_size": 4})

    monkeypatch.setattr(records, "train", brief)
    monkeypatch.setattr(sweep, "WIDTHS", {k: sweep.WIDTHS[k] for k in (1, 2)})
    read_shape_set(shapes, 12).write(tmp_path / "a.npz")
    page = run_sweep(tmp_path / "a.npz", tmp_path / "out", minutes=1, members=2)
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["settings"][0]["validation"]["accuracy"] == max(
        r["validation"]["accuracy"] for r in results["widths"]
    )
    assert f"| 2 independent models | {results['independent']['accuracy']:.3f} (0.865) |" in page
    assert run_sweep(tmp_path / "a.npz", tmp_path / "out", minutes=1, members=2) == page and len(names) == 6
    assert len(list((tmp_path / "out").glob("*.png"))) == 3
