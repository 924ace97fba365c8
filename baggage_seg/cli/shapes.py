"""Commands for shapes."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from baggage_seg.cli.options import Device


def classify(
    shapes: Annotated[list[Path], Argument(help="Meshes or grids, folders of them, or an .npz dataset.")],
    model: Annotated[list[str], Option(help="A folder that train --bundle wide_resnet wrote. Several are averaged.")],
    out: Annotated[Path, Option(help="Gets predictions.csv.")],
    snapshots: Annotated[bool, Option("--snapshots", help="Average each model's snapshots.")] = False,
    votes: Annotated[int | None, Option(help="See each shape in this many poses.  [default: the model's]")] = None,
    device: Device = None,
) -> None:
    """Name the class of each shape."""
    from baggage_seg import load_classifier
    from baggage_seg.pipeline.predictions import PREDICTIONS_FILE, classify_files

    rows, problems = classify_files(
        load_classifier(*model, snapshots=snapshots, votes=votes, device=device), shapes, out
    )
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    if rows:
        print(f"{rows} shape{'s' * (rows != 1)} in {out / PREDICTIONS_FILE}")
    raise Exit(int(bool(problems)))
