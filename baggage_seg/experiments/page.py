"""The tables as Markdown, with the paper's figures in brackets."""

from collections.abc import Mapping
from typing import Any

from baggage_seg.experiments.folder import ExperimentFolder
from baggage_seg.experiments.records import table_lines
from baggage_seg.experiments.trials import Cell, Table

Record = dict[str, Any] | None
FORMATS = {"gigabytes": ".1f", "iou": ".3f", "box_iou": ".3f"}


def _text(cell: Cell, figure: str, record: Record) -> str:
    if record is None:
        ours = "not run"
    elif "possible_steps" in record:
        ours = f"too slow: {record['possible_steps']} steps"
    elif figure not in record:
        ours = "out of memory"
    else:
        ours = "no point met an object" if record[figure] is None else format(record[figure], FORMATS[figure])
    return f"{ours} ({cell.paper:{FORMATS[figure]}})"


def _section(number: int, table: Table, records: Mapping[str, Record], options: str) -> list[str]:
    rows = [(*names, *(_text(c, table.figure, records[c.trial.name]) for c in cells)) for names, cells in table.rows]
    text = [f"### Table {number}. {table.title}", "", *table_lines(table.header, rows), ""]
    known = [record for record in records.values() if record]
    if steps := [record["steps"] for record in known if "steps" in record]:
        text += [f"Each network made {min(steps):,} to {max(steps):,} steps.", ""]
    if needed := [record["minutes_needed"] for record in known if "minutes_needed" in record]:
        command = f"baggage-seg experiments DATA --out NEW_DIR --table {number} --minutes {max(needed)}{options}"
        text += [f"To train the slow cells here too: `{command}`", ""]
    return text


def markdown(work: ExperimentFolder, tables: Mapping[int, Table], records: Mapping[int, Mapping[str, Record]]) -> str:
    given, splits = work.settings, work.store.index.splits
    budget = f"{given.minutes:g} minutes" if given.minutes else "the paper's epochs"
    batch = f"batch {given.batch_size}" if given.batch_size else "the paper's batch size"
    options = f" --batch-size {given.batch_size}" * bool(given.batch_size)
    options += f" --points {given.points}" * bool(given.points)
    piece = " x ".join(map(str, work.piece))
    text = [
        f"Each network had {budget} on {given.device}, at {batch}, on {len(splits['train'])} training scans. "
        f"It was scored on {len(work.test_cases)} test scans. "
        f"The super-resolution O-Nets took {piece} cells and {given.points or 2**14:,} points. "
        "The paper's figures, from its own data and budget, are in brackets.",
        "",
    ]
    for number, table in tables.items():
        text += _section(number, table, records[number], options)
    return "\n".join(text)
