"""The wide ResNet paper's experiments: widths, training settings and both ensembles."""

import hashlib
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from baggage_seg.data.shape_files import read_shape_set
from baggage_seg.data.shape_sets import Shapes
from baggage_seg.errors import InputError
from baggage_seg.experiments.records import Budget, once, table_lines, trained, write_tables
from baggage_seg.io import write_json
from baggage_seg.metrics.classes import class_scores
from baggage_seg.networks import checked_device
from baggage_seg.pipeline.classifier import Classifier, ClassifierPlan
from baggage_seg.pipeline.model_folder import read_network, snapshots_in
from baggage_seg.report.confusion import draw_confusion
from baggage_seg.report.curves import draw_learning
from baggage_seg.report.pictures import save_figure

WIDTHS = {
    1: (122_032, 0.7396),
    2: (341_688, 0.7768),
    4: (1_081_672, 0.7817),
    8: (3_764_328, 0.7949),
    16: (14_826_408, 0.7797),
}
RATES, DROPOUTS = (0.0002, 0.001), (0.3, 0.0)  # the first of each is paper.json's
PAPER = {"best width": 0.7949, "best settings": 0.8203, "independent": 0.8650, "snapshots": 0.8537}


class _Settings(Budget):
    members: int = Field(ge=2)


def _parameters(folder: Path) -> int:
    """With the batch norms' running statistics, as the paper counts."""
    weights = read_network(folder, ClassifierPlan.of(folder)).state_dict()
    return sum(weight.numel() for weight in weights.values() if weight.is_floating_point())


def _scored(test: Shapes, device: str, folders: list[Path], *, snapshots: bool = False) -> dict[str, Any]:
    predictions = Classifier.load(*folders, snapshots=snapshots, device=device).predict(test.grids)
    return class_scores(test.labels, [prediction.label for prediction in predictions])


def run_sweep(
    data: str | Path, out: str | Path, *, minutes: float | None = 10, members: int = 10, device: str | None = None
) -> str:
    """Returns the paper's two tables as Markdown. Each choice is made on validation shapes.

    Args:
        minutes: For each network. None trains for the paper's epochs.
        members: Of the ensemble of independent models.
    """
    out, device = Path(out), str(checked_device(device))
    settings = _Settings.checked({"minutes": minutes, "members": members, "device": device}, "sweep")
    shapes = read_shape_set(Path(data))
    if not len(test := shapes.test.labelled()):
        raise InputError(data, "has no labelled test shapes", "Give CLASS/test folders, or X_test and y_test")
    digest = hashlib.sha256(b"".join(part.tobytes() for s in (shapes.train, test) for part in (s.grids, s.labels)))
    settings.model_copy(update={"data": digest.hexdigest()[:32]}).claim(out)
    if not (out / "shapes.npz").is_file():
        shapes.write(out / "shapes.npz")
    budget = {"minutes": minutes, "val_interval": None} if minutes else {}

    def run(k: int, rate: float = RATES[0], dropout: float = DROPOUTS[0], seed: int = 0) -> dict[str, Any]:
        chosen = {"k": k, "learning_rate": rate, "dropout": dropout, "seed": seed}
        folder = out / "runs" / f"k{k}_rate{rate:g}_dropout{dropout:g}_seed{seed}"
        scores = trained(
            out / "shapes.npz", folder, bundle="wide_resnet", paper=True, device=device, **budget, **chosen
        )
        return chosen | {"name": folder.name} | {key: scores[key] for key in ("steps", "validation", "test", "rounds")}

    def best(runs: list[dict[str, Any]]) -> dict[str, Any]:
        return max(runs, key=lambda entry: entry["validation"]["accuracy"])

    wide = best(widths := [run(k) for k in WIDTHS])
    tuned = best(grid := [run(wide["k"], rate, dropout) for rate, dropout in product(RATES, DROPOUTS)])
    seeds = [run(tuned["k"], tuned["learning_rate"], tuned["dropout"], seed) for seed in range(members)]
    folders = [out / "runs" / entry["name"] for entry in seeds]
    joined = once(out / "runs" / "independent.json", lambda: _scored(test, device, folders))
    epochs = once(out / "runs" / "snapshots.json", lambda: _scored(test, device, folders[:1], snapshots=True))
    write_json({"widths": widths, "settings": grid, "independent": joined, "snapshots": epochs}, out / "results.json")
    save_figure(draw_learning({f"k = {entry['k']}": entry["rounds"] for entry in widths}), out / "widths.png")
    curves = {f"rate {entry['learning_rate']:g}, dropout {entry['dropout']:g}": entry["rounds"] for entry in grid}
    save_figure(draw_learning(curves), out / "settings.png")
    save_figure(draw_confusion(joined), out / "confusion.png")
    first = [
        (
            str(k),
            f"{_parameters(out / 'runs' / entry['name']):,} ({count:,})",
            f"{entry['steps']:,}",
            f"{entry['test']['accuracy']:.3f} ({accuracy:.3f})",
        )
        for entry, (k, (count, accuracy)) in zip(widths, WIDTHS.items(), strict=True)
    ]
    models = {
        f"Best width: k = {wide['k']}": wide["test"],
        f"Best settings: rate {tuned['learning_rate']:g}, dropout {tuned['dropout']:g}": tuned["test"],
        f"{members} independent models": joined,
        f"Snapshots of one run: {len(snapshots_in(folders[0]))}": epochs,
    }
    second = [
        (name, f"{s['accuracy']:.3f} ({theirs:.3f})")
        for (name, s), theirs in zip(models.items(), PAPER.values(), strict=True)
    ]
    length = f"{minutes:g} minutes" if minutes else "the paper's epochs"
    page = [
        f"Each network had {length} on {device} with {len(shapes.train):,} shapes, and was scored on "
        f"{len(test):,} others. The paper's figures, for ModelNet40, are in brackets.",
        *("", "### Table 1. Widening factors", "", *table_lines(("k", "Parameters", "Steps", "Accuracy"), first)),
        *("", "### Table 2. Settings and ensembles", "", *table_lines(("", "Accuracy"), second), ""),
    ]
    write_tables(text := "\n".join(page), out)
    return text
