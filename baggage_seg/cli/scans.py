"""Commands that read scans."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from baggage_seg.cli.options import Device

if TYPE_CHECKING:
    from baggage_seg.pipeline.batch import Batch

Models = Annotated[list[str], Option(help="A folder that train wrote, or demo. Several are averaged.")]
Out = Annotated[Path, Option(help="Gets NAME_mask and NAME.json for each scan.")]
Report = Annotated[bool, Option("--report", help="Also write NAME.html, and index.html for all.")]
Tdr = Annotated[bool, Option("--tdr", help="Also write NAME_tdr.dcs, a DICOS Threat Detection Report.")]
Slicer = Annotated[bool, Option("--slicer", help="Also write NAME.seg.nrrd, with names and colours for 3D Slicer.")]
Probabilities = Annotated[bool, Option("--probabilities", help="Also write NAME_probability.")]
Mesh = Annotated[
    Literal["stl", "ply"] | None,
    Option(case_sensitive=False, help="Also write NAME_mesh, in the scanner's millimetres."),
]
Dense = Annotated[bool, Option("--dense", help="Visit every window, or ask every voxel. It is far slower.")]
Mirror = Annotated[bool, Option("--mirror", help="Average over four mirror images.")]
MinConfidence = Annotated[float | None, Option(help="Erase objects below this.  [default: the model's]")]
DetectionRate = Annotated[
    float | None, Option(help="Take the limit that detected this share in validation, such as 0.95.")
]
Boxes = Annotated[str | None, Option(help="An onet_box model, whose boxes choose the windows.")]
Names = Annotated[str | None, Option(help="A classifier that names the objects.  [default: MODEL/namer]")]
Spacing = Annotated[
    tuple[float, float, float] | None, Option(metavar="X Y Z", help="Millimetres, in place of the files' own.")
]


def _batch(given: dict[str, Any]) -> Batch:
    """From the options that segment and watch share."""
    from baggage_seg import load
    from baggage_seg.memory import limit_caches
    from baggage_seg.pipeline.batch import Batch, Outputs

    limit_caches()
    loading = ("device", "mirror", "min_confidence", "detection_rate", "boxes", "names")
    model = load(*given["model"], **{name: given[name] for name in loading})
    outputs = Outputs(**{name: given[name] for name in Outputs.model_fields})
    return Batch(model, outputs, dense=given["dense"], spacing=given["spacing"])


def segment(
    context: Context,
    scans: Annotated[list[Path], Argument(help="Scans, or folders of them.")],
    model: Models,
    out: Out,
    report: Report = False,
    tdr: Tdr = False,
    slicer: Slicer = False,
    probabilities: Probabilities = False,
    mesh: Mesh = None,
    dense: Dense = False,
    mirror: Mirror = False,
    min_confidence: MinConfidence = None,
    detection_rate: DetectionRate = None,
    boxes: Boxes = None,
    names: Names = None,
    spacing: Spacing = None,
    device: Device = None,
) -> None:
    """Outline the objects in scans, and give each scan a verdict."""
    from baggage_seg import ranks
    from baggage_seg.pipeline.jobs import find_jobs

    ranks.join(device)
    batch = _batch(context.params)
    jobs, problems = ranks.once(lambda: find_jobs(scans, out))
    for problem in problems if ranks.is_first() else ():
        print(f"error: {problem}", file=sys.stderr)
    raise Exit(int(bool(batch.run(jobs) + problems)))


def watch(
    context: Context,
    folder: Annotated[Path, Argument(help="Where the scans arrive.")],
    model: Models,
    out: Out,
    patience: Annotated[
        float, Option(help="Quiet seconds until an unreadable file counts as damaged, and a series as complete.")
    ] = 15,
    until_idle: Annotated[bool, Option("--until-idle", help="End when no scan is left waiting.")] = False,
    report: Report = False,
    tdr: Tdr = False,
    slicer: Slicer = False,
    probabilities: Probabilities = False,
    mesh: Mesh = None,
    dense: Dense = False,
    mirror: Mirror = False,
    min_confidence: MinConfidence = None,
    detection_rate: DetectionRate = None,
    boxes: Boxes = None,
    names: Names = None,
    spacing: Spacing = None,
    device: Device = None,
) -> None:
    """Judge each scan that arrives in a folder. Prints a JSON line for each, and adds it to results.jsonl."""
    from baggage_seg.pipeline.belt import Belt
    from baggage_seg.signals import StopRequest

    stop = StopRequest()
    belt = Belt(
        _batch(context.params), folder, out, patience=patience, until=lambda: stop.number, until_idle=until_idle
    )
    with stop:
        for line in belt:
            print(json.dumps(line) + "\n", end="", flush=True)
