"""A MONAI evaluator that scores a classifier on shapes."""

from pathlib import Path
from typing import Any

import numpy as np
from monai.engines import Evaluator

from baggage_seg import ranks
from baggage_seg.data.shape_sets import Shapes
from baggage_seg.engines.classifier_writer import ClassifierWriter
from baggage_seg.metrics.classes import class_scores
from baggage_seg.pipeline.classifier import Classifier, Member

TRAINING_SAMPLE, SHARED_BY = 200, 32


def _figures(classifier: Classifier, shapes: Shapes) -> tuple[dict[str, Any], np.ndarray]:
    """The scores, and which shapes are right."""
    batches = [shapes.grids[first : first + SHARED_BY] for first in range(0, len(shapes), SHARED_BY)]
    probabilities, classes = (
        np.concatenate(ranks.each(classifier.probabilities, batches)),
        np.array(classifier.plan.classes),
    )
    predicted, true = classes[probabilities.argmax(1)], (probabilities * (shapes.labels[:, None] == classes)).sum(1)
    scores = {
        key: value
        for key, value in class_scores(shapes.labels, predicted).items()
        if key not in ("classes", "confusion")
    }
    return scores | {"loss": round(float(-np.log(true.clip(min=1e-7)).mean()), 4)}, predicted == shapes.labels


class ShapeEvaluator(Evaluator):
    """Scores the validation shapes, and some training shapes as they are, to show how far the two part."""

    headline = ("shapes", "accuracy", "mean_class_accuracy")

    def __init__(self, writer: ClassifierWriter) -> None:
        super().__init__(writer.run.device, val_data_loader=[None], decollate=False)
        self.writer, self.decision, self.qualities = writer, dict[str, Any](), list[float]()

    def _iteration(self, engine: Any, batchdata: Any) -> dict:
        writer, train = self.writer, self.writer.run.items("train")
        classifier = Classifier([Member(writer.plan, writer.network)], votes=1, device=self.state.device)
        scores, right = _figures(classifier, writer.run.items("validation"))
        seen, _ = _figures(classifier, train[:: max(len(train) // TRAINING_SAMPLE, 1)])
        self.qualities = right.astype(float).tolist()
        self.state.metrics = (
            scores | {"quality": scores["accuracy"]} | {f"training_{k}": seen[k] for k in ("accuracy", "loss")}
        )
        return {}

    def test(self, shapes: Any, folder: Path) -> dict[str, Any]:
        """The figures of the model that was written."""
        return _figures(Classifier.load(folder, device=self.state.device), shapes[:])[0]
