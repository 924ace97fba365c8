import json

import pytest

from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.engines import train
from baggage_seg.errors import InputError
from baggage_seg.experiments import folder as parts
from baggage_seg.experiments import records, run_experiments
from baggage_seg.experiments.step_cost import step_cost
from baggage_seg.experiments.trials import TABLES

BUDGET = {"minutes": 1, "batch_size": 2, "test_scans": 1}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    from phantoms import write_dataset

    raw = write_dataset(tmp_path_factory.mktemp("raw"), 7, shape=(32, 32, 32))
    return prepare(raw, tmp_path_factory.mktemp("data"), Preparation(test=0.3)).folder


@pytest.fixture
def trained(monkeypatch):
    """Made-up step costs, and real training that is cut to one step. Lists what was trained."""
    names = []

    def cost(_, settings):
        slow = settings.get("wide") or settings.get("window", 0) > 16 or settings["bundle"] == "hilo_onet"
        return {} if settings.get("window") == 48 else {"step_seconds": 6 if slow else 0.1, "gigabytes": 1.26}

    def brief(data, out, **settings):
        names.append(out.name)
        return train(data, out, **settings | {"steps": 1} | ({} if "window" in settings else {"points": 64}))

    monkeypatch.setattr(parts, "step_cost", cost)
    monkeypatch.setattr(records, "train", brief)
    return names


def test_the_paper_has_32_networks():
    assert len({cell.trial.name for table in TABLES.values() for cell in table.cells}) == 32


def test_tables_are_written_and_a_second_run_does_only_what_is_missing(data, trained, tmp_path):
    page = run_experiments(data, tmp_path, tables=[1, 6], **BUDGET)
    assert len(trained) == 3 and page == (tmp_path / "tables.md").read_text()
    best = json.loads((tmp_path / "results.json").read_text())["1"]["onet_shallow_cat_cbn"]
    for row in (
        f"| yes | yes | no | {best['iou']:.3f} (0.194) |",
        f"| yes | yes | no | {best['box_iou']:.3f} (0.531) |",
        "| yes | yes | yes | too slow: 10 steps (0.174) |",
        "--table 1 --minutes 10 --batch-size 2`",
        "| yes | yes | no | not run (0.184) |",
        "| 16 | 1.3 (1.1) |",
        "| 48 | out of memory (12.3) |",
    ):
        assert row in page
    (tmp_path / "runs/onet_shallow_cat.json").unlink()  # stopped while scoring
    (tmp_path / "runs/onet_shallow_cbn.json").unlink(), (tmp_path / "runs/onet_shallow_cbn/scores.json").unlink()
    page = run_experiments(data, tmp_path, tables=[3, 8], **BUDGET)
    assert trained[3:] == ["onet_shallow_cbn", *(f"hilo_cnn_w16_d2_{q}" for q in ("fifo", "hardness", "occurrence"))]
    assert "w = 16 (the paper has 32)" in page
    assert {path.name for path in tmp_path.glob("*.png")} == {
        f"{kind}_{figure}.png" for kind in ("onet", "hilo_cnn") for figure in ("example", "validation")
    }


def test_a_folder_keeps_to_one_budget_and_one_dataset(data, prepared, trained, tmp_path):
    run_experiments(data, tmp_path, tables=[6], **BUDGET)
    for arguments, changes, message in (
        ((data, tmp_path), {"minutes": 2}, "begun with minutes 1"),
        ((prepared.folder, tmp_path), {}, "other data|no labelled scan"),
        ((data, data), {}, "something other"),
        ((data, tmp_path), {"tables": [9]}, "not in the paper"),
        ((data, tmp_path), {"minutes": 0}, "greater than 0"),
    ):
        with pytest.raises(InputError, match=message):
            run_experiments(*arguments, **BUDGET | changes)


@pytest.mark.slow
def test_a_steps_memory_grows_with_the_batch(data):
    settings = {"bundle": "hilo_cnn", "paper": True, "window": 16, "device": "cpu"}
    small, large = (step_cost(data, settings | {"batch_size": size})["gigabytes"] for size in (2, 6))
    assert 16 * 3_396_098 / 1e9 < small < large < 3 * small  # weights, gradients and Adam's two moments are constant
