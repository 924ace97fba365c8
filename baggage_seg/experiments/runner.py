"""Run what a folder of experiments lacks, and write its tables and figures."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.experiments.folder import ExperimentFolder, Settings
from baggage_seg.experiments.page import Record, markdown
from baggage_seg.experiments.records import write_tables
from baggage_seg.experiments.trials import TABLES, WINDOWS, Table, queue_table
from baggage_seg.io import write_json
from baggage_seg.networks import checked_device
from baggage_seg.report.curves import draw_validations
from baggage_seg.report.pictures import save_figure
from baggage_seg.report.voxel_clouds import draw_cloud

EXAMPLES = {1: "onet_example.png", 5: "hilo_cnn_example.png", 7: "hilo_onet_example.png"}


def run_experiments(
    data: str | Path,
    out: str | Path,
    *,
    minutes: float | None = 10,
    batch_size: int | None = None,
    points: int | None = None,
    test_scans: int | None = None,
    least_steps: int = 100,
    tables: Collection[int] = (),
    device: str | None = None,
) -> str:
    """Train and score the networks of some of the paper's tables, by default all. Returns the tables as Markdown.

    Args:
        minutes: For each network. None trains for the paper's epochs.
        batch_size, points, test_scans: In place of the paper's batch size, the super-resolution O-Nets' training
            points, and the whole test split.
        least_steps: A network that would make fewer in its minutes is not trained.
    """
    if unknown := set(tables) - set(TABLES):
        raise InputError(f"table {min(unknown)}", "is not in the paper", f"Choose from 1 to {len(TABLES)}")
    given = {
        "minutes": minutes,
        "batch_size": batch_size,
        "points": points,
        "test_scans": test_scans,
        "device": str(checked_device(device)),
    }
    work = ExperimentFolder(Path(data), Path(out), Settings.checked(given, "experiments"), least_steps)
    shown, wanted = dict(TABLES), set(tables or TABLES)
    if work.shortfall(shown[8].cells[0].trial, measure=8 in wanted) is not None:
        shown[8] = queue_table(WINDOWS[0])
    for number in sorted(wanted):
        _records(work, shown[number], run=True)
        page = _write(work, shown)
    return page


def _records(work: ExperimentFolder, table: Table, *, run: bool) -> dict[str, Record]:
    trials = [cell.trial for cell in table.cells]
    return {
        t.name: work.memory(t, measure=run) if table.figure == "gigabytes" else work.result(t, run=run) for t in trials
    }


def _write(work: ExperimentFolder, tables: Mapping[int, Table]) -> str:
    records = {number: _records(work, table, run=False) for number, table in tables.items()}
    write_json(records, work.folder / "results.json")
    write_tables(page := markdown(work, tables, records), work.folder)
    for number, name in EXAMPLES.items():
        trained = {c.trial: r for c in tables[number].cells if (r := records[number][c.trial.name]) and "rounds" in r}
        if trained:
            best = max(trained, key=lambda trial: trained[trial]["validation_iou"] or 0)
            title = f"{best.name} on {work.test_cases[0].name}"
            save_figure(draw_cloud(np.load(work.cloud_path(best)), title), work.folder / name)
            curves = draw_validations({trial.name: record["rounds"] for trial, record in trained.items()})
            save_figure(curves, work.folder / name.replace("example", "validation"))
    return page
