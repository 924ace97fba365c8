"""The curves of a training run."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

SHOWN = {
    "iou": "IoU",
    "mean_class_accuracy": "mean class accuracy",
    "detected": "share detected",
    "smoothed": "quality (chooses the weights)",
}


def draw_curves(losses: Sequence[float], rounds: Sequence[Mapping[str, Any]], *, kept: int) -> Figure:
    """``losses`` has one value a step, ``rounds`` one record a validation, and ``kept`` is the step that was saved."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    training, validation = figure.subplots(1, 2, sharex=True)
    steps, width = np.arange(1, len(losses) + 1), max(1, len(losses) // 50)
    training.plot(steps, losses, color="0.8", linewidth=0.5, label="each step")
    training.plot(steps[width - 1 :], np.convolve(losses, np.ones(width) / width, "valid"), label=f"mean of {width}")
    training.set(title="Training loss", xlabel="step", ylim=(0, None))
    for key, name in ((key, name) for key, name in SHOWN.items() if key in rounds[0]):
        values = np.array([entry[key] for entry in rounds], float)
        validation.plot([entry["step"] for entry in rounds], values, marker="o", markersize=4, label=name)
    validation.axvline(kept, color="0.5", linestyle=":", label="kept")
    validation.set(title="Validation", xlabel="step", ylim=(-0.02, 1.02))
    for axes in (training, validation):
        axes.legend(frameon=False)
    return figure


def draw_validations(runs: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """The validation IoU of several runs, by name."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for name, rounds in runs.items():
        ious = np.array([entry["iou"] for entry in rounds], float)
        axes.plot([entry["step"] for entry in rounds], ious, marker="o", markersize=3, label=name)
    axes.set(xlabel="step", ylabel="validation IoU", ylim=(0, None))
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def draw_learning(runs: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Accuracy and loss of several classifiers' runs, by name, on training shapes and on validation shapes."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for axes, (key, prefix) in zip(panels.ravel(), product(("accuracy", "loss"), ("training_", "")), strict=True):
        for name, rounds in runs.items():
            axes.plot([entry["step"] for entry in rounds], [entry[prefix + key] for entry in rounds], ".-", label=name)
        axes.set(title=f"{'Training' if prefix else 'Validation'} {key}", xlabel="step")
    panels[0, 0].legend(frameon=False)
    return figure
