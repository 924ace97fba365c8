"""The inference and evaluate configs' engine: the same batch as ``baggage-seg segment`` runs."""

import json
from functools import cached_property
from typing import Any

from monai.engines import Evaluator
from pydantic import PositiveInt
from torch import nn

from baggage_seg import ranks
from baggage_seg.data.documents import UserPath
from baggage_seg.data.layouts import find_cases
from baggage_seg.data.pairing import unique_scan_names
from baggage_seg.data.plan import Plan
from baggage_seg.engines.overrides import running_config
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.inferers import OccupancyInferer, SlidingPyramidInferer
from baggage_seg.networks import checked_device
from baggage_seg.pipeline import Model
from baggage_seg.pipeline.batch import Batch, Outputs
from baggage_seg.pipeline.evaluation import FOLDER, assess
from baggage_seg.pipeline.jobs import Job, find_jobs
from baggage_seg.pipeline.model_folder import is_model, read_plan


class InferenceRun(Outputs):
    """The bundle's README explains each setting."""

    bundle_root: UserPath
    dataset_dir: UserPath | None
    output_dir: UserPath
    dense: bool = False
    mirror: bool = False
    min_confidence: float | None = None
    detection_rate: float | None = None
    boxes: UserPath | None = None
    names: UserPath | None = None
    points: PositiveInt | None = None
    unlabelled_clean: bool = False

    @property
    def plan(self) -> Plan:
        """The model's own, or the default, so that MONAI can check a bundle that is not trained yet."""
        return read_plan(self.bundle_root) if is_model(self.bundle_root) else Plan()

    @cached_property
    def jobs(self) -> list[Job]:
        jobs, problems = ranks.once(lambda: find_jobs([self.dataset_dir] if self.dataset_dir else [], self.output_dir))
        if problems:
            raise problems[0]
        return jobs

    def labelled_jobs(self) -> list[Job]:
        """The scans of a dataset in any layout, under the names that its labels go by."""
        if self.dataset_dir is None:
            return []
        listing = find_cases(self.dataset_dir, unlabelled_clean=self.unlabelled_clean)
        if listing.problems:
            raise InputErrors(self.dataset_dir, listing.problems)
        names = unique_scan_names(listing.cases)
        return [Job(case.image, self.output_dir, name) for case, name in zip(listing.cases, names, strict=True)]

    def score(self) -> None:
        from baggage_seg.pipeline.evaluation_folder import write_scores  # Matplotlib is slow to import

        assert self.dataset_dir is not None
        evaluation = assess(
            self.output_dir, self.dataset_dir, unlabelled_clean=self.unlabelled_clean, points=self.points
        )
        if not ranks.is_first():
            return
        write_scores(evaluation.scores, self.output_dir, known_by="per_scan")
        print(json.dumps({key: value for key, value in evaluation.scores.items() if key != "per_scan"}))
        evaluation.write(self.output_dir / FOLDER)


def inference_run(**settings: Any) -> InferenceRun:
    ranks.join("cpu" if running_config().get("device") == "cpu" else None)
    return InferenceRun.checked(settings, "the bundle's settings")


class SegmentEvaluator(Evaluator):
    """Judges every job in ``dataset``, then raises the problems of those that could not be judged."""

    def __init__(
        self,
        run: InferenceRun,
        device: str,
        dataset: Any,
        network: nn.Module | None = None,
        inferer: SlidingPyramidInferer | OccupancyInferer | None = None,
    ) -> None:
        super().__init__(checked_device(device), val_data_loader=[list(dataset)], decollate=False)
        self.settings, self.network, self.inferer, self._count = run, network, inferer, len(dataset)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        settings = self.settings
        options = settings.model_dump(include={"mirror", "min_confidence", "detection_rate", "boxes", "names"})
        model = Model.load(
            settings.bundle_root, device=self.state.device, network=self.network, inferer=self.inferer, **options
        )
        if not self._count:
            raise InputError("dataset_dir", "is not set", "Pass --dataset_dir with a scan or a folder of scans")
        self._batch = Batch(model, Outputs(**settings.model_dump(include=set(Outputs.model_fields))), settings.dense)
        super().run(global_epoch)
        if self._problems:
            raise InputErrors(settings.dataset_dir, self._problems)

    def _iteration(self, engine: Any, batchdata: Any) -> dict:
        self._problems = self._batch.run(batchdata, print_errors=False)
        return {}
