"""What each of two ranks does for ``engines/test_ranks.py``, which reads the reports that it leaves."""

import contextlib
import io
import os
import signal
import sys
from pathlib import Path

import torch
from ignite.engine import Events
from shape_phantoms import write_modelnet

from baggage_seg import ranks
from baggage_seg.cli import main
from baggage_seg.engines import Checkpoints, train
from baggage_seg.errors import Stopped


def report(name, **facts):
    torch.save(facts, f"{name}_{ranks.rank()}.pt")


def command(*arguments):
    sys.argv = ["baggage-seg", *arguments]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as stop:
            return {"status": stop.code, "lines": printed.getvalue().splitlines()}


def watched(data, name, stop_at=None, **settings):
    samples, attach = [], Checkpoints.attach

    def note(engine):
        samples.append(engine.state.batch["image"].double().cumsum(-1).sum().item())
        report(name, samples=samples, weights=engine.network.state_dict()) if engine.should_terminate else None
        if engine.state.iteration == stop_at and ranks.rank() == 1:
            os.kill(os.getpid(), signal.SIGTERM)

    def attach_both(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, note)
        attach(self, engine)

    Checkpoints.attach = attach_both
    with contextlib.suppress(Stopped):
        train(data, name, **{"steps": 4, "batch_size": 2, "val_interval": 4} | settings)
    Checkpoints.attach = attach


if __name__ == "__main__":
    command("prepare", "raw", "--out", "data", "--validation", "0.25")
    command("prepare", "raw", "--out", "one")
    gently = {"init_from": "trained", "learning_rate": 1e-4}
    watched("data", "model", **gently)
    watched("data", "resumed", stop_at=2, **gently)
    watched("data", "resumed", **gently)
    watched("one", "few", parts=1, **gently)
    ranks.once(lambda: write_modelnet(Path("meshes"), train=4, test=1))
    watched("meshes", "shapes", bundle="wide_resnet", k=2)
    report("segment", **command("segment", "scans", "--model", "trained", "--out", "results"))
    command("evaluate", "results", "raw", "--subset")
