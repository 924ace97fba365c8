"""The command that describes a scan."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def inspect(
    scan: Annotated[Path, Argument(help="A scan file, or a folder of slices.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    model: Annotated[str | None, Option(help="Also say whether this model accepts the scan, and why not.")] = None,
    spacing: Annotated[
        tuple[float, float, float] | None, Option(metavar="X Y Z", help="Millimetres, in place of the file's own.")
    ] = None,
) -> None:
    """Read a whole scan and say what it is, or why it is refused."""
    from baggage_seg import load
    from baggage_seg.io import as_volume, describe
    from baggage_seg.transforms.levels import measure_levels

    volume = as_volume(scan, spacing=spacing)
    validation = None if model is None else load(model, device="cpu").validate(volume, scan)
    levels = validation.levels if validation else measure_levels(volume.array)
    facts = describe(volume) | {
        "spacing_stated": volume.grid.has_spacing,
        "modality": volume.modality,
        "air": levels.air,
        "noise": float(f"{levels.unclamped_noise:.3g}"),
        "saturation": levels.saturation,
        "padding": levels.padding,
        "missing_data": [defect.describe() for defect in levels.slice_defects or ()],
    }
    errors = validation.rejections + validation.clear_blockers if validation else []
    if validation:
        facts |= {"accepted": not errors, "reasons": [f"{error.cause}. {error.remedy}." for error in errors]}
    print(json.dumps(facts) if as_json else "\n".join(f"{key:<14} {value}" for key, value in facts.items()))
    if errors:
        raise Exit(1)
