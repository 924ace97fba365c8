"""Training the instance cascade: on a stream of simulated bags, and from a pretrained one on baggage."""

import json
from itertools import islice

import numpy as np
import onnxruntime
import pytest
import torch
from interrupting import EVERY_STEP, assert_alike, at_step, scores, stored
from phantoms import iou, phantom, save

import baggage_seg
from baggage_seg.data.prepare import prepare
from baggage_seg.engines import InstanceCropSampler, ScanStream, train
from baggage_seg.engines.starting_point import CASCADE_PLAN, is_baggage
from baggage_seg.errors import InputError
from baggage_seg.networks.convolution import SameConv3d
from baggage_seg.pipeline import scan_stream
from baggage_seg.pipeline.export import export
from baggage_seg.pipeline.model_folder import read_plan
from baggage_seg.simulate import simulate_bag

BAG_SHAPE = (256, 128, 224)
SMALL = EVERY_STEP | {
    "views": 1,
    "batch_size": 1,
    "parts": 1,
    "simulated_shape": (160, 96, 160),
    "plan_changes": {"crop": [32, 24, 32]},
}


@pytest.fixture(scope="module")
def baggage(tmp_path_factory):
    """Four bags from a 12-bit scanner with 2 mm voxels."""
    directory = tmp_path_factory.mktemp("baggage")
    for index in range(4):
        bag = simulate_bag((12, index), weapons=1, shape=BAG_SHAPE)
        for name, array in (("images", bag.image.clip(max=5000)), ("labels", bag.label)):
            save(array[::2, ::2, ::2], directory / "raw" / name / f"{index}.mha", spacing=(2.0,) * 3)
    return prepare(directory / "raw", directory / "prepared")


@pytest.fixture(scope="module")
def cascade(prepared, tmp_path_factory):
    """Trained from scratch, on phantoms and a few simulated bags."""
    settings = SMALL | {"plan_changes": {"crop": [24, 16, 24]}, "batch_size": 2, "checkpoint_seconds": 60}
    directory = tmp_path_factory.mktemp("cascade")
    return train(
        prepared.folder, directory, steps=80, val_interval=80, init_from="none", instance_cascade=True, **settings
    )


def test_only_scans_of_a_bags_size_are_baggage(baggage, prepared):
    assert is_baggage(baggage) and not is_baggage(prepared)


def test_a_cascade_learns_to_find_and_name_an_object(cascade):
    image, label = phantom(77)
    result = baggage_seg.load(cascade).segment(image)
    assert iou(result.array, label) > 0.8
    assert result.objects[0].kind in CASCADE_PLAN.object_types
    assert iou(baggage_seg.load(cascade, cascade, mirror=True).segment(image).array, label) > 0.8


def test_an_object_keeps_its_type_on_a_flipped_and_resampled_grid(cascade, tmp_path):
    image, model = phantom(77)[0], baggage_seg.load(cascade)
    geometry = {"spacing": (1.0, 1.0, 2.0), "direction": (-1.0, 0, 0, 0, 1.0, 0, 0, 0, 1.0)}
    flipped = model.segment(save(image[::2, :, ::-1], tmp_path / "flipped.mha", **geometry))
    assert flipped.objects[0].kind == model.segment(image).objects[0].kind is not None


def test_each_stage_of_a_cascade_is_exported(cascade, tmp_path):
    export(cascade, tmp_path)
    views, network = torch.rand(2, 3, 32, 80, 112), baggage_seg.load(cascade).network
    outputs = onnxruntime.InferenceSession(tmp_path / "classifier.onnx").run(None, {"views": views.numpy()})
    for ours, exported in zip(network.classifier(views), outputs, strict=True):
        np.testing.assert_allclose(exported, ours.numpy(), atol=1e-2, rtol=1e-2)
    assert {path.stem for path in tmp_path.glob("*.ts")} == {
        "model",
        "coarse",
        "grouping",
        "classifier",
        "fusion",
        "fine",
    }


def test_baggage_starts_from_a_shipped_cascade_and_is_scored_before_tuning(baggage, cascade, tmp_path, monkeypatch):
    monkeypatch.setattr("baggage_seg.engines.training_run.SHIPPED", cascade)
    tuned = train(baggage.folder, tmp_path, steps=2, val_interval=2, **SMALL)
    plan, source = read_plan(tuned), read_plan(cascade)
    assert (plan.network, plan.spacing, plan.object_types) == (source.network, source.spacing, source.object_types)
    assert (plan.calibration, plan.min_confidence) == (source.calibration, source.min_confidence)
    assert scores(tuned)["before_tuning"]["step"] == 0
    assert scores(tuned)["validation"]["quality"] >= scores(tuned)["before_tuning"]["quality"]
    image, label = phantom(77)
    assert iou(baggage_seg.load(tuned).segment(image).array, label) > 0.8


def test_from_none_starts_from_scratch(baggage, command, tmp_path):
    options = ("--from", "none", "--steps", 1, "--set", "batch_size=2", "--set", "final_test=false")
    assert command("train", baggage.folder, "--out", tmp_path, *options)[0] == 0
    assert read_plan(tmp_path).network.name == "HiLoUNet" and "before_tuning" not in scores(tmp_path)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(baggage, tmp_path, monkeypatch):
    settings = SMALL | {"steps": 4, "val_interval": 4, "init_from": "none", "instance_cascade": True}
    unbroken = train(baggage.folder, tmp_path / "unbroken", **settings)
    at_step(monkeypatch, 3)
    with pytest.raises(RuntimeError):
        train(baggage.folder, tmp_path / "resumed", **settings)
    assert_alike(train(baggage.folder, tmp_path / "resumed", **settings), unbroken)


def test_other_classes_get_new_class_layers_and_keep_the_types(cascade, tmp_path):
    for index in range(4):
        image, label = phantom(index)
        save(image, tmp_path / f"data/images/{index}.mha")
        save(label * np.uint8(1 + index % 2), tmp_path / f"data/labels/{index}.mha")
    settings = SMALL | {"batch_size": 2, "parts": 2, "simulated_fraction": 0.5, "learning_rate": 1e-9}
    model = train(tmp_path / "data", tmp_path / "model", init_from=cascade, steps=2, **settings)
    old, new = stored(cascade)["model.pt"], stored(model)["model.pt"]
    assert new["fusion.output.bias"].shape == new["coarse.head.bias"].shape == (3,)
    torch.testing.assert_close(new["classifier.type_head.weight"], old["classifier.type_head.weight"])
    assert len(json.loads((model / "plan.json").read_text())["classes"]) == 2


def test_data_without_a_ct_scale_cannot_start_from_a_cascade(cascade, tmp_path):
    for index in range(3):
        image, label = phantom(index)
        save(
            np.random.default_rng(index).random(image.shape, np.float32) + label, tmp_path / f"data/images/{index}.mha"
        )
        save(label, tmp_path / f"data/labels/{index}.mha")
    with pytest.raises(InputError, match="Train without --from"):
        train(tmp_path / "data", tmp_path / "model", init_from=cascade, steps=1)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_stream_keeps_simulating_new_bags(workers, monkeypatch):
    monkeypatch.setattr(scan_stream, "SAMPLES_PER_SCAN", 1)
    plan = CASCADE_PLAN.changed({"crop": [8, 8, 8]})

    class Recorder(InstanceCropSampler):
        def __call__(self, scans, rng):
            return {"checksums": [scan.image.float().sum().item() for scan in scans]}

    options = {"simulated_fraction": 1, "simulated_shape": (128, 96, 128), "max_scans": 1, "workers": workers}
    stream, seen = ScanStream([], Recorder(plan), plan=plan, batch_size=1, device="cpu", **options), []
    for batch in islice(stream, 10**6):
        seen += batch["checksums"] if batch["checksums"] != seen[-1:] else []
        if len(seen) == 4:
            break
    assert len(set(seen)) == 4  # with room for one scan, none comes back


def test_a_single_input_is_convolved_as_by_torch():
    layer, image = SameConv3d(4, 6), torch.rand(1, 4, 6, 5, 7, requires_grad=True)
    ours, expected = layer(image), torch.nn.functional.conv3d(image, layer.weight, layer.bias, padding=1)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), (image, layer.weight)) for y in (ours, expected))
    )
