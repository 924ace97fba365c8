"""The ``baggage-seg`` command. It parses arguments and nothing else; heavy imports wait until a command runs."""

import logging

import typer

from baggage_seg.cli import data, evaluation, experiments, inspection, models, projection, scans, shapes
from baggage_seg.errors import run_program

app = typer.Typer(
    help="Find and outline firearms in baggage CT.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    models.demo,
    data.simulate,
    inspection.inspect,
    data.prepare,
    projection.project,
    models.train,
    scans.segment,
    scans.watch,
    shapes.classify,
    evaluation.evaluate,
    models.export,
    experiments.experiments,
    experiments.sweep,
):
    app.command()(command)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("baggage_seg").setLevel(logging.INFO)
    run_program(app)
