"""The methods' figures, as a record and as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from scoring import read_results
from work_folder import WorkFolder

from baggage_seg.experiments.records import table_lines
from baggage_seg.metrics import summarise

Row = dict[str, Any]
COLUMNS = {
    "iou": ("IoU", ".3f"),
    "detected": ("Detected", ".0%"),
    "false_objects": ("False objects a scan", ".2f"),
    "clean_alarmed": ("Clean bags alarmed", ".0%"),
    "box_plus_50_iou": ("Box-plus-50 IoU", ".3f"),
    "steps": ("Training steps", ",d"),
    "median_seconds": ("Seconds a scan", ".2f"),
}


def rows_of(work: WorkFolder, names: Sequence[str], numbers: Sequence[int]) -> dict[str, Row]:
    """The figures of those methods that have judged all of these bags."""
    rows = {}
    for name in names:
        if (training := work.training(name)) and (results := read_results(work, name, numbers)):
            summary = summarise([result.score for result in results])
            seconds = round(median(result.seconds for result in results), 3)
            rows[name] = summary | {"steps": training["steps"], "median_seconds": seconds, "training": training}
    return rows


def markdown(rows: Mapping[str, Row]) -> str:
    lines = []
    for name, row in rows.items():
        cells = ("" if row.get(key) is None else format(row[key], form) for key, (_, form) in COLUMNS.items())
        lines.append([name, *cells])
    return "\n".join(table_lines(["Method", *(title for title, _ in COLUMNS.values())], lines))


def against_best(ours: Row, others: Mapping[str, Row]) -> dict[str, Row]:
    """Our error (1 - IoU) and our false objects, each beside those of the method that has least of it."""
    compared = {}
    for title, cost in (("error", lambda row: 1 - row["iou"]), ("false_objects", lambda row: row["false_objects"])):
        least, best = min((cost(row), name) for name, row in others.items())
        ratio = round(cost(ours) / least, 3) if least else None
        compared[title] = {"ours": round(cost(ours), 4), "best": best, "theirs": round(least, 4), "ratio": ratio}
    return compared


def comparison_lines(compared: Mapping[str, Row]) -> list[str]:
    titles = {"error": "Error (1 - IoU)", "false_objects": "False objects a scan"}
    return [
        f"{titles[key]}: {entry['ours']:.3f} against {entry['theirs']:.3f} ({entry['best']})"
        + ("." if entry["ratio"] is None else f", a ratio of {entry['ratio']:.2f}.")
        for key, entry in compared.items()
    ]
