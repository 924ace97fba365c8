"""What one training step costs. It runs in a process of its own, which may run out of memory."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from baggage_seg.engines import train
from baggage_seg.errors import InputError

SLOW_SECONDS = 3.0  # such a step needs no warming up
CHILD = f"import {__name__} as cost; cost.answer_request()"
KILLED = -9  # how the system ends a process that takes too much memory


class _Meter:
    """Takes the place of a bundle's handlers, and ends its training after a step or two."""

    def __init__(self) -> None:
        self.cost: dict[str, float] = {}
        self._profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._stop)

    def _start(self, engine: Any) -> None:
        if engine.state.iteration == 1:
            self._profile.start()
        self._began = time.perf_counter()

    def _stop(self, engine: Any) -> None:
        engine.state.output["loss"].item()  # waits for a GPU
        self.cost["step_seconds"] = round(time.perf_counter() - self._began, 4)
        if engine.state.iteration == 1:
            self._profile.stop()
            self.cost["gigabytes"] = round(self._peak_bytes(engine) / 1e9, 2)
        if engine.state.iteration > 2 or self.cost["step_seconds"] > SLOW_SECONDS:
            engine.terminate()

    def _peak_bytes(self, engine: Any) -> int:
        """Of all tensors together: weights, activations, gradients and the optimiser's."""
        if engine.state.device.type == "cuda":
            return torch.cuda.max_memory_allocated(engine.state.device)
        events: Any = self._profile.profiler.kineto_results.events()  # type: ignore[union-attr]
        changes = sorted((event.start_ns(), event.nbytes()) for event in events if event.name() == "[memory]")
        weights = sum(weight.nbytes for weight in engine.network.parameters())
        return weights + int(np.cumsum([size for _, size in changes]).max())


def step_cost(data: Path, settings: dict[str, Any]) -> dict[str, float]:
    """``step_seconds`` and ``gigabytes``, or nothing if a step does not fit in memory."""
    request = json.dumps(settings | {"data": str(data)})
    done = subprocess.run(
        [sys.executable, "-c", CHILD], input=request, capture_output=True, text=True, errors="replace"
    )
    if done.returncode == KILLED:
        return {}
    if done.returncode:
        cause = "".join(done.stderr.splitlines()[-1:])
        raise InputError(
            data, f"a training step of {settings['bundle']} failed ({cause})", "Correct that and run again"
        )
    return json.loads(done.stdout.splitlines()[-1])


def answer_request() -> None:
    meter = _Meter()
    with tempfile.TemporaryDirectory() as scratch, suppress(torch.OutOfMemoryError):
        train(out=scratch, **json.load(sys.stdin) | {"init_from": "none", "train::handlers": [meter]})
    print(json.dumps(meter.cost))
