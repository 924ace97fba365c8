"""``monai.bundle.load`` returns a model's trained network, and the stored train.json trains as the bundle's does."""

import copy
import json
import sys

import pytest
import torch
from interrupting import assert_alike
from monai.bundle import ConfigWorkflow, load, run
from phantoms import LIGHT
from shape_phantoms import write_modelnet

from baggage_seg.engines import train
from baggage_seg.engines.demo import copy_shipped_model
from baggage_seg.engines.workflow import bundle_folder
from baggage_seg.networks import WideResNet
from baggage_seg.pipeline.classifier import ClassifierPlan
from baggage_seg.pipeline.model_folder import SHIPPED, SavedModel, read_network

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
CLASSIFIER = {"bundle": "wide_resnet", "k": 1, "grid": 16, "steps": 2, "batch_size": 4, "val_interval": 2}
# Each has a network that differs from the one that the bundle's defaults build without data.
SEGMENTATION_RECIPES = [
    *((bundle, False, LIGHT) for bundle in ("hilo_cnn", "hilo_onet", "onet_segmentation", "onet_box")),
    *((bundle, True, {"window": 8, "levels": 3}) for bundle in ("hilo_cnn", "hilo_onet")),
    *((bundle, True, {"size": [32, 32, 32]}) for bundle in ("onet_segmentation", "onet_box")),
]


@pytest.fixture(autouse=True)
def isolate_process_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_modelnet(tmp_path_factory.mktemp("shapes"), train=3, test=0)


@pytest.fixture(scope="module")
def int8_model(shapes, tmp_path_factory):
    return train(shapes, tmp_path_factory.mktemp("int8"), paper=True, int8=True, snapshots=2, cyclic=True, **CLASSIFIER)


def load_with_monai(directory, **options):
    assert (directory / options.get("model_file", "models/model.pt")).is_file()  # otherwise MONAI would download it
    return load(directory.name, bundle_dir=directory.parent, device="cpu", **options)


def assert_loads_as(directory, expected_network):
    for options in ({}, {"workflow_type": "inference"}):
        network = load_with_monai(directory, **options)
        assert type(network) is type(expected_network)
        torch.testing.assert_close(network.state_dict(), expected_network.state_dict(), atol=0, rtol=0)


def run_stored_training(model, data, output_directory, *overlays, **settings):
    files = [str(model / "configs" / name) for name in ("train.json", *overlays)]
    settings.pop("bundle", None)
    run("training", config_file=files, dataset_dir=str(data), output_dir=str(output_directory), **settings)
    return output_directory


@pytest.mark.parametrize(("bundle", "paper", "settings"), SEGMENTATION_RECIPES)
def test_monai_loads_every_segmentation_network(bundle, paper, settings, prepared, tmp_path):
    files = [str(bundle_folder(bundle) / "configs" / name) for name in ("train.json", *["paper.json"] * paper)]
    workflow = ConfigWorkflow(files, dataset_dir=prepared.folder, output_dir=tmp_path / "model", **settings)
    workflow.initialize()
    writer = workflow.parser.get_parsed_content("writer")
    with torch.no_grad():
        for weight in writer.network.parameters():
            weight.normal_()
    writer.save({})
    workflow.finalize()
    assert_loads_as(tmp_path / "model", writer.network)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_monai_loads_the_demo_model(tmp_path):
    assert_loads_as(copy_shipped_model(tmp_path / "model"), SavedModel.read(SHIPPED).network)


@pytest.mark.parametrize("model_file", ["model.pt", "snapshot_000000001.pt"])
@pytest.mark.parametrize("workflow_type", ["train", "inference"])
def test_monai_dequantizes_int8_weights(int8_model, model_file, workflow_type):
    stored = torch.load(int8_model / "models" / model_file, weights_only=True)
    assert stored["head.weight"].dtype == torch.int8
    expected = {name: value * stored.get(f"{name}:scale", 1) for name, value in stored.items() if ":" not in name}
    network = load_with_monai(int8_model, model_file=f"models/{model_file}", workflow_type=workflow_type)
    torch.testing.assert_close(copy.deepcopy(network).state_dict(), expected, atol=0, rtol=0)


def test_an_int8_models_inference_config_runs(int8_model, shapes, command, tmp_path):
    run(config_file=str(int8_model / "configs/inference.json"), dataset_dir=str(shapes), output_dir="bundle")
    assert command("classify", shapes, "--model", int8_model, "--out", "command")[0] == 0
    assert (tmp_path / "bundle/predictions.csv").read_text() == (tmp_path / "command/predictions.csv").read_text()


def test_loading_keeps_the_random_state_and_works_under_torchrun(int8_model, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    state = torch.manual_seed(123).get_state()
    assert isinstance(load_with_monai(int8_model), WideResNet)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("paper", [False, True])
def test_the_stored_config_trains_as_the_bundles_does(paper, int8_model, shapes, tmp_path):
    settings = CLASSIFIER | {"k": 2}
    expected = train(shapes, tmp_path / "expected", paper=paper, **settings)
    actual = run_stored_training(int8_model, shapes, tmp_path / "actual", *["paper.json"] * paper, **settings)
    assert_alike(actual, expected)
    for name in ("provenance.json", "configs/train.json"):
        assert json.loads((actual / name).read_text()) == json.loads((expected / name).read_text())
    assert_loads_as(actual, read_network(expected, ClassifierPlan.of(expected)))


def test_the_stored_config_plans_its_network_for_the_new_data(prepared, tmp_path):
    model = copy_shipped_model(tmp_path / "model")
    paths = {"dataset_dir": prepared.folder, "output_dir": tmp_path / "new"}
    networks = []
    for directory in (model, bundle_folder("hilo_cnn")):
        workflow = ConfigWorkflow(str(directory / "configs/train.json"), **paths)
        workflow.initialize()
        networks.append(workflow.parser.get_parsed_content("network"))
        workflow.finalize()
    assert networks[0].arguments == networks[1].arguments != SavedModel.read(model).network.arguments
