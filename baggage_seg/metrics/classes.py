"""Scores of predicted classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baggage_seg.metrics.intervals import share_interval

PAIRS = 10


def class_scores(true: Sequence[str] | np.ndarray, predicted: Sequence[str] | np.ndarray) -> dict[str, Any]:
    """``confusion`` has a row for each true class and a column for each predicted one, in the order of ``classes``."""
    classes, numbers = np.unique(np.r_[true, predicted], return_inverse=True)
    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, tuple(numbers.reshape(2, -1)), 1)
    sizes, right, names = confusion.sum(1), confusion.diagonal(), classes.tolist()
    by_class = {
        name: round(float(hits / size), 4) for name, hits, size in zip(names, right, sizes, strict=True) if size
    }
    wrong = sorted(np.argwhere(confusion - np.diag(right)).tolist(), key=lambda pair: -confusion[tuple(pair)])
    return {
        "shapes": len(true),
        "accuracy": round(float(right.sum() / len(true)), 4),
        "accuracy_interval": share_interval(int(right.sum()), np.ones(len(true))),
        "mean_class_accuracy": round(float(np.mean(right[sizes > 0] / sizes[sizes > 0])), 4),
        "class_accuracy": by_class,
        "most_confused": [
            {
                "true": names[a],
                "predicted": names[b],
                "count": int(confusion[a, b]),
                "share": round(float(confusion[a, b] / sizes[a]), 4),
            }
            for a, b in wrong[:PAIRS]
        ],
        "classes": names,
        "confusion": confusion.tolist(),
    }
