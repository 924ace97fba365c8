"""Commands that make models."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from baggage_seg.cli.options import Device, Groups, Seed, UnlabelledClean
from baggage_seg.errors import InputError


def demo(
    out: Annotated[Path, Option(help="Gets the model, and the judged bag in example/.")] = Path("runs/demo"),
    minutes: Annotated[float | None, Option(help="Train a new model for this long instead.")] = None,
) -> None:
    """Segment and draw a simulated bag with the shipped model."""
    from baggage_seg.engines.demo import run_demo

    print(run_demo(out, minutes=minutes))


def train(
    data: Annotated[str, Argument(help="A raw or prepared dataset.")],
    out: Annotated[str | None, Option(help="The model's folder.  [default: runs/BUNDLE]")] = None,
    minutes: Annotated[float | None, Option(help="Time for the whole command.  [default: 30]")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps instead.")] = None,
    bundle: Annotated[
        str, Option(help="hilo_cnn, hilo_onet, onet_segmentation, onet_box or wide_resnet.")
    ] = "hilo_cnn",
    paper: Annotated[bool, Option("--paper", help="Use the paper's network and recipe.")] = False,
    queue: Annotated[
        Literal["fifo", "occurrence", "hardness"] | None, Option(help="How scans are drawn.  [default: fifo]")
    ] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Start from this model's weights, such as demo's, or none."),
    ] = None,
    patience: Annotated[int | None, Option(help="Stop after this many validations in a row without a gain.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate. The folds' models make one ensemble.")] = None,
    fold: Annotated[int | None, Option(help="Train only this one of the folds, counted from 0.")] = None,
    groups: Groups = None,
    unlabelled_clean: UnlabelledClean = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model that is in the folder.")] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any other setting of the bundle. Give it again for more."),
    ] = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Train a model on labelled scans, or with the bundle wide_resnet on shapes. Run it again to carry on."""
    started = time.time()
    from baggage_seg import engines
    from baggage_seg.networks import default_device

    given: dict[str, Any] = {
        "bundle": bundle,
        "paper": paper,
        "minutes": minutes,
        "steps": steps,
        "started": started,
        "overwrite": overwrite,
        "seed": seed,
        "device": device or default_device(),
    }
    for_scans = {"groups": groups, "queue": queue, "unlabelled_clean": unlabelled_clean}
    given |= {name: value for name, value in for_scans.items() if value}
    given |= {"init_from": start, "patience": patience, "folds": folds, "fold": fold}
    engines.train(data, out, **given | dict(map(_setting, settings or ())))


def export(
    model: Annotated[str, Argument(help="A folder that train wrote, or demo.")],
    out: Annotated[Path, Option(help="Gets each stage as NAME.ts and NAME.onnx, with a README.")],
) -> None:
    """Write a model as TorchScript and ONNX, for use without this package."""
    from baggage_seg.pipeline.export import export

    print("Wrote", ", ".join(map(str, export(model, out))))


def _setting(text: str) -> tuple[str, Any]:
    """A word or JSON. Text that starts with $, @ or % is neither, since MONAI would run it."""
    name, _, value = text.partition("=")
    if name not in ("data", "out", "dataset_dir", "output_dir") and not set(value) & set("$@%\\"):
        with suppress(ValueError):
            return name, json.loads(value)
        if value.isalpha():
            return name, value
    raise InputError(f"--set {text}", "is no plain setting", "Give it like k=4, wide=true or size=[40,40,40]")
