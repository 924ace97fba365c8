"""The networks of the ``wide_resnet`` bundle, and the handlers that only it needs."""

import math
from typing import Any

from ignite.engine import Engine, Events
from pydantic import Field, NonNegativeInt, PositiveInt

from baggage_seg.data.documents import Document
from baggage_seg.data.shape_plan import ShapePlan
from baggage_seg.engines.classifier_writer import ClassifierWriter
from baggage_seg.engines.schedule import Schedule
from baggage_seg.engines.stateful import Stateful
from baggage_seg.engines.validation import KeepBest
from baggage_seg.networks import DepthViewNet, WideResNet

SOURCE = "the bundle's settings"


class _Width(Document):
    k: int = Field(ge=1, le=64)
    dropout: float = Field(ge=0, lt=1)


def default_classifier(plan: ShapePlan, *, k: int = 8, dropout: float = 0.2) -> DepthViewNet:
    given = _Width.checked({"k": k, "dropout": dropout}, SOURCE)
    channels, slices = [given.k * width for width in (4, 8, 16)], plan.grid * plan.from_scans
    return DepthViewNet(classes=len(plan.classes), channels=channels, slices=slices, dropout=given.dropout)


def paper_classifier(plan: ShapePlan, *, k: int, dropout: float) -> WideResNet:
    given = _Width.checked({"k": k, "dropout": dropout}, SOURCE)
    return WideResNet(classes=len(plan.classes), k=given.k, dropout=given.dropout, extra_block=given.k == 16)


class _Snapshots(Document):
    snapshots: NonNegativeInt
    cyclic: bool


class Snapshots(Stateful):
    """Keeps the weights of the last ``snapshots`` epochs, or under ``cyclic`` of the ends of that many cycles."""

    remembered = ("cycles_done",)

    def __init__(self, writer: ClassifierWriter, schedule: Schedule, snapshots: int, cyclic: bool) -> None:
        given = _Snapshots.checked({"snapshots": snapshots, "cyclic": cyclic}, SOURCE)
        self.writer, self.schedule, self.count, self.cyclic = writer, schedule, given.snapshots, given.cyclic
        self.cycles_done, writer.run.stateful["snapshots"] = 0, self
        if self.count and self.cyclic:
            schedule.cycles = self.count

    def attach(self, engine: Engine) -> None:
        if self.count:
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _after_step(self, engine: Engine) -> None:
        step, schedule = engine.state.iteration, self.schedule
        before, self.cycles_done = self.cycles_done, max(int(schedule.progress * schedule.cycles), self.cycles_done)
        if self.cycles_done > before or (not self.cyclic and step % schedule.epoch_steps == 0):
            self.writer.snapshot(step, keep=self.count)


class _Plateau(Document):
    factor: float = Field(gt=0, le=1)
    patience: PositiveInt


class Plateau(Stateful):
    """Multiplies the learning rate by ``factor`` whenever ``patience`` validations in a row gave no lower loss."""

    remembered = ("lowest", "since")

    def __init__(self, validation: KeepBest, factor: float, patience: int) -> None:
        self.validation, self.given = validation, _Plateau.checked({"factor": factor, "patience": patience}, SOURCE)
        self.lowest, self.since = math.inf, 0
        validation.schedule.run.stateful["plateau"] = self

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _after_step(self, engine: Any) -> None:
        rounds = self.validation.rounds
        if not rounds or rounds[-1]["step"] != engine.state.iteration:
            return
        self.since = 0 if rounds[-1]["loss"] < self.lowest else self.since + 1
        self.lowest = min(self.lowest, rounds[-1]["loss"])
        if self.since == self.given.patience:
            self.validation.schedule.factor *= self.given.factor
            self.since = 0
