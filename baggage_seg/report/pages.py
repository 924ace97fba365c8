"""HTML pages that need nothing but themselves: one for a scan, and an index for a batch."""

from collections.abc import Iterable
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader

from baggage_seg.io.atomic import write_text
from baggage_seg.report.figures import MOST_MARKED, Figures
from baggage_seg.report.header_fields import select_technical_fields
from baggage_seg.report.judged import Judged

SIGNATURE = '<meta name="generator" content="baggage_seg">'
RISKS = {"alarm": 0, "error": 1, "clear": 2}


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    templates.globals["signature"] = SIGNATURE
    templates.filters["link"] = lambda name: quote(name, safe="", errors="surrogateescape")
    return templates


def write_report(path: Path, name: str, result: dict[str, Any], judged: Judged | None) -> None:
    """``result`` is the scan's record. Without ``judged``, as for an unreadable file, the page has no pictures."""
    drawn: dict[str, Any] = {}
    if judged:
        figures = Figures(judged)
        if result["verdict"] == "error":
            details: dict[str, Any] = {"slices": [figures.draw_scan_slices()]}
        else:
            details = {"slices": figures.slices(), "solid": figures.solid()}
        drawn = {
            "figures": {"projections": figures.projections(), **details},
            "header": select_technical_fields(judged.scan.header),
            "plotly": (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
            "judged": judged,
        }
    write_text(_templates().get_template("scan.html").render(name=name, result=result, most=MOST_MARKED, **drawn), path)


def write_index(path: Path, results: Iterable[tuple[str, dict[str, Any]]]) -> None:
    """Of named results: alarms, surest first, then the scans that could not be judged, then the clear ones."""
    rows: list[dict[str, Any]] = [
        result | {"name": name, "surest": max((entry["confidence"] for entry in result.get("objects", ())), default=0)}
        for name, result in results
    ]
    rows.sort(key=lambda row: (RISKS[row["verdict"]], -row["surest"], row["name"]))
    write_text(_templates().get_template("index.html").render(name="Scans by risk", rows=rows), path)
