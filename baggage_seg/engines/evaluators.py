"""MONAI evaluators that score a network on stored cases."""

import math
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.engines import Evaluator
from torch import nn

from baggage_seg import ranks
from baggage_seg.data.store import StoredCase, load_case
from baggage_seg.engines.operating_point import calibrate, cheapest_limit, tradeoff
from baggage_seg.engines.stages import PrepareStages, StagesInferer
from baggage_seg.inferers import OccupancyInferer
from baggage_seg.inferers.mise import POINTS_AT_ONCE
from baggage_seg.metrics import ScanScore, quality, score_scan, summarise
from baggage_seg.metrics.confidence import Claim, RatedScan
from baggage_seg.metrics.sampled import score_points
from baggage_seg.networks import decide
from baggage_seg.pipeline import Model, planned_inferer
from baggage_seg.pipeline.model_folder import ModelPlan, read_network, read_plan
from baggage_seg.transforms import PointDraw, RandPyramidd
from baggage_seg.transforms.pieces import draw_in_case


class CaseEvaluator(Evaluator):
    """After a run, ``state.metrics`` holds the summary, and under ``quality`` the figure to choose weights by.

    ``decision`` holds what the plan should say of confidences.
    """

    def __init__(self, device: str, cases: Sequence[StoredCase], network: nn.Module, plan: ModelPlan) -> None:
        super().__init__(device, val_data_loader=[None], decollate=False)
        self.cases, self.network, self.plan = cases, network, plan
        self.decision: dict[str, Any] = {"min_confidence": plan.min_confidence or 0.0}
        self.scores: list[ScanScore] = []

    def _iteration(self, engine: Any, batchdata: Any) -> dict:
        self.scores = self._score_all()
        self.state.metrics = summarise(self.scores) | {
            "quality": quality(self.scores),
            "min_confidence": self.decision["min_confidence"],
        }
        return {}

    def run_on(self, cases: Sequence[StoredCase]) -> None:
        """One run on these in place of its own."""
        own, self.cases = self.cases, cases
        try:
            self.run()
        finally:
            self.cases = own

    def _score_all(self) -> list[ScanScore]:
        return ranks.each(self._score, list(self.cases))

    def _score(self, case: StoredCase) -> ScanScore:
        raise NotImplementedError

    @property
    def qualities(self) -> list[float]:
        return [quality([score]) for score in self.scores]

    @property
    def headline(self) -> tuple[str, ...]:
        boxes = ("box_iou",) * (self.plan.box_margin is not None)
        return ("scans", "iou", "mean_class_dice", "detected", "false_objects", "clean_alarmed", *boxes)

    def test(self, cases: Sequence[StoredCase], folder: Path) -> dict[str, Any]:
        """The figures of the model that was written, on whole scans."""
        plan = read_plan(folder)
        tester = WholeScanEvaluator(self.state.device, cases, read_network(folder, plan), plan, calibrate=False)
        tester.run()
        return tester.state.metrics


class WholeScanEvaluator(CaseEvaluator):
    """Judges each scan as ``segment`` would. Under ``calibrate``, each run first sets the calibration and the limit.

    A plan that gives ``min_confidence`` or a ``calibration`` keeps it.
    """

    def __init__(
        self, device: str, cases: Sequence[StoredCase], network: nn.Module, plan: ModelPlan, calibrate: bool = True
    ) -> None:
        super().__init__(device, cases, network, plan)
        self.calibrate = calibrate

    def _score_all(self) -> list[ScanScore]:
        plan = self.plan.model_copy(update={"min_confidence": 0, "calibration": None}) if self.calibrate else self.plan
        rated = ranks.each(partial(_rate, Model(plan, self.network, device=self.state.device)), list(self.cases))
        if not self.calibrate:
            return [scan.score for scan in rated]
        calibration, scans = calibrate(rated, math.prod(self.cases[0].layout.spacing), self.plan.calibration)
        limit = cheapest_limit(scans) if self.plan.min_confidence is None else self.plan.min_confidence
        self.decision = {"min_confidence": limit, "calibration": calibration, "tradeoff": tradeoff(scans)}
        return [scan.above(limit) for scan in scans]


def _rate(model: Model, case: StoredCase) -> RatedScan:
    found, label = model.judge_case(case), model.plan.to_mask_values(case.array("label")[...])
    score = score_scan(found.array, label, box_margin=model.plan.box_margin or 0)
    return RatedScan.of(score, [Claim(o.value, o.box, o.confidence) for o in found.objects])


class PyramidEvaluator(CaseEvaluator):
    """The paper's cheap validation: one pyramid of each scan, drawn by its name and the round."""

    def __init__(
        self, device: str, cases: Sequence[StoredCase], network: nn.Module, plan: ModelPlan, sampler: RandPyramidd
    ) -> None:
        super().__init__(device, cases, network, plan)
        self.sampler = sampler

    def _score(self, case: StoredCase) -> ScanScore:
        self.sampler.set_random_state(zlib.crc32(ascii((self.state.epoch, case.name)).encode()))
        sample = self.sampler(load_case(case, self.plan))
        image, label, _, points = PrepareStages()(
            {key: value[None] for key, value in sample.items()}, self.state.device
        )
        with self.mode(self.network):
            classes = decide(StagesInferer()(image, self.network, **points))
        return (score_points if points else score_scan)(classes[0].cpu().numpy(), label[0, 0].cpu().numpy())


class PointsEvaluator(CaseEvaluator):
    """The paper's score for an occupancy network: its answers at random points of each scan, the same each time."""

    def __init__(
        self, device: str, cases: Sequence[StoredCase], network: nn.Module, plan: ModelPlan, points: PointDraw
    ) -> None:
        super().__init__(device, cases, network, plan)
        self.points = points

    def _score(self, case: StoredCase) -> ScanScore:
        item, inferer, device = load_case(case, self.plan), planned_inferer(self.plan), self.state.device
        assert isinstance(inferer, OccupancyInferer)
        points, label = draw_in_case(
            self.points, item, tuple(slice(0, n) for n in case.shape), np.random.RandomState(0)
        )
        with self.mode(self.network):
            occupancy = inferer.occupancy(item["image"][...], self.network, scaling=item["scaling"], device=device)
            classes = torch.cat(
                [decide(occupancy(some.to(device))) for some in points.view(-1, 3).split(POINTS_AT_ONCE)]
            )
        return score_points(classes.cpu().numpy(), label.numpy())


def occupancy_evaluator(
    device: str, cases: Sequence[StoredCase], network: Any, plan: ModelPlan, points: int | None
) -> CaseEvaluator:
    """By that many random points of each scan, or with none exactly."""
    if points is None:
        return WholeScanEvaluator(device, cases, network, plan, calibrate=False)
    return PointsEvaluator(device, cases, network, plan, PointDraw(points, cell=network.cell))
