import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from phantoms import LIGHT, phantom, save
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import baggage_seg
from baggage_seg.data.queues import TrainingQueue
from baggage_seg.engines import KeepBest, WholeScanEvaluator, schedule, train, validation
from baggage_seg.errors import InputError


def scores(folder):
    return json.loads((folder / "scores.json").read_text())


def weights(folder):
    return torch.load(folder / "models/model.pt", weights_only=True)


def test_a_run_leaves_a_whole_bundle_with_logs_and_scores(model_folder):
    assert sorted(path.name for path in model_folder.iterdir()) == [
        *("configs", "curves.png", "docs", "logs", "models", "plan.json", "provenance.json", "scores.json")
    ]
    logs = EventAccumulator(str(model_folder / "logs")).Reload()
    assert len(logs.Scalars("train/loss")) == scores(model_folder)["steps"] == 200
    assert [event.step for event in logs.Scalars("validation/quality")] == [50, 100, 150, 200]
    assert scores(model_folder)["validation"]["iou"] > 0.9


def test_raw_and_prepared_data_train_the_same_weights(dataset, prepared, tmp_path):
    first, second = train(dataset, tmp_path / "a", steps=2), train(prepared.folder, tmp_path / "b", steps=2)
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)
    assert not list(first.glob(".*"))


def test_minutes_end_the_run(prepared, tmp_path, monkeypatch):
    clock = iter(range(1000, 10**6))  # a second passes at each look
    monkeypatch.setattr(schedule, "time", SimpleNamespace(time=lambda: next(clock)))
    folder = train(prepared.folder, tmp_path, minutes=0.7, started=1000, **LIGHT)
    assert schedule.LEAST_STEPS < scores(folder)["steps"] < next(clock) - 1000 <= 42


@pytest.mark.parametrize(("seconds_a_scan", "rounds"), [(1, 4), (20, 1)])
def test_dear_validation_leaves_a_timed_run_its_steps(seconds_a_scan, rounds, prepared, tmp_path, monkeypatch):
    clock, score_all = SimpleNamespace(now=1000), WholeScanEvaluator._score_all

    def slowly(evaluator):
        clock.now += seconds_a_scan * len(evaluator.cases)
        return score_all(evaluator)

    def tick(*_):
        clock.now += 20

    for module in (schedule, validation):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(validation, "FEW_CASES", 0)
    monkeypatch.setattr(WholeScanEvaluator, "_score_all", slowly)
    monkeypatch.setattr(schedule.Schedule, "_set_rate", tick)
    figures = scores(train(prepared.folder, tmp_path, minutes=10, started=1000, final_test=False, **LIGHT))
    assert len(figures["rounds"]) == rounds
    assert figures["validation"]["scans"] == len(prepared.cases("validation"))
    assert figures["steps"] >= 24
    assert clock.now <= 1000 + 600 + 20


def saved_rounds(rounds, *, smoothing=1, decay=False):
    """Each round is the IoU of each validation scan."""
    coming, saved = iter(rounds), []
    evaluator = SimpleNamespace(state=SimpleNamespace(), decision={})

    def run(_):
        ious = next(coming)
        evaluator.qualities = ious
        evaluator.state.metrics = {"quality": np.mean(ious)}

    evaluator.run = run
    settings = SimpleNamespace(val_interval=2, val_smoothing=smoothing, final_test=False, decay=decay, patience=None)
    engine = SimpleNamespace(state=SimpleNamespace())
    writer = SimpleNamespace(
        run=SimpleNamespace(split=lambda _: [0], settings=settings, stateful={}),
        save=lambda _: saved.append(engine.state.iteration // 2),
    )
    keeper = KeepBest(evaluator, writer, SimpleNamespace(progress=0.5))
    for engine.state.iteration in range(1, 2 * len(rounds) + 1):
        keeper._after_step(engine)
    return saved


def test_the_best_round_is_kept_not_the_last():
    assert saved_rounds([[0.2], [0.9], [0.8], [0.1], [1.0]], smoothing=2) == [1, 2, 3]


def test_under_decay_one_unlucky_scan_does_not_hold_back_later_weights_but_a_collapse_does():
    rounds = [[0.9] * 6, [0.92] * 5 + [0.0], [0.3, 0.2, 0.4, 0.3, 0.1, 0.0]]
    assert saved_rounds(rounds, decay=True) == [1, 2]
    assert saved_rounds(rounds, decay=False) == [1]


def test_the_papers_recipe(prepared, tmp_path):
    folder = train(prepared.folder, tmp_path, paper=True, window=16, batch_size=2, steps=4, val_interval=2)
    model = baggage_seg.load(folder)
    assert sum(w.numel() for name, w in weights(folder).items() if name.endswith(("weight", "bias"))) == 3_396_098
    assert (model.plan.intensity.scale, model.plan.window, model.plan.factor) == (50_000, (16,) * 3, (2,) * 3)
    assert model.segment(phantom(0)[0][:32, :48, :32]).windows == 12


def test_the_hardness_queue_gets_each_scans_own_loss(prepared, tmp_path, monkeypatch):
    reports = []
    monkeypatch.setattr(TrainingQueue, "report", lambda _, index, loss: reports.append(loss))
    train(prepared.folder, tmp_path, steps=2, batch_size=3, queue="hardness", queue_scans=2)
    assert len(set(reports)) == 6


def test_a_diverging_run_stops_with_its_cause(prepared, tmp_path):
    with pytest.raises(InputError, match="not finite"):
        train(prepared.folder, tmp_path, steps=50, learning_rate=1e30)


def test_a_model_or_a_dataset_is_not_overwritten(prepared, model_folder):
    with pytest.raises(InputError, match="holds a model already"):
        train(prepared.folder, model_folder, steps=1)
    with pytest.raises(InputError, match="is no model"):
        train(prepared.folder, prepared.folder, steps=1, overwrite=True)


def two_organs(seed, shape):
    rng = np.random.default_rng(seed)
    label = np.zeros(shape, np.uint8)
    z, y, x = (np.array(shape) * rng.uniform(0.25, 0.3, 3)).astype(int)
    height = shape[1] // 5
    label[z : z + 5, y : y + height, x : x + height] = 3
    label[z : z + 5, y + height : y + 2 * height, x : x + height] = 7
    image = rng.normal(50, 6, shape) + np.select([label == 3, label == 7], [60, -35])
    return (image * 10 ** rng.uniform(0, 3)).astype(np.float32), label


@pytest.mark.parametrize(
    ("shape", "levels", "bundle"),
    [((12, 40, 40), 1, "hilo_cnn"), ((24, 160, 160), 2, "hilo_cnn")]
    + [pytest.param((12, 40, 40), 1, name, marks=pytest.mark.slow) for name in ("hilo_onet", "onet_segmentation")],
)
def test_anisotropic_mr_with_two_classes(tmp_path, shape, levels, bundle):
    spacing = (0.8, 0.8, 4.0)
    for n in range(8):
        for folder, array in zip(("images", "labels"), two_organs(n, shape), strict=True):
            save(array, tmp_path / "data" / folder / f"{n}.nii", spacing=spacing)
    settings = {"bundle": bundle, "steps": 90, "val_interval": 90, "batch_size": 2, "parts": 1, "final_test": False}
    settings["plan_changes"] = {"crop": [8, 16, 16]} if levels > 1 else {"crop": [8, 32, 32]}
    model = baggage_seg.load(train(tmp_path / "data", tmp_path / "model", **settings))
    assert (model.plan.levels, model.plan.factor[0], model.plan.intensity.kind) == (levels, 1, "zscore")
    image, label = two_organs(50, shape)
    mask = model.segment(image, spacing=spacing).mask
    for value in (3, 7):
        assert ((mask == value) & (label == value)).sum() / ((mask == value) | (label == value)).sum() > 0.7
