import json
import shutil

import numpy as np
import pytest
from phantoms import iou, phantom, save
from scipy import ndimage

import baggage_seg
from baggage_seg.engines import train
from baggage_seg.pipeline.classifier import Prediction
from baggage_seg.pipeline.naming import Namer
from baggage_seg.pipeline.object_sets import simulated_objects
from baggage_seg.pipeline.simulation import simulate_store
from baggage_seg.simulate import simulate_bag
from baggage_seg.simulate.catalogues import KINDS
from baggage_seg.transforms.object_grids import SampledObject
from baggage_seg.transforms.runs import Runs


class BySize:
    plan = type("Plan", (), {"grid": 16})

    def predict(self, grids):
        return [Prediction("harmless", int(grid.sum())) for grid in grids]


@pytest.mark.parametrize("spacing", [(1.0, 1.0, 1.0), (1.5, 0.7, 0.9)])
def test_large_objects_are_named_alone_cartridges_together_and_a_crumb_with_its_gun(spacing):
    mask = np.zeros((90, 60, 120), np.uint8)
    mask[0:40, 5:25, 5:30] = mask[1:41, 5:25, 32:62] = mask[42:44, 9:11, 50:52] = mask[89, 59, 1] = 1
    for x in (80, 90, 100):
        mask[60:80, 40:48, x : x + 8] = 1
    numbered, count = ndimage.label(mask)
    objects = [Runs.of(mask * (numbered == n), mask, np.s_[0:90, 0:60, 0:120]) for n in range(1, count + 1)]
    sizes = [kind.probability for kind in Namer(BySize())(mask * np.uint16(9000) + 1000, 1000, spacing, objects)]
    first, second, crumb, *cartridges, speck = sizes
    assert crumb == second > first > cartridges[0] > speck and len(set(cartridges)) == 1


def test_the_shipped_namer_names_simulated_objects_and_removes_no_alarm():
    model, test = baggage_seg.load("demo"), simulated_objects(30, seed=99, grid=32).train[::8]
    assert np.mean([kind.label for kind in model.namer.classifier.predict(test.grids)] == test.labels) > 0.8
    scan = simulate_bag((99, 1), weapons=1).image
    model.namer.classifier, named = BySize(), model.segment(scan)
    called_harmless = model.segment(scan)
    assert {found.kind for found in named.objects} <= set(KINDS) and called_harmless.objects[0].kind == "harmless"
    assert called_harmless.verdict == "alarm" and np.array_equal(called_harmless.array, named.array)


def test_a_grid_does_not_depend_on_pose_or_density():
    ell = np.zeros((70, 70, 70))
    ell[15:55, 31:38, 20:28] = ell[15:24, 31:38, 20:48] = 1
    turned = ndimage.rotate(ndimage.rotate(ell, 35, (0, 1), reshape=False, order=1), 50, (1, 2), reshape=False, order=1)
    first, second = (
        SampledObject(np.argwhere(a > 0.5), a[a > 0.5] * gain, (4, 4, 4)).grid(32)[5:] > 90
        for a, gain in ((ell, 1), (turned, 5e3))
    )
    flips = [(), (1,), (2,), (1, 2)]
    assert max(iou(first, np.flip(second, axes)) for axes in flips) > 0.8


def test_a_namer_from_a_datasets_own_objects(command, model_folder, tmp_path):
    folder, scan = shutil.copytree(model_folder, tmp_path / "model"), save(phantom(100)[0], tmp_path / "a.mha")

    def kind():
        command("segment", scan, "--model", folder, "--out", tmp_path / "out")
        return json.loads((tmp_path / "out/a.json").read_text())["objects"][0]["kind"]

    assert kind() is None
    bags = simulate_store(tmp_path / "data", count=6, seed=0, shape=(160, 96, 160))
    train(bags.folder, folder / "namer", bundle="wide_resnet", k=2, batch_size=8, steps=2)
    assert baggage_seg.load_classifier(folder / "namer").plan.classes == ["harmless", "threat"]
    assert kind() in ("harmless", "threat")
