"""Two ranks on the loopback interface, started by torchrun."""

import json
import os
import shutil
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import torch
from interrupting import scores
from phantoms import LIGHT

from baggage_seg import ranks
from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.data.store import Store
from baggage_seg.engines import WholeScanEvaluator, train
from baggage_seg.engines.checkpoint_file import read_checkpoint
from baggage_seg.engines.workflow import bundle_folder
from baggage_seg.errors import InputError, input_error_behind
from baggage_seg.pipeline.evaluation import evaluate
from baggage_seg.pipeline.model_folder import SavedModel

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
TORCHRUN += ["--nproc-per-node", "2"]
# What sbatch sets for a job of one task, in which torchrun then starts the ranks.
SLURM_VARIABLES = {"SLURM_JOB_ID": "1234", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "1"}
SLURM_VARIABLES |= {"SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_NODELIST": "localhost"}


@pytest.fixture(scope="module")
def job(dataset, model_folder, tmp_path_factory):
    """One start of two ranks does all of ``on_ranks.py``, as if inside a SLURM job."""
    folder = tmp_path_factory.mktemp("ranks")
    shutil.copytree(dataset, folder / "raw")
    shutil.copytree(model_folder, folder / "trained")
    shutil.copytree(dataset / "images", folder / "scans")
    (folder / "scans/bag11.mha").write_bytes(b"cut short")
    script = Path(__file__).parents[1] / "on_ranks.py"
    done = subprocess.run(
        [*TORCHRUN, script], cwd=folder, env=os.environ | SLURM_VARIABLES, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return folder


def reports(job, name):
    return [torch.load(job / f"{name}_{rank}.pt", weights_only=True) for rank in range(2)]


@pytest.mark.parametrize("name", ["model", "few", "shapes"])
def test_ranks_draw_other_samples_and_end_with_the_same_weights(job, name):
    first, second = reports(job, name)
    assert not set(first["samples"]) & set(second["samples"])
    torch.testing.assert_close(first["weights"], second["weights"], atol=0, rtol=0)
    assert json.loads((job / name / "provenance.json").read_text())["ranks"] == 2


def test_two_ranks_resume_exactly(job):
    torch.testing.assert_close(
        reports(job, "resumed")[1]["weights"], reports(job, "model")[1]["weights"], atol=0, rtol=0
    )


@pytest.mark.parametrize(("name", "data", "count"), [("model", "data", 3), ("few", "one", 1)])
def test_validation_is_that_of_one_process(job, name, data, count):
    model = SavedModel.read(job / name)
    plan = model.plan.model_copy(update={"min_confidence": None})
    alone = WholeScanEvaluator("cpu", Store(job / data).cases("validation"), model.network, plan)
    alone.run()
    assert alone.state.metrics["scans"] == count
    assert alone.state.metrics["iou"] > 0.5
    assert json.loads(json.dumps(alone.state.metrics)).items() <= scores(job / name)["validation"].items()


def test_prepare_gives_the_same_store(job, dataset, tmp_path):
    alone = prepare(dataset, tmp_path, Preparation(validation=0.25))
    assert Store(job / "data").fingerprint() == alone.fingerprint()
    assert (job / "data/contact_sheet_01.png").is_file()


def test_segment_shares_the_scans_and_evaluate_counts_each_once(job):
    first, second = reports(job, "segment")
    assert (first["status"], second["status"]) == (1, 1)
    assert len(first["lines"]) + len(second["lines"]) == 11
    assert not set(first["lines"]) & set(second["lines"])
    shared = json.loads((job / "results/evaluation/scores.json").read_text())
    alone = evaluate(job / "results", job / "raw", subset=True)
    assert (shared["scans"], shared["per_scan"]) == (11, json.loads(json.dumps(alone["per_scan"])))


@pytest.mark.slow
def test_a_killed_rank_ends_the_job_and_one_process_can_carry_on(prepared, tmp_path):
    files = [str(bundle_folder("hilo_cnn") / "configs" / name) for name in ("train.json", "distributed.json")]
    settings = {"steps": 24, "checkpoint_seconds": 0, "val_interval": 24, "final_test": False} | LIGHT
    options = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
    options += ["--config_file", str(files), "--dataset_dir", prepared.folder, "--output_dir", tmp_path]
    process = subprocess.Popen(
        [*TORCHRUN, "-m", "monai.bundle", "run", "training", *options], stderr=subprocess.DEVNULL
    )
    while process.poll() is None and not (read_checkpoint(tmp_path) or {}).get("step"):
        time.sleep(0.2)
    psutil.Process(process.pid).children()[-1].kill()
    assert process.wait(timeout=60) != 0
    assert scores(train(prepared.folder, tmp_path, **settings))["steps"] == 24


def test_torchrun_without_the_overlay_is_refused(monkeypatch):
    from monai.bundle import run

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(RuntimeError) as caught:
        run(config_file=str(bundle_folder("hilo_cnn") / "configs/train.json"))
    assert "distributed.json" in str(input_error_behind(caught.value))


CPU_BESIDE_GPU = """
import torch
from baggage_seg import ranks

def refuse_cuda(*arguments):
    raise AssertionError("CUDA was used")

torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 1
torch.cuda.set_device = torch.cuda.current_device = torch.cuda._lazy_init = refuse_cuda
ranks.join("cpu")
assert ranks.gather(ranks.rank()) == [0, 1]
assert ranks.summed(torch.tensor([1.0 + ranks.rank()])).tolist() == [3]
"""


def test_two_cpu_ranks_leave_a_gpu_alone_inside_a_slurm_job(tmp_path):
    (script := tmp_path / "script.py").write_text(CPU_BESIDE_GPU)
    result = subprocess.run(
        [*TORCHRUN, script], env=os.environ | SLURM_VARIABLES, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr


@pytest.fixture
def mock_torch(monkeypatch):
    """The second rank on a machine with two GPUs. Nothing connects."""
    mock = Mock(**{"is_available.return_value": True, "device_count.return_value": 2})
    mock.get_rank.return_value, mock.get_world_size.return_value = 5, 8
    for name in ("is_available", "device_count", "set_device"):
        monkeypatch.setattr(torch.cuda, name, getattr(mock, name))
    for name in ("init_process_group", "get_rank", "get_world_size"):
        monkeypatch.setattr(torch.distributed, name, getattr(mock, name))
    for name, value in (SLURM_VARIABLES | {"WORLD_SIZE": "8", "RANK": "5", "LOCAL_RANK": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(ranks, "_place", ranks._Place())
    return mock


@pytest.mark.parametrize(("device", "gpu_index"), [(None, 1), ("cuda", 1), ("cuda:0", 0)])
def test_a_gpu_rank_selects_its_device_and_waits_for_hours(mock_torch, device, gpu_index):
    ranks.join(device)
    mock_torch.set_device.assert_called_once_with(gpu_index)
    assert "cuda:nccl" in mock_torch.init_process_group.call_args.args[0]
    assert mock_torch.init_process_group.call_args.kwargs["timeout"] > timedelta(hours=1)
    assert (ranks.rank(), ranks.size()) == (5, 8)


def test_more_ranks_than_gpus_are_refused(mock_torch):
    mock_torch.device_count.return_value = 1
    with pytest.raises(InputError, match="--device cpu"):
        ranks.join("cuda")
    mock_torch.init_process_group.assert_not_called()


def test_world_size_without_torchrun_is_explained(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for name in ("RANK", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="unset WORLD_SIZE"):
        ranks.join()
