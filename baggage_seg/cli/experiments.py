"""Commands that run the papers' experiments."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from baggage_seg.cli.options import Device


def experiments(
    data: Annotated[Path, Argument(help="A raw or prepared dataset.")],
    out: Annotated[Path, Option(help="Gets the models, tables.md and the figures.")],
    minutes: Annotated[float, Option(help="Time to train each network. There are 32.")] = 10,
    paper_epochs: Annotated[bool, Option("--paper-epochs", help="Train for the paper's epochs instead.")] = False,
    batch_size: Annotated[int | None, Option(help="In place of the paper's 8 and 16.")] = None,
    points: Annotated[int | None, Option(help="Training points a scan, in place of the paper's 16384.")] = None,
    test_scans: Annotated[int | None, Option(help="Score only this many test scans.")] = None,
    least_steps: Annotated[int, Option(min=0, help="Pass over a network that would make fewer.")] = 100,
    table: Annotated[list[int] | None, Option(help="Only this table, 1 to 8. Give it again for more.")] = None,
    device: Device = None,
) -> None:
    """Make the HiLo paper's tables and figures from your data. Run again, it carries on."""
    from baggage_seg.experiments import run_experiments

    budget = None if paper_epochs else minutes
    print(
        run_experiments(
            data,
            out,
            minutes=budget,
            batch_size=batch_size,
            points=points,
            test_scans=test_scans,
            least_steps=least_steps,
            tables=table or (),
            device=device,
        )
    )


def sweep(
    data: Annotated[Path, Argument(help="An .npz dataset of shapes, or a folder of classes.")],
    out: Annotated[Path, Option(help="Gets the models, tables.md and the curves.")],
    minutes: Annotated[float, Option(help="Time to train each network. There are 7 beside the members.")] = 10,
    paper_epochs: Annotated[bool, Option("--paper-epochs", help="Train for the paper's epochs instead.")] = False,
    members: Annotated[int, Option(help="Independent models in the ensemble.")] = 10,
    device: Device = None,
) -> None:
    """Make the wide ResNet paper's tables and curves from your shapes. Run again, it carries on."""
    from baggage_seg.experiments import run_sweep

    print(run_sweep(data, out, minutes=None if paper_epochs else minutes, members=members, device=device))
