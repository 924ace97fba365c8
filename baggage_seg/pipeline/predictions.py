"""``predictions.csv``: classify files into it, and score it against labels."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from baggage_seg.data.shape_files import ShapeFile, find_shapes, labelled_files, read_files, unique_names
from baggage_seg.data.shape_sets import Shapes, ShapeSet
from baggage_seg.data.tables import TABLE_SUFFIXES, read_table
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.io import atomic_path, find_scans
from baggage_seg.io.checks import blaming
from baggage_seg.io.shapes import Framing
from baggage_seg.metrics.classes import class_scores
from baggage_seg.pipeline.classifier import Classifier

logger = logging.getLogger(__name__)
PREDICTIONS_FILE, HEADER = "predictions.csv", ("name", "label", "probability")
COLUMNS = {"name": ("name", "shape", "file"), "label": ("label", "clas", "category")}
FILES_AT_ONCE = 4096
FORMULA = r"[=+\-@\t\r']"


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if re.match(FORMULA, cell) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if re.match(f"'{FORMULA}", cell) else cell


def _is_ours(path: Path) -> bool:
    with blaming(path), path.open("rb") as file:
        return file.readline(100).strip() == ",".join(HEADER).encode()


def _shapes_in(sources: list[Path], framing: Framing, problems: list[InputError]) -> Iterator[Shapes]:
    paths: dict[Path, Path] = {}
    for source in sources:
        try:
            if source.suffix.lower() != ".npz":
                paths |= {path.absolute(): path for path in (find_shapes(source) if source.is_dir() else [source])}
                continue
            both = ShapeSet.read(source, framing)
            if len(both.test) and len(both.train):
                logger.info("%s: classifying its %d test shapes, not those for training", source, len(both.test))
            shapes = both.test if len(both.test) else both.train
            prefix = f"{source.as_posix()}/" * (len(sources) > 1)
            yield Shapes(shapes.grids, prefix + shapes.names, shapes.labels)
        except InputError as problem:
            problems.append(problem.detached())
    files = [
        ShapeFile(path, name, "", "") for path, name in zip(paths.values(), unique_names(list(paths)), strict=True)
    ]
    for first in range(0, len(files), FILES_AT_ONCE):
        shapes, broken = read_files(files[first : first + FILES_AT_ONCE], framing)
        problems += broken
        yield shapes


def classify_files(classifier: Classifier, sources: Iterable[str | Path], out: Path) -> tuple[int, list[InputError]]:
    """Write ``predictions.csv`` in ``out``. Returns its rows, and the problem of each file that has none."""
    path, problems = out / PREDICTIONS_FILE, list[InputError]()
    if path.is_file() and not _is_ours(path):
        raise InputError(path, "exists and is no result of ours", "Choose another output folder")
    rows = [
        (_as_text(name), _as_text(label), probability)
        for shapes in _shapes_in([Path(source) for source in sources], classifier.plan.framing, problems)
        for name, (label, probability) in zip(shapes.names.tolist(), classifier.predict(shapes.grids), strict=True)
    ]
    if rows:
        with (
            atomic_path(path) as temporary,
            temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            csv.writer(file).writerows([HEADER, *rows])
    return len(rows), problems


def predictions_file(predictions: Path) -> Path | None:
    """The table that the path is, or that it holds in place of masks."""
    if predictions.is_dir():
        path = predictions / PREDICTIONS_FILE
        return path if path.is_file() and (_is_ours(path) or not find_scans(predictions)) else None
    return predictions if predictions.suffix.lower() in TABLE_SUFFIXES else None


def _read_labels(path: Path) -> dict[str, str]:
    if (rows := read_table(path, COLUMNS, list(COLUMNS))) is None:
        raise InputError(path, "has no columns name and label", "Put those headings in its first line")
    labels: dict[str, str] = {}
    for place, row in rows:
        name, label = (_from_text(row[column]) for column in COLUMNS)
        if not (name and label) or labels.setdefault(name, label) != label:
            raise InputError(place, "lacks a name or a label, or gives a name a second label", "Correct it")
    return labels


def _truth(labels: Path) -> tuple[dict[str, str], list[str]]:
    """Each shape's label, and the names that must have a prediction: the test split's if there is one."""
    if labels.suffix.lower() in TABLE_SUFFIXES:
        return (truth := _read_labels(labels)), list(truth)
    if labels.is_dir():
        rows = [(file.name, file.label, file.split == "test") for file in labelled_files(labels)]
    else:
        both = ShapeSet.read(labels)
        rows = [
            (n, c, s is both.test)
            for s in (both.train, both.test)
            for n, c in zip(s.names.tolist(), s.labels.tolist(), strict=True)
        ]
    truth = {name: label for name, label, _ in rows if label}
    return truth, [name for name, _, is_test in rows if is_test] or list(truth)


def score_predictions(table: Path, labels: Path, *, subset: bool = False) -> dict[str, Any]:
    """``labels`` is a dataset of shapes or a table. Where it has a test split, only that is scored."""
    predicted, (truth, wanted) = _read_labels(table), _truth(labels)
    problems = [
        InputError(table, f"has {name}, which has no label in {labels}", "Add it")
        for name in predicted
        if name not in truth
    ]
    if not subset:
        remedy = "Classify that shape, or pass --subset"
        problems += [
            InputError(labels, f"has {name}, which has no prediction", remedy)
            for name in wanted
            if name not in predicted
        ]
    if problems:
        raise InputErrors(table, problems)
    if not (names := [name for name in wanted if name in predicted]):
        raise InputError(table, f"has none of the test shapes of {labels}", "Classify those")
    if others := len(predicted) - len(names):
        logger.info("%d predictions are of training shapes, and are in no figure", others)
    spelling = {label.casefold(): label for label in predicted.values()}
    return class_scores([spelling.get(truth[n].casefold(), truth[n]) for n in names], [predicted[n] for n in names])
