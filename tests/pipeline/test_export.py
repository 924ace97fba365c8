"""The exported files, run by ONNX Runtime and TorchScript in place of the model's own networks."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from monai.bundle import ckpt_export, onnx_export
from phantoms import iou, phantom
from shape_phantoms import write_modelnet
from torch import nn

import baggage_seg
from baggage_seg.engines import train
from baggage_seg.errors import InputError
from baggage_seg.networks import GlobalLatent, SharedCoarse
from baggage_seg.pipeline.export import export

IMAGE = phantom(100)[0]
BRIEF = {"steps": 1, "batch_size": 2, "final_test": False}


class Exported(nn.Module):
    def __init__(self, folder, name, kind):
        super().__init__()
        self.shapes = json.loads((folder / "export.json").read_text())["stages"][name]["inputs"]
        self.run = self._onnx if kind == "onnx" else torch.jit.load(folder / f"{name}.ts").forward
        self.session = kind == "onnx" and onnxruntime.InferenceSession(folder / f"{name}.onnx")

    def _onnx(self, *inputs):
        return torch.from_numpy(
            self.session.run(None, {k: x.numpy() for k, x in zip(self.shapes, inputs, strict=True)})[0]
        )

    def forward(self, *inputs):
        inputs = [x.float() for x in inputs]
        if next(iter(self.shapes.values()))[0] == 1:
            return torch.cat([self.run(*item) for item in zip(*(x.split(1) for x in inputs), strict=True)])
        return self.run(*inputs)


def in_fp32(folder):
    model = baggage_seg.load(folder, min_confidence=0)
    model.inferer.mixed = False
    return model


def with_exports(model, folder, kind):
    network = model.network
    if isinstance(network, SharedCoarse):
        network.coarse, network.fine, network.judge = (Exported(folder, n, kind) for n in ("coarse", "fine", "judge"))
    elif isinstance(network, GlobalLatent):
        network.encode, network.decode = (Exported(folder, name, kind).forward for name in ("encoder", "decoder"))
    else:
        model.network = Exported(folder, "model", kind)
    return model


@pytest.fixture(scope="module")
def exported(model_folder, tmp_path_factory):
    return export(model_folder, tmp_path_factory.mktemp("export"))[0]


@pytest.mark.parametrize("kind", ["onnx", "ts"])
def test_the_stages_give_the_same_mask(exported, model_folder, kind):
    ours, theirs = (
        in_fp32(model_folder).segment(IMAGE),
        with_exports(in_fp32(model_folder), exported, kind).segment(IMAGE),
    )
    assert iou(ours.mask, theirs.mask) > 0.9995
    assert theirs.objects[0].confidence == pytest.approx(ours.objects[0].confidence, abs=1e-3)


def test_the_readme_is_enough_without_the_package(exported, model):
    (snippet,), names = re.findall(r"```python\n(.*?)```", (exported / "README.md").read_text(), re.DOTALL), {}
    exec(snippet, names)
    assert iou(names["segment"](IMAGE, 1024, exported), model.segment(IMAGE).mask) > 0.95


@pytest.mark.parametrize("kind", ["onnx", "ts"])
def test_no_path_of_this_machine_goes_with_it(exported, kind):
    assert str(Path(baggage_seg.__file__).parent).encode() not in (exported / f"model.{kind}").read_bytes()


@pytest.mark.parametrize(
    ("bundle", "paper"),
    [
        *(pytest.param(name, None, marks=pytest.mark.slow) for name in ("hilo_onet", "onet_box")),
        *((name, {"window": 16}) for name in ("hilo_cnn", "hilo_onet")),
        ("onet_segmentation", {"size": [32, 32, 32], "points": 64, "score_points": 64}),
    ],
)
def test_every_other_network_answers_the_same(bundle, paper, prepared, tmp_path):
    folder = train(prepared.folder, tmp_path / "model", bundle=bundle, paper=bool(paper), **BRIEF | (paper or {}))
    export(folder, out := tmp_path / "out")
    network, image = in_fp32(folder).network, torch.rand((1, 1, 16, 16, 32) if paper else (1, 1, 32, 32, 64))
    if isinstance(network, SharedCoarse):
        for kind in ("onnx", "ts"):
            torch.testing.assert_close(Exported(out, "model", kind)(image), network(image), atol=2e-3, rtol=1e-3)
    models = [in_fp32(folder), *(with_exports(in_fp32(folder), out, kind) for kind in ("onnx", "ts"))]
    ours, *theirs = (model.inferer.exhaustive()(image, model.network) for model in models)
    torch.testing.assert_close(theirs, [ours, ours], atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("paper", [False, True])
def test_a_classifier(paper, tmp_path, command):
    data = write_modelnet(tmp_path / "data", train=3, test=0)
    folder = train(data, tmp_path / "model", bundle="wide_resnet", paper=paper, k=1, **BRIEF)
    assert command("export", folder, "--out", tmp_path / "out")[0] == 0
    grids = np.random.default_rng(0).integers(0, 2, (3, 30, 30, 30), np.uint8) * 255
    for kind in ("onnx", "ts"):
        theirs = Exported(tmp_path / "out", "model", kind)(torch.from_numpy(grids)[:, None] / 255).softmax(1)
        np.testing.assert_allclose(theirs, baggage_seg.load_classifier(folder, votes=1).probabilities(grids), atol=0.01)


def test_monais_own_exports_run_on_a_models_folder(model_folder, tmp_path):
    given = {"net_id": "network_def", "ckpt_file": str(model_folder / "models/model.pt"), "use_trace": True}
    given |= {
        "config_file": str(model_folder / "configs/inference.json"),
        "meta_file": str(model_folder / "configs/metadata.json"),
    }
    ckpt_export(filepath=str(tmp_path / "model.ts"), **given)
    onnx_export(filepath=str(tmp_path / "model.onnx"), **given)
    block, session = torch.rand(1, 1, 32, 32, 32), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    theirs = torch.from_numpy(session.run(None, {session.get_inputs()[0].name: block.numpy()})[0])
    for logits in (theirs, torch.jit.load(tmp_path / "model.ts")(block)):
        torch.testing.assert_close(logits, in_fp32(model_folder).network(block), atol=2e-3, rtol=1e-3)


def test_an_export_replaces_no_model(model_folder):
    with pytest.raises(InputError, match="is no export of ours"):
        export(model_folder, model_folder)
