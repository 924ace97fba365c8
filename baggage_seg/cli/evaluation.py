"""The command that scores masks."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from baggage_seg.cli.options import UnlabelledClean
from baggage_seg.errors import InputError


def evaluate(
    predictions: Annotated[Path, Argument(help="A folder of masks, or one that classify wrote.")],
    labels: Annotated[Path, Argument(help="A folder of labels, or a dataset.")],
    out: Annotated[
        Path | None, Option(help="Gets scores.json and the pictures. By default, PREDICTIONS/evaluation.")
    ] = None,
    worst: Annotated[int, Option(min=0, help="How many of the worst scans to list and draw.")] = 5,
    per_scan: Annotated[bool, Option("--per-scan", help="Add each scan's own figures.")] = False,
    subset: Annotated[bool, Option("--subset", help="Leave out the labels that have no mask.")] = False,
    points: Annotated[
        int | None, Option(help="Add the IoU at this many random voxels. The paper takes 262144.")
    ] = None,
    unlabelled_clean: UnlabelledClean = False,
) -> None:
    """Score masks or predicted classes against labels. Prints JSON, and draws the mistakes."""
    from baggage_seg import ranks
    from baggage_seg.pipeline.evaluation import FOLDER, assess
    from baggage_seg.pipeline.evaluation_folder import write_class_evaluation
    from baggage_seg.pipeline.predictions import predictions_file, score_predictions

    ranks.join()
    hidden: tuple[str, ...]
    write: Callable[[Path], None]
    if table := predictions_file(predictions):
        scores, predictions = score_predictions(table, labels, subset=subset), table.parent
        hidden, write = ("classes", "confusion"), partial(write_class_evaluation, scores)
    else:
        evaluation = assess(
            predictions, labels, unlabelled_clean=unlabelled_clean, subset=subset, worst=worst, points=points
        )
        scores, hidden, write = evaluation.scores, ("per_scan",) * (not per_scan), evaluation.write
    if not ranks.is_first():
        return
    print(_as_json({key: value for key, value in scores.items() if key not in hidden}), flush=True)
    folder = out or predictions / FOLDER
    try:
        write(folder)
    except InputError as problem:
        if out:
            raise
        print(f"note: {problem.source} {problem.cause}. Pass --out DIR to get the pictures.", file=sys.stderr)
    else:
        print(f"Scores and pictures are in {folder}", file=sys.stderr)


def _as_json(value: Any, indent: str = "") -> str:
    """Indented JSON with each interval and each row of a table on one line, so that it fits a screen."""
    inner = indent + "  "
    if value and isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {_as_json(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if value and isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"
    return json.dumps(value)
