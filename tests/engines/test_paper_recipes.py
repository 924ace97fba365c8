"""The epochs, queue and points of the HiLo paper's two networks."""

import json
import sys

import numpy as np
import pytest
from monai.bundle import ConfigWorkflow

from baggage_seg.data.store import load_case
from baggage_seg.engines import train
from baggage_seg.engines.workflow import bundle_folder


@pytest.mark.parametrize("settings", [{"bundle": "hilo_cnn"}, {"bundle": "hilo_onet", "points": 16}])
def test_an_epoch_has_one_step_for_each_training_scan(settings, prepared, tmp_path):
    train(prepared.folder, tmp_path, paper=True, window=8, levels=1, batch_size=2, epochs=1, **settings)
    assert json.loads((tmp_path / "scores.json").read_text())["steps"] == len(prepared.cases("train"))


def test_half_of_the_training_points_and_no_validation_points_are_forced_onto_the_object(
    prepared, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    files = [str(bundle_folder("hilo_onet") / "configs" / name) for name in ("train.json", "paper.json")]
    workflow = ConfigWorkflow(files, dataset_dir=prepared.folder, output_dir=tmp_path, window=32)
    workflow.initialize()
    get_content = workflow.parser.get_parsed_content
    item = load_case(next(case for case in prepared.cases("train") if case.record().label_box), get_content("plan"))
    samplers = {0.5: get_content("train::preprocessing"), 0: get_content("validate::evaluator").sampler}
    workflow.finalize()
    for forced_fraction, sampler in samplers.items():
        sampler.set_random_state(0)
        sample = sampler(item)
        window = tuple(slice(max(start, 0), start + 32) for start in sample["start"].tolist())
        object_fraction = np.count_nonzero(item["label"][...][window]) / 32**3
        assert 0 < object_fraction < 0.25
        expected = forced_fraction + (1 - forced_fraction) * object_fraction
        assert sample["label"].float().mean().item() == pytest.approx(expected, abs=0.03)
