import json
import shutil

import numpy as np
import pytest
import trimesh
from monai.bundle import run
from phantoms import LIGHT, iou, phantom, save, write_dataset
from scipy import ndimage
from torch.utils import _pytree as pytree

import baggage_seg
from baggage_seg.engines import train
from baggage_seg.engines.workflow import bundle_folder
from baggage_seg.errors import InputError
from baggage_seg.io import read_volume

BUNDLES = ["hilo_onet", "onet_segmentation", "onet_box"]
IMAGE, LABEL = phantom(100)
SMALL_ONET = {"size": [32, 32, 32], "points": 512, "score_points": 4096, "batch_size": 2}


@pytest.fixture(scope="module")
def trained(prepared, tmp_path_factory):
    settings = LIGHT | {"steps": 60, "val_interval": 60, "plan_changes": {"crop": [32] * 3}}  # less fails on some seeds
    return {name: train(prepared.folder, tmp_path_factory.mktemp(name), bundle=name, **settings) for name in BUNDLES}


@pytest.fixture(scope="module")
def paper_hilo(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper_hilo")
    return train(
        prepared.folder, folder, bundle="hilo_onet", paper=True, window=8, points=256, batch_size=16, steps=100
    )


@pytest.mark.parametrize("name", BUNDLES)
def test_the_bundles_differ_from_hilo_cnn_only_where_they_must(name):
    def entries(bundle, file):
        config = json.loads((bundle_folder(bundle) / "configs" / file).read_bytes())
        config |= config.pop("train", {})
        own = ("network_def", "preprocessing", "draw", "points", "on_object", "margin", "writer")
        own += ("cascade", "simulated_fraction", "views")
        leaves = pytree.tree_flatten_with_path({key: value for key, value in config.items() if key not in own})[0]
        return {pytree.keystr(path): value for path, value in leaves}

    for file in ("train.json", "inference.json", "evaluate.json"):
        ours, expected = entries(name, file), entries("hilo_cnn", file)
        switches = tuple(path for path, value in expected.items() if "cascade" in f"{path} {value}")
        assert {path: value for path, value in ours.items() if not path.startswith(switches)} == {
            path: value for path, value in expected.items() if path not in switches
        }


@pytest.mark.parametrize(("name", "least"), list(zip(BUNDLES, (0.75, 0.85, 0.6), strict=True)))
def test_each_default_finds_the_object_alone_mirrored_and_in_its_bundle(trained, name, least, tmp_path):
    folder, scan = trained[name], save(IMAGE, tmp_path / "a.mha")
    mask = baggage_seg.load(folder).segment(IMAGE).array
    assert iou(mask, LABEL) > least
    assert iou(baggage_seg.load(folder, folder, mirror=True).segment(IMAGE).array, LABEL) > least
    assert baggage_seg.load(folder).segment(phantom(101, armed=False)[0]).verdict == "clear"
    run(config_file=str(folder / "configs/inference.json"), dataset_dir=str(scan), output_dir=str(tmp_path / "out"))
    np.testing.assert_array_equal(read_volume(tmp_path / "out/a_mask.mha").array, mask)


def test_on_a_trained_network_mise_agrees_with_a_dense_query(trained):
    model = baggage_seg.load(trained["onet_segmentation"])
    found, dense = model.segment(IMAGE), model.segment(IMAGE, dense=True)
    assert iou(found.array, dense.array) >= 0.995
    assert dense.queries == IMAGE.size > 50 * found.queries


def test_a_box_model_states_its_boxes_and_is_scored_by_them(trained, command, tmp_path):
    folder, data = tmp_path / "model", write_dataset(tmp_path / "data", 1, first_seed=100)
    plan = json.loads((shutil.copytree(trained["onet_box"], folder) / "plan.json").read_text())
    (folder / "plan.json").write_text(json.dumps(plan | {"box_margin": 10}))
    command("segment", data / "images", "--model", folder, "--out", tmp_path / "out")
    (box,) = json.loads((tmp_path / "out/bag0.json").read_text())["boxes"]
    ours, true = np.zeros((2, *LABEL.shape), bool)
    ours[tuple(slice(a, b + 1) for a, b in zip(*box["box_voxels"].values(), strict=True))[::-1]] = True
    true[ndimage.find_objects(LABEL)[0]] = True
    tight = np.zeros_like(ours)
    tight[ndimage.find_objects(read_volume(tmp_path / "out/bag0_mask.mha").array)[0]] = True
    np.testing.assert_array_equal(ours, ndimage.maximum_filter(tight, 21, mode="constant"))
    scores = json.loads(command("evaluate", tmp_path / "out", data, "--points", 2**18)[1])
    assert scores["box_iou"] == pytest.approx(iou(ours, true), abs=1e-4)
    assert scores["sampled_iou"] == pytest.approx(scores["iou"], abs=0.04)


@pytest.mark.slow
def test_a_box_model_chooses_the_windows_of_any_hilo_model(trained, paper_hilo, model_folder):
    guided = baggage_seg.load(paper_hilo, boxes=trained["onet_box"]).segment(IMAGE)
    assert guided.windows < IMAGE.size / 8**3 / 3 and guided.array[LABEL > 0].mean() > 0.5
    model = baggage_seg.load(model_folder, boxes=trained["onet_box"])
    assert iou(model.segment(IMAGE).array, LABEL) > 0.9
    assert iou(model.segment(IMAGE[::2], spacing=(1, 1, 2)).array, LABEL[::2]) > 0.8
    assert model.segment(phantom(101, armed=False)[0]).verdict == "clear"


def test_boxes_need_a_box_model_and_windows(trained, model_folder):
    with pytest.raises(InputError, match="no box model"):
        baggage_seg.load(model_folder, boxes=model_folder)
    with pytest.raises(InputError, match="no windows"):
        baggage_seg.load(trained["onet_segmentation"], boxes=trained["onet_box"])
    with pytest.raises(InputError, match="trained alike"):
        baggage_seg.load(trained["onet_segmentation"], trained["onet_box"])


def test_a_mesh_is_written_on_request_and_never_left_outdated(trained, command, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    save(IMAGE, scans / "a.mha", origin=(100, 0, 0)), save(phantom(101, armed=False)[0], scans / "clean.mha")
    words = ("segment", scans, "--model", trained["onet_segmentation"], "--out", out)
    assert command(*words, "--mesh", "STL")[0] == 0
    centre = np.add(np.argwhere(LABEL).mean(0)[::-1], (100, 0, 0))
    np.testing.assert_allclose(trimesh.load(out / "a_mesh.stl").center_mass, centre, atol=0.5)
    assert trimesh.load(out / "clean_mesh.stl").is_empty
    (out / "a_mesh.ply").write_text("mine")
    assert command(*words)[0] == 0 and [path.name for path in out.glob("*_mesh.*")] == ["a_mesh.ply"]
    assert command(*words, "--mesh", "ply")[0] == 1 and (out / "a_mesh.ply").read_text() == "mine"


@pytest.mark.parametrize(("name", "margin", "cell"), [("onet_segmentation", None, 1), ("onet_box", 10, 8)])
def test_the_papers_onets_train_by_epochs_and_judge_a_longer_scan(prepared, tmp_path, name, margin, cell):
    folder = train(prepared.folder, tmp_path, bundle=name, paper=True, epochs=2, wide="false", **SMALL_ONET)
    model, scores = baggage_seg.load(folder), json.loads((folder / "scores.json").read_text())
    assert [entry["step"] for entry in scores["rounds"]] == [5, 10] and scores["test"]["scans"] == 1
    assert (model.plan.box_margin, model.network.cell[0], model.plan.network.arguments["wide"]) == (margin, cell, False)
    long_scan = np.concatenate([phantom(seed)[0] for seed in range(3)])
    model.detection_failure = None  # ten steps detect nothing, which would make a clear scan an error
    assert model.segment(long_scan).queries >= long_scan.size / 8**3


def test_an_onet_that_could_not_see_the_scan_is_refused(prepared, tmp_path):
    with pytest.raises(InputError, match="both off"):
        train(prepared.folder, tmp_path, bundle="onet_box", paper=True, concatenate=False)
