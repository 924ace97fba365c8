"""When to validate, and which weights to keep."""

import logging
import math
import time
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from baggage_seg import ranks
from baggage_seg.engines.classifier_writer import ClassifierWriter
from baggage_seg.engines.evaluators import CaseEvaluator
from baggage_seg.engines.model_writer import ModelWriter
from baggage_seg.engines.schedule import Schedule
from baggage_seg.engines.shape_evaluator import ShapeEvaluator
from baggage_seg.engines.stateful import Stateful
from baggage_seg.io import write_json
from baggage_seg.pipeline.model_folder import SCORES_FILE

logger = logging.getLogger(__name__)
ROUNDS, PATIENT_ROUNDS = 4, 20
ROUND_SHARE = 0.03  # of a timed run: the most that a round may cost, unless it is the last or was asked for
TRIAL_SHARE, FEW_CASES = 0.05, 4  # the part of the cases that tells a round's cost; so few are simply all scored


def clearly_worse(new: Sequence[float], old: Sequence[float]) -> bool:
    """Whether the same scans score lower on average, by more than twice the standard error."""
    gains = [a - b for a, b in zip(new, old, strict=True)]
    return fmean(gains) < (-2 * stdev(gains) / len(gains) ** 0.5 if len(gains) > 1 else 0)


class KeepBest(Stateful):
    """Validates, and saves the model whenever the mean quality of the last ``val_smoothing`` rounds is the best yet.

    Under ``decay`` later weights are better as a rule, and a few scans cannot tell otherwise, so they are also saved
    unless they are clearly worse. Without a ``val_interval`` there are four rounds, evenly spread, of which a timed run
    leaves out those that cost too much. The last step always ends in one. Under ``final_test``, the kept weights are
    then scored on the test split.

    With ``patience`` there are twenty rounds, and the run ends once that many in a row brought no best quality.
    A pretrained instance cascade is also validated before the first step, and competes with its tuned weights.
    """

    remembered = ("rounds", "trials", "best", "kept_qualities", "stopped_early", "initial")

    def __init__(
        self, evaluator: CaseEvaluator | ShapeEvaluator, writer: ModelWriter | ClassifierWriter, schedule: Schedule
    ) -> None:
        self.evaluator, self.writer, self.schedule = evaluator, writer, schedule
        settings = writer.run.settings
        self.interval, self.smoothing, self.test = settings.val_interval, settings.val_smoothing, settings.final_test
        self.rounds: list[dict[str, Any]] = []
        self.trials: list[float] = []  # the expected seconds of each round that was left out
        self.best: dict[str, Any] = {"smoothed": -math.inf}
        self.kept_qualities: list[float] = []
        self.initial: dict[str, Any] | None = None
        self.patience, self.stopped_early, writer.run.stateful["validation"] = settings.patience, False, self

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED(once=1), self._validate_source)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        engine.add_event_handler(Events.COMPLETED, self._report)

    def _validate_source(self) -> None:
        source = getattr(self.writer.run, "pretrained_plan", None)
        if source is None or len(source.classes) != len(self.writer.plan.classes):
            return
        began = time.time()
        self.evaluator.run()
        self._reserve_for_closing(time.time() - began)
        metrics = dict(self.evaluator.state.metrics)
        self.best = self.initial = metrics | {"step": 0, "smoothed": metrics["quality"]}
        self.kept_qualities = self.evaluator.qualities
        self.writer.save(self.evaluator.decision)

    def _after_step(self, engine: Engine) -> None:
        step, progress, run = engine.state.iteration, self.schedule.progress, self.writer.run
        interval = self.schedule.epoch_steps if self.interval == "epoch" else self.interval
        spread = PATIENT_ROUNDS if self.patience else ROUNDS
        due = step % interval == 0 if interval else progress * spread >= len(self.rounds) + len(self.trials) + 1
        if progress < 1 and (not due or (not interval and not self.patience and self._left_out())):
            return
        began = time.time()
        self.evaluator.run(len(self.rounds) + 1)
        self._reserve_for_closing(time.time() - began)
        metrics = dict(self.evaluator.state.metrics)
        recent = [*self.rounds, metrics][-self.smoothing :]
        self.rounds.append(metrics | {"step": step, "smoothed": fmean(entry["quality"] for entry in recent)})
        qualities = self.evaluator.qualities
        is_best = self.rounds[-1]["smoothed"] >= self.best["smoothed"]
        if is_best or (run.settings.decay and not clearly_worse(qualities, self.kept_qualities)):
            self.best, self.kept_qualities = self.rounds[-1], qualities
            self.writer.save(self.evaluator.decision)
        since_best = len(self.rounds) - 1 - np.argmax([entry["smoothed"] for entry in self.rounds])
        if self.patience and since_best >= self.patience and progress < 1:
            logger.info("Stopping early: %d validations in a row were no better.", since_best)
            self.stopped_early = True
            self.schedule.end(engine)

    def _left_out(self) -> bool:
        """Tries a few cases, since the closing round must be planned for even if this one is too dear."""
        allowed, evaluator = ROUND_SHARE * self.schedule.seconds, self.evaluator
        if math.isinf(allowed) or not isinstance(evaluator, CaseEvaluator) or len(evaluator.cases) <= FEW_CASES:
            return False
        cases, began = evaluator.cases, time.time()
        tried = min(max(int(TRIAL_SHARE * len(cases)), ranks.size()), len(cases))
        evaluator.run_on([cases[(tried * len(self.trials) + n) % len(cases)] for n in range(tried)])
        expected = max(ranks.gather((time.time() - began) * len(cases) / tried))
        if expected <= allowed:
            return False
        self.trials.append(expected)
        self._reserve_for_closing(fmean(self.trials))
        return True

    def _reserve_for_closing(self, round_seconds: float) -> None:
        validation, test = (len(self.writer.run.split(name)) for name in ("validation", "test"))
        self.schedule.reserve = 1.2 * round_seconds * (validation + self.test * test) / validation

    def _report(self, engine: Any) -> None:
        run = self.writer.run
        scores: dict[str, Any] = {"steps": engine.state.iteration, "stopped_early": self.stopped_early}
        scores |= {"validation": self.best} | ({"before_tuning": self.initial} if self.initial else {})
        if self.test and len(run.split("test")):
            scores["test"] = self.evaluator.test(run.split("test"), run.folder)
        waited = engine.data_loader.waited / (time.time() - self.schedule.began)
        scores |= {"share_waiting_for_data": round(waited, 4), "splits": run.split_names()}
        scores["rounds"] = [{k: v for k, v in entry.items() if not isinstance(v, dict | list)} for entry in self.rounds]
        ranks.once(lambda: write_json(scores, run.folder / SCORES_FILE))
        run.finish()
        if not ranks.is_first():
            return
        for split in ("before_tuning", "validation", "test"):
            if split in scores:
                known = {name: scores[split][name] for name in self.evaluator.headline}
                figures = ", ".join(f"{name} {value}" for name, value in known.items() if value is not None)
                logger.info("%s: %s", split.capitalize().replace("_", " "), figures)
        if self.best.get("detected") == 0:
            logger.warning("This model found none of the validation objects. Train for longer before you use it.")
        logger.info("The model is in %s", run.folder)
