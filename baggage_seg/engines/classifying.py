"""The engine of the ``wide_resnet`` bundle's inference and evaluate configs: the same as ``baggage-seg classify``."""

import json
from typing import Any

from monai.engines import Evaluator
from torch import nn

from baggage_seg.data.documents import Document, UserPath
from baggage_seg.data.shape_plan import ShapePlan
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.networks import checked_device
from baggage_seg.pipeline.classifier import Classifier, ClassifierPlan
from baggage_seg.pipeline.model_folder import is_model
from baggage_seg.pipeline.object_sets import simulated_plan
from baggage_seg.pipeline.predictions import PREDICTIONS_FILE, classify_files, score_predictions


class ClassifyingRun(Document):
    """The bundle's README explains each setting."""

    bundle_root: UserPath
    dataset_dir: UserPath | None
    output_dir: UserPath
    votes: int | None
    snapshots: bool

    @property
    def plan(self) -> ShapePlan:
        """The model's own, or the default, so that MONAI can check a bundle that is not trained yet."""
        return ClassifierPlan.of(self.bundle_root) if is_model(self.bundle_root) else simulated_plan()

    @property
    def sources(self) -> list[UserPath]:
        return [self.dataset_dir] if self.dataset_dir else []

    def score(self) -> None:
        from baggage_seg.pipeline.evaluation_folder import write_class_evaluation  # Matplotlib is slow to import

        assert self.dataset_dir is not None
        scores = score_predictions(self.output_dir / PREDICTIONS_FILE, self.dataset_dir)
        write_class_evaluation(scores, self.output_dir)
        print(json.dumps({key: scores[key] for key in ("shapes", "accuracy", "mean_class_accuracy")}))


def classifying_run(**settings: Any) -> ClassifyingRun:
    return ClassifyingRun.checked(settings, "the bundle's settings")


class ClassifyEvaluator(Evaluator):
    """Classifies all in ``dataset``, then raises the problems of the files that could not be read."""

    def __init__(self, run: ClassifyingRun, device: str, dataset: Any, network: nn.Module | None = None) -> None:
        super().__init__(checked_device(device), val_data_loader=[list(dataset)], decollate=False)
        self.settings, self.network = run, network

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        given = self.settings
        options = given.model_dump(include={"votes", "snapshots"})
        self._classifier = Classifier.load(given.bundle_root, device=self.state.device, network=self.network, **options)
        if not given.sources:
            raise InputError("dataset_dir", "is not set", "Pass --dataset_dir with a shape or a folder of shapes")
        super().run(global_epoch)
        if self._problems:
            raise InputErrors(given.dataset_dir, self._problems)

    def _iteration(self, engine: Any, batchdata: Any) -> dict:
        rows, self._problems = classify_files(self._classifier, batchdata, self.settings.output_dir)
        return {"rows": rows}
