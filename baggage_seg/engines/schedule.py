"""How long training runs, and its learning rate on the way."""

import logging
import math
import time
from typing import Any

from ignite.engine import Engine, Events

from baggage_seg import ranks
from baggage_seg.engines.run import Run
from baggage_seg.engines.stateful import Stateful
from baggage_seg.networks.precision import BatchNorm

logger = logging.getLogger(__name__)
DEFAULT_MINUTES, DEMO_MINUTES = 30.0, 4.5
WARM_UP, DECAY = 0.02, 0.7
LEAST_STEPS = 20
NORM_MEMORY = 0.01  # batch norms average over this share of the steps so far: ten small batches are too few
CLOSING_SECONDS = 5.0  # for the curves, cleaning up and leaving Python


class Schedule(Stateful):
    """Ends training after the run's steps or minutes, whichever come first, and sets ``progress`` from 0 to 1.

    Epochs, passes over the training scans, count only where neither is set. Under ``decay`` the learning rate warms
    up, holds, and falls to zero at the end, and does so ``cycles`` times. Other handlers may lower it by ``factor``.
    A resumed run has the minutes that were left.

    ``scans_per_step`` is how many training scans one rank's step counts for in an epoch; by default the batch size.
    The HiLo paper counts 1, the scan that the step loads into the queue.
    """

    remembered = ("progress", "factor", "reserve", "spent")

    def __init__(self, run: Run, scans_per_step: int | None = None) -> None:
        self.run, run.stateful["schedule"] = run, self
        self.scans_per_step = scans_per_step
        self.progress, self.cycles, self.factor = 0.0, 1, 1.0
        self.reserve = 0.0  # seconds that the closing validation and test will need
        self.spent = 0.0  # seconds, over all starts of the run
        self._earlier = (0.0, 0.0)  # the progress and seconds at this start

    def load_state_dict(self, state: str) -> None:
        super().load_state_dict(state)
        self._earlier, self.run.over = (self.progress, self.spent), self.progress == 1

    def end(self, engine: Engine) -> None:
        self.progress, self.run.over = 1.0, True
        engine.terminate()

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rate)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)

    def _start(self, engine: Any) -> None:
        run = self.run
        scans_per_step = self.scans_per_step or engine.data_loader.batch_size
        self.epoch_steps = math.ceil(len(run.split("train")) / (scans_per_step * ranks.size()))
        steps, minutes = run.settings.steps, run.settings.minutes
        if steps is None and minutes is None:
            if run.settings.epochs:
                steps = run.settings.epochs * self.epoch_steps
            else:
                minutes = DEMO_MINUTES if run.simulated else DEFAULT_MINUTES
        self._steps = min(steps or math.inf, engine.state.max_epochs * engine.state.epoch_length)
        self.seconds = 60 * (minutes or math.inf)
        self.began, self._deadline = time.time(), run.started + self.seconds - CLOSING_SECONDS
        self._rates = [group["lr"] for group in engine.optimizer.param_groups]
        self._norms = [m for m in engine.network.modules() if isinstance(m, BatchNorm) and run.settings.decay]
        if self._deadline < self.began:
            logger.warning("Preparing the data used up the minutes. Training for %d steps only.", LEAST_STEPS)

    def _set_rate(self, engine: Any) -> None:
        part = self.progress * self.cycles % 1
        share = min((part + 1e-3) / WARM_UP, 1, (1 - part) / DECAY) if self.run.settings.decay else 1
        for group, rate in zip(engine.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * share * self.factor
        for norm in self._norms:
            norm.momentum = min(0.1, 1 / (NORM_MEMORY * engine.state.iteration))

    def _advance(self, engine: Any) -> None:
        step, now, (before, earlier_seconds) = engine.state.iteration, time.time(), self._earlier
        self.spent = earlier_seconds + now - self.run.started
        left = max(self._deadline - earlier_seconds - self.reserve - self.began, 1e-3)
        own = engine.state.output["loss"].item(), before + (1 - before) * (now - self.began) / left
        losses, by_time = zip(*ranks.gather(own), strict=True)
        if not all(map(math.isfinite, losses)):
            raise self.run.diverged(step, "the loss")
        self.progress = max(step / self._steps, min(max(by_time), step / LEAST_STEPS))
        if self.progress >= 1:
            self.end(engine)
