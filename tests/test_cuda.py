"""Every path on a GPU, checked against the CPU."""

import numpy as np
import pytest
import torch
from interrupting import Crash, at_step, scores
from monai.bundle import run
from monai.inferers import SlidingWindowInferer
from phantoms import LIGHT, iou, phantom, save
from shape_phantoms import mesh, write_modelnet

import baggage_seg
from baggage_seg.engines import train
from baggage_seg.experiments.step_cost import step_cost
from baggage_seg.inferers import SlidingPyramidInferer
from baggage_seg.io import read_volume
from baggage_seg.simulate import simulate_bag

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
IMAGE, LABEL = phantom(50)
DEVICES = ("cuda", "cpu")
SMALL_ONET = {"size": [32, 32, 32], "points": 512, "score_points": 4096}
PAPER = {
    "hilo_cnn": {"window": 16},
    "hilo_onet": {"window": 16, "points": 256},
    "onet_segmentation": SMALL_ONET,
    "onet_box": SMALL_ONET,
}


@pytest.mark.parametrize(
    ("bundle", "least"), [("hilo_cnn", 0.8), ("hilo_onet", 0.75), ("onet_segmentation", 0.8), ("onet_box", 0.6)]
)
def test_a_default_trains_on_a_gpu_and_works_through_each_interface(bundle, least, prepared, tmp_path, command):
    settings = LIGHT | {"batch_size": 4, "workers": 2}
    folder = train(prepared.folder, tmp_path / "model", bundle=bundle, steps=150, device="cuda", **settings)
    assert scores(folder)["test"]["iou"] > least
    for options in ({"device": "cpu"}, {"device": "cuda", "mirror": True}, {"device": "cuda"}):
        assert iou(mask := baggage_seg.load(folder, **options).segment(IMAGE).array, LABEL) > least
    assert iou(baggage_seg.load(folder, device="cuda").segment(IMAGE, dense=True).array, mask) > 0.98
    scan = save(IMAGE, tmp_path / "a.mha")
    run(config_file=str(folder / "configs/inference.json"), dataset_dir=str(scan), output_dir=str(tmp_path / "bundle"))
    assert command("segment", scan, "--model", folder, "--out", tmp_path / "command", "--device", "cuda")[0] == 0
    for name in ("bundle", "command"):
        assert iou(read_volume(tmp_path / name / "a_mask.mha").array, mask) > 0.99


@pytest.mark.parametrize("bundle", PAPER)
def test_a_papers_network_trains_on_a_gpu_and_judges_as_on_the_cpu(bundle, prepared, tmp_path):
    settings = {"paper": True, "steps": 20, "batch_size": 4, "workers": 2} | PAPER[bundle]
    folder = train(prepared.folder, tmp_path, bundle=bundle, device="cuda", **settings)
    found = [baggage_seg.load(folder, device=device).segment(IMAGE[::2, ::2, ::2]) for device in DEVICES]
    assert np.mean(found[0].array == found[1].array) > 0.97


def test_a_gpu_finds_and_names_what_the_cpu_does():
    scan = simulate_bag((99, 1), weapons=1, shape=(320, 208, 320)).image
    found = [baggage_seg.load("demo", device=device).segment(scan) for device in DEVICES]
    assert iou(found[0].array, found[1].array) > 0.9
    assert len({max(result.objects, key=lambda part: part.voxels).kind for result in found}) == 1


def test_the_inferer_keeps_a_gpus_tensors_there():
    network, image = torch.nn.Conv3d(1, 2, 1).cuda(), torch.rand(1, 1, 50, 40, 70, device="cuda")
    with torch.no_grad():
        wanted = SlidingWindowInferer(32, 4)(image, network)
        torch.testing.assert_close(SlidingPyramidInferer(32, 4)(image, network), wanted, atol=1e-2, rtol=0)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_carries_on_from_either_device(first, then, prepared, tmp_path, monkeypatch):
    settings = LIGHT | {"steps": 8, "checkpoint_seconds": 0, "workers": 2}
    at_step(monkeypatch, 5)
    with pytest.raises(RuntimeError) as caught:
        train(prepared.folder, tmp_path, device=first, **settings)
    assert isinstance(caught.value.__cause__, Crash)
    at_step(monkeypatch, 1)  # a run that began anew would break here
    assert scores(train(prepared.folder, tmp_path, device=then, **settings))["steps"] == 8


@pytest.mark.parametrize("paper", [False, True])
def test_a_classifier_trains_on_a_gpu_and_answers_as_on_the_cpu(paper, tmp_path, command):
    shapes, model = write_modelnet(tmp_path / "shapes"), tmp_path / "model"
    train(shapes, model, bundle="wide_resnet", paper=paper, k=2, steps=150, device="cuda")
    mesh("rod", 99).export(tmp_path / "new.stl")
    for device in DEVICES:
        out = tmp_path / device
        assert command("classify", tmp_path / "new.stl", "--model", model, "--out", out, "--device", device)[0] == 0
        assert (out / "predictions.csv").read_text().splitlines()[1].split(",")[1] == "rod"


def test_a_steps_memory_grows_with_the_window(prepared):
    settings = {"bundle": "hilo_cnn", "paper": True, "device": "cuda"}
    small, large = (step_cost(prepared.folder, settings | {"window": side})["gigabytes"] for side in (16, 32))
    assert 2 * small < large
