import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from interrupting import QUICK, at_step, scores, stored
from phantoms import iou, phantom, save

import baggage_seg
from baggage_seg.data.folds import fold_numbers
from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.data.store import Store
from baggage_seg.engines import train
from baggage_seg.errors import InputError


def test_a_model_that_starts_from_another_is_good_at_once(prepared, model_folder, tmp_path, command):
    options = ("--steps", 2, "--set", "learning_rate=0.0001")
    assert command("train", prepared.folder, "--out", tmp_path, "--from", model_folder, *options)[0] == 0
    image, label = phantom(77)
    assert iou(baggage_seg.load(tmp_path).segment(image).mask, label) > 0.85
    record = json.loads((tmp_path / "provenance.json").read_text())
    assert (record["seed"], record["data"]) == (0, prepared.fingerprint())
    assert torch.__version__.startswith(record["versions"]["torch"])  # the module may add its build
    assert record["settings"]["init_from"]
    assert str(tmp_path.parent) not in json.dumps(record)


def test_other_classes_get_new_last_layers(model_folder, tmp_path):
    for n in range(4):
        image, label = phantom(n)
        save(image, tmp_path / f"data/images/{n}.mha")
        save(label * np.uint8(1 + n % 2), tmp_path / f"data/labels/{n}.mha")
    tuned = train(tmp_path / "data", tmp_path / "model", init_from=model_folder, steps=1, learning_rate=1e-9, **QUICK)
    old, new = stored(model_folder)["model.pt"], stored(tuned)["model.pt"]
    assert len(baggage_seg.load(tuned).plan.classes) == 2
    assert (old["coarse.head.bias"].shape, new["coarse.head.bias"].shape) == ((1,), (3,))
    torch.testing.assert_close(old["coarse.encoders.2.0.0.weight"], new["coarse.encoders.2.0.0.weight"])


def test_another_network_or_the_folder_itself_is_no_start(prepared, model_folder, tmp_path):
    with pytest.raises(InputError, match="has another network"):
        train(prepared.folder, tmp_path, init_from=model_folder, paper=True, steps=1)
    with pytest.raises(InputError, match="would be replaced"):
        train(prepared.folder, model_folder, init_from=model_folder, overwrite=True, steps=1)


def test_patience_ends_a_run_that_gains_nothing(prepared, model_folder, tmp_path):
    settings = QUICK | {"init_from": model_folder, "learning_rate": 1e-9, "val_interval": 1, "patience": 2}
    result = scores(train(prepared.folder, tmp_path, steps=100, **settings))
    qualities = [entry["quality"] for entry in result["rounds"]]
    assert result["stopped_early"]
    assert result["steps"] == len(qualities) == np.argmax(qualities) + 3


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=1, max_size=60), st.integers(2, 5))
def test_folds_keep_groups_whole_and_none_is_empty(items, count):
    groups, kinds = [str(group) for group, _ in items], [kind for _, kind in items]
    if len(set(groups)) < count:
        with pytest.raises(InputError):
            fold_numbers(groups, kinds, count)
        return
    folds = fold_numbers(groups, kinds, count).tolist()
    assert set(folds) == set(range(count))
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


def test_folds_spread_each_kind_evenly():
    kinds = np.array([True] * 7 + [False] * 23)
    folds = fold_numbers([str(n) for n in range(30)], kinds.tolist(), 3)
    assert sorted(np.bincount(folds[kinds])) == [2, 2, 3]
    assert np.bincount(folds).tolist() == [10, 10, 10]


def test_cross_validation_carries_on_and_makes_an_ensemble(dataset, model_folder, tmp_path, monkeypatch):
    out, settings = tmp_path / "model", QUICK | {"steps": 2, "folds": 2, "groups": r"bag(\d)", "val_interval": 2}
    settings |= {"init_from": model_folder, "learning_rate": 1e-4}
    train(dataset, out, fold=0, **settings)
    first = (out / "fold_0/models/model.pt").stat().st_mtime_ns
    at_step(monkeypatch, 2)
    with pytest.raises(RuntimeError):
        train(dataset, out, **settings)
    with pytest.raises(InputError, match="not trained yet"):
        baggage_seg.load(out)
    assert train(dataset, out, **settings) == out
    assert (out / "fold_0/models/model.pt").stat().st_mtime_ns == first
    assert sorted(path.name for path in out.iterdir()) == ["fold_0", "fold_1", "folds.json"]
    one, two = (scores(out / f"fold_{n}") for n in range(2))
    assert one["splits"]["validation"] == two["splits"]["train"]
    assert any({"bag1", "bag10", "bag11"} <= set(names) for names in one["splits"].values())
    summary = json.loads((out / "folds.json").read_text())["validation"]["iou"]
    assert summary["each"] == [one["validation"]["iou"], two["validation"]["iou"]]
    image, label = phantom(77)
    assert baggage_seg.load(out).identity == baggage_seg.load(out / "fold_0", out / "fold_1").identity
    assert iou(baggage_seg.load(out).segment(image).mask, label) > 0.85
    with pytest.raises(InputError, match="holds a model already"):
        train(dataset, out, **settings)


def test_a_store_that_does_not_know_its_groups_gives_no_folds(dataset, prepared, tmp_path):
    data = shutil.copytree(prepared.folder, tmp_path / "data")
    prepared.index.model_copy(update={"format_version": 1, "groups": None}).write(data / "store.json")
    with pytest.raises(InputError, match="Run prepare again"):
        Store(data).fold(0, 2)
    assert len(prepare(dataset, data, Preparation()).fold(0, 2)["validation"]) in (5, 6)
