import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from interrupting import EVERY_STEP, QUICK, Crash, assert_alike, at_step, scores
from phantoms import LIGHT
from shape_phantoms import write_modelnet
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from baggage_seg.data import library
from baggage_seg.engines import run_folder, schedule, train
from baggage_seg.engines.checkpoint_file import read_checkpoint
from baggage_seg.errors import InputError

RECIPES = {
    "hilo_cnn": LIGHT | {"queue_scans": 3, "library_bytes": 1, "parts": 2},
    "hardness": LIGHT | {"queue": "hardness", "queue_scans": 3},
    "paper": {"paper": True, "window": 8, "val_interval": 2, "queue": "occurrence"},
    **{name: LIGHT | {"bundle": name} for name in ("hilo_onet", "onet_segmentation", "onet_box")},
    "wide_resnet": {"bundle": "wide_resnet", "k": 2, "snapshots": 3},
    "paper_resnet": {"bundle": "wide_resnet", "paper": True, "k": 1, "val_interval": 1, "plateau_patience": 1},
}


def broken_run(prepared, folder, monkeypatch, step=3, *, recipe=QUICK, **settings):
    at_step(monkeypatch, step)
    with pytest.raises(RuntimeError) as caught:
        train(prepared.folder, folder, **{"steps": 6} | recipe | settings)
    if not isinstance(caught.value.__cause__, Crash):
        raise caught.value


@pytest.mark.parametrize("name", RECIPES)
def test_a_resumed_run_ends_as_an_unbroken_one(name, prepared, tmp_path, monkeypatch):
    if "resnet" in name:
        prepared = SimpleNamespace(folder=write_modelnet(tmp_path / "shapes", train=4, test=0))
    monkeypatch.setattr(library, "EXCHANGE_STEPS", 2)
    settings = EVERY_STEP | {"steps": 7, "val_interval": 4, "batch_size": 2} | RECIPES[name]
    whole = train(prepared.folder, tmp_path / "whole", **settings)
    for step in (3, 6):
        broken_run(prepared, tmp_path / "broken", monkeypatch, step, recipe=settings)
        assert torch.load(tmp_path / "broken/checkpoint.pt", weights_only=True)["step"] == step - 1
    assert_alike(whole, train(prepared.folder, tmp_path / "broken", **settings))
    logs = EventAccumulator(str(tmp_path / "broken/logs")).Reload()
    assert [event.step for event in logs.Scalars("train/loss")] == list(range(1, 8))
    assert not (tmp_path / "broken/checkpoint.pt").exists()


@pytest.mark.slow
def test_kills_lose_only_the_steps_since_the_last_checkpoint(prepared, tmp_path):
    script = Path(__file__).parents[2] / "benchmarks/crashes.py"
    options = [prepared.folder, "--kills", "2", "--steps", "60"]
    for name, value in (LIGHT | {"final_test": False, "val_interval": 30}).items():
        options += ["--set", f"{name}={json.dumps(value)}"]
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["kills"], figures["same_weights"], figures["checkpoints_lost"]) == (2, True, 0)
    assert figures["kills_during_a_save"] >= 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(number, prepared, tmp_path, monkeypatch, command, caplog):
    before = signal.getsignal(number)
    at_step(monkeypatch, 3, lambda: os.kill(os.getpid(), number))
    assert command("train", prepared.folder, "--out", tmp_path, "--steps", 100)[0] == 128 + number
    assert read_checkpoint(tmp_path)["step"] == 3
    assert "Run the same command" in caplog.text
    assert signal.getsignal(number) == before


def test_a_resumed_run_has_the_minutes_that_were_left(prepared, tmp_path, monkeypatch):
    clock = iter(range(1000, 10**6))  # a second passes at each look
    monkeypatch.setattr(schedule, "time", SimpleNamespace(time=lambda: next(clock)))
    settings = QUICK | {"steps": None, "minutes": 0.7, "val_interval": 100}
    broken_run(prepared, tmp_path, monkeypatch, 20, started=1000, **settings)
    assert 33 <= scores(train(prepared.folder, tmp_path, started=next(clock), **settings))["steps"] <= 37


def test_raw_data_is_not_prepared_twice(dataset, tmp_path, monkeypatch):
    broken_run(SimpleNamespace(folder=dataset), tmp_path, monkeypatch)
    monkeypatch.setattr("baggage_seg.data.prepare.read_case", None)
    train(dataset, tmp_path, **QUICK, steps=6)
    assert not (tmp_path / ".prepared").exists()


def test_another_run_is_not_carried_on_or_replaced_unasked(prepared, tmp_path, monkeypatch):
    broken_run(prepared, out := tmp_path / "model", monkeypatch)
    before = (out / "checkpoint.pt").read_bytes()
    with pytest.raises(InputError, match="begun with steps 6, seed 0"):
        train(prepared.folder, out, **QUICK, steps=7, seed=1)
    other = shutil.copytree(prepared.folder, tmp_path / "other")
    shutil.copytree(other / "cases/bag1", other / "cases/bag0", dirs_exist_ok=True)
    with pytest.raises(InputError, match="begun with other data"):
        train(other, out, **QUICK, steps=6)
    assert (out / "checkpoint.pt").read_bytes() == before
    assert scores(train(prepared.folder, out, **QUICK, steps=2, overwrite=True))["steps"] == 2


def test_a_finished_model_outlives_a_run_that_was_to_replace_it(prepared, model_folder, tmp_path, monkeypatch):
    out = shutil.copytree(model_folder, tmp_path / "model")
    broken_run(prepared, out, monkeypatch, overwrite=True, val_interval=6)
    with pytest.raises(InputError, match="holds a model already"):
        train(prepared.folder, out, **QUICK, steps=6, val_interval=6)
    assert_alike(out, model_folder)


def test_a_damaged_checkpoint_is_named(prepared, tmp_path, monkeypatch):
    broken_run(prepared, tmp_path, monkeypatch)
    content = bytearray((tmp_path / "checkpoint.pt").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "checkpoint.pt").write_bytes(content)
    with pytest.raises(InputError, match=r"checkpoint\.pt: is damaged"):
        train(prepared.folder, tmp_path, **QUICK, steps=6)


def test_a_second_run_in_the_folder_is_refused(prepared, tmp_path, monkeypatch):
    def intrude():
        with pytest.raises(InputError, match="in use by another"):
            train(prepared.folder, tmp_path, **QUICK, steps=3, overwrite=True)
        refused.append(True)

    refused = []
    monkeypatch.setattr(run_folder, "LOCK_WAIT", 0)
    at_step(monkeypatch, 2, intrude)
    assert scores(train(prepared.folder, tmp_path, **QUICK, steps=3))["steps"] == 3
    assert refused


def fill_the_disk(monkeypatch, data):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_half)


def lose_the_scans(monkeypatch, data):
    for path in data.glob("cases/*/*.b2nd"):
        os.truncate(path, 100)


def kill_a_loader(monkeypatch, data):
    next(child for child in psutil.Process().children() if child.cmdline() == psutil.Process().cmdline()).kill()
    time.sleep(5)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(fill_the_disk, "No space left"), (lose_the_scans, "b2nd: is missing or damaged"), (kill_a_loader, "loader died")],
)
def test_a_fault_is_named_and_leaves_the_checkpoint(fault, message, prepared, tmp_path, monkeypatch):
    data, out = shutil.copytree(prepared.folder, tmp_path / "data"), tmp_path / "model"
    settings = QUICK | {"steps": 8, "val_interval": 8, "workers": 2 * (fault is kill_a_loader)}
    with monkeypatch.context() as patch:
        at_step(patch, 3, lambda: fault(patch, data))
        with pytest.raises(InputError, match=message):
            train(data, out, **settings)
    assert read_checkpoint(out)["step"] >= 2
    assert scores(train(prepared.folder, out, **settings))["steps"] == 8


def test_a_diverged_run_keeps_finite_weights(prepared, tmp_path, monkeypatch):
    broken_run(prepared, tmp_path, monkeypatch)
    with pytest.raises(InputError, match="not finite"):
        train(prepared.folder, tmp_path, **QUICK, steps=6, learning_rate=1e30)
    assert all(weight.isfinite().all() for weight in read_checkpoint(tmp_path)["network"].values())
