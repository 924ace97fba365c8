"""Train in this process, and break in at a chosen step."""

import json

import torch
from phantoms import LIGHT

from baggage_seg.engines import Schedule

EVERY_STEP = {"checkpoint_seconds": 0, "final_test": False}
QUICK = LIGHT | EVERY_STEP


class Crash(Exception):
    pass


def crash():
    raise Crash


def at_step(monkeypatch, step, act=crash):
    """``act`` is called once, after that step and before its checkpoint."""
    advance, pending = Schedule._advance, [step]

    def advancing(self, engine):
        if engine.state.iteration in pending:
            pending.clear()
            act()
        advance(self, engine)

    monkeypatch.setattr(Schedule, "_advance", advancing)


def stored(folder):
    return {path.name: torch.load(path, weights_only=True) for path in (folder / "models").iterdir()}


def scores(folder):
    return json.loads((folder / "scores.json").read_text())


def assert_alike(first, second):
    torch.testing.assert_close(stored(first), stored(second), atol=0, rtol=0)
    assert scores(first)["rounds"] == scores(second)["rounds"]
    assert (first / "plan.json").read_text() == (second / "plan.json").read_text()
