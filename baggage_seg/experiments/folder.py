"""A folder of the HiLo paper's experiments.

settings.json   the data and the budget
data/           the prepared dataset, if a raw one was given
costs/          what a step of each kind of network takes
runs/NAME/      a trial's model; NAME.json beside it is written last
"""

import hashlib
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.data.store import Store, is_store
from baggage_seg.errors import InputError
from baggage_seg.experiments.records import Budget, once, read_record, trained
from baggage_seg.experiments.scoring import score_trial
from baggage_seg.experiments.step_cost import step_cost
from baggage_seg.experiments.trials import PAPER_BATCH, Trial
from baggage_seg.io import atomic_path
from baggage_seg.networks.global_onet import LEAST_SIDE, PAPER_SIZE
from baggage_seg.pipeline import Model

logger = logging.getLogger(__name__)
ROUNDS, VALIDATION_POINTS = 8, 2**15  # under a budget of minutes


class Settings(Budget):
    """None stands for the paper's own value, or for all test scans."""

    batch_size: PositiveInt | None
    points: PositiveInt | None
    test_scans: PositiveInt | None


def _digest(store: Store) -> str:
    sources = [case.record().sources for split in store.index.splits for case in store.cases(split)]
    return hashlib.sha256(ascii((store.index, store.plan, sources)).encode()).hexdigest()[:32]


class ExperimentFolder:
    """A trial that would make fewer than ``least_steps`` in its minutes is not trained."""

    def __init__(self, data: Path, folder: Path, settings: Settings, least_steps: int) -> None:
        self.folder, self.settings, self.least_steps = folder, settings, least_steps
        if not data.exists():
            raise InputError(data, "does not exist", "Check the path of the dataset")
        settings.claim(folder)
        self.store = Store(data) if is_store(data) else prepare(data, folder / "data", Preparation())
        self.test_cases = [case for case in self.store.cases("test") if case.record().label_box][: settings.test_scans]
        if not self.test_cases:
            raise InputError(data, "has no labelled scan in its test split", "Prepare it with a larger --test")
        settings.model_copy(update={"data": _digest(self.store)}).claim(folder)

    @property
    def piece(self) -> list[int]:
        """The O-Nets' input: the paper's, or less where that holds every scan."""
        cells = -(np.max(list(self.store.index.shapes.values()), axis=0) // -8)
        return cells.clip(LEAST_SIDE, PAPER_SIZE).tolist()

    def memory(self, trial: Trial, *, measure: bool) -> dict[str, Any] | None:
        return self._cost(trial, PAPER_BATCH, measure=measure)

    def shortfall(self, trial: Trial, *, measure: bool) -> dict[str, Any] | None:
        """Why a trial is not trained: the steps that it would make, or an empty record if it lacks memory."""
        cost, minutes = self._cost(trial, self.settings.batch_size, measure=measure), self.settings.minutes
        if not cost:
            return cost
        steps = math.inf if minutes is None else int(60 * minutes / cost["step_seconds"])
        needed = math.ceil(self.least_steps * cost["step_seconds"] / 60)
        return {"possible_steps": steps, "minutes_needed": needed} if steps < self.least_steps else None

    def result(self, trial: Trial, *, run: bool) -> dict[str, Any] | None:
        """The trial's figures, or its ``shortfall``. Without ``run``, only what is there already."""
        path = self.folder / "runs" / f"{trial.name}.json"
        if not path.is_file() and (shortfall := self.shortfall(trial, measure=run)) is not None:
            return shortfall
        return once(path, lambda: self._run(trial)) if run else read_record(path)

    def cloud_path(self, trial: Trial) -> Path:
        return self.folder / "runs" / f"{trial.name}.npy"

    def _options(self, trial: Trial, batch_size: int | None) -> dict[str, Any]:
        options = {"bundle": trial.bundle, "paper": True, "device": self.settings.device, **trial.settings}
        if batch_size:
            options["batch_size"] = batch_size
        if not trial.has_windows:
            options |= {"size": self.piece} | self.settings.model_dump(include={"points"}, exclude_none=True)
        if self.store.plan.intensity.kind != "dense":  # the paper's divisor is for its own kind of scan
            options["plan_changes::intensity"] = {}
        return options

    def _cost(self, trial: Trial, batch_size: int | None, *, measure: bool) -> dict[str, Any] | None:
        def measured() -> dict[str, Any]:
            logger.info("Measuring a step of %s", trial.kind)
            return step_cost(self.store.folder, self._options(trial, batch_size))

        path = self.folder / "costs" / f"{trial.kind}_batch_{batch_size or 'paper'}.json"
        return once(path, measured) if measure else read_record(path)

    def _run(self, trial: Trial) -> dict[str, Any]:
        given, folder = self.settings, self.folder / "runs" / trial.name
        options = self._options(trial, given.batch_size)
        if given.minutes and (cost := self._cost(trial, given.batch_size, measure=False)):
            interval = math.ceil(60 * given.minutes / cost["step_seconds"] / ROUNDS)
            options |= {"minutes": given.minutes, "val_interval": interval}
            options |= {} if trial.has_windows else {"score_points": VALIDATION_POINTS}
        scores = trained(self.store.folder, folder, final_test=False, **options)
        model = Model.load(folder, device=given.device)
        figures, cloud = score_trial(model, self.test_cases, near_label=trial.has_windows)
        with atomic_path(self.cloud_path(trial)) as temporary:
            np.save(temporary, cloud)
        return figures | {
            "steps": scores["steps"],
            "validation_iou": scores["validation"]["iou"],
            "rounds": scores["rounds"],
        }
