"""Write an evaluation's scores and pictures, replacing only what an earlier evaluation wrote."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from baggage_seg.errors import InputError
from baggage_seg.io import write_json
from baggage_seg.pipeline.scored_scan import ScoredScan
from baggage_seg.report.confusion import draw_confusion
from baggage_seg.report.detection import draw_detection
from baggage_seg.report.mistakes import draw_mistakes
from baggage_seg.report.pictures import save_figure

FORMAT = "baggage_seg evaluation 1"
SCORES, CURVE, WORST, CONFUSION = "scores.json", "detection.png", "worst", "confusion.png"
NAME_BYTES, TITLE_LETTERS = 200, 100


def write_evaluation(scores: dict[str, Any], scans: Mapping[str, ScoredScan], out: Path) -> None:
    worst = {f"{WORST}/{rank:02}_{_short(row['name'])}.png": row for rank, row in enumerate(scores["worst"], 1)}
    try:
        _make_room(out, [CURVE, *worst])
    except OSError as error:
        raise InputError(out, f"cannot be written ({error.strerror})", "Choose a writable folder") from error
    # The list comes first, so that the next run knows the pictures of one that was interrupted.
    write_json(scores | {"format": FORMAT, "pictures": [CURVE, *worst]}, out / SCORES)
    save_figure(draw_detection(scores), out / CURVE)
    for file, row in worst.items():
        title = f"{row['name'][-TITLE_LETTERS:]}\n{', '.join(row['why'])}"
        save_figure(_draw(scans[row["name"]], title), out / file)


def write_class_evaluation(scores: dict[str, Any], out: Path) -> None:
    if (out / CONFUSION).exists() and not (out / SCORES).exists():
        raise _not_ours(out / CONFUSION)
    write_scores(scores, out, known_by="confusion")
    save_figure(draw_confusion(scores), out / CONFUSION)


def write_scores(scores: dict[str, Any], out: Path, *, known_by: str) -> None:
    """Only scores with the key ``known_by`` are replaced: a model keeps its own under the same name."""
    if (out / SCORES).exists() and known_by not in _read(out / SCORES):
        raise _not_ours(out / SCORES)
    write_json(scores, out / SCORES)


def _not_ours(path: Path) -> InputError:
    return InputError(path, "exists and is no evaluation of ours", "Move it, or choose another output folder")


def _short(name: str) -> str:
    return name.encode(errors="ignore")[-NAME_BYTES:].decode(errors="ignore")


def _make_room(out: Path, pictures: list[str]) -> None:
    earlier = _earlier(out / SCORES)
    present = [out / CURVE, *(out / WORST).glob("*.png")]  # so that an edited list cannot point elsewhere
    ours = [path for path in present if path.relative_to(out).as_posix() in (earlier or [])]
    for path in (out / name for name in [*pictures, *([SCORES] if earlier is None else [])]):
        if path.exists() and path not in ours:
            raise _not_ours(path)
    for path in ours:
        path.unlink(missing_ok=True)


def _read(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except OSError, ValueError, TypeError:
        return {}


def _earlier(path: Path) -> list[str] | None:
    scores = _read(path)
    return scores["pictures"] if scores.get("format") == FORMAT and isinstance(scores.get("pictures"), list) else None


def _draw(scan: ScoredScan, title: str) -> Figure:
    mask, label, _, _ = scan.files.read()
    table = scan.rated.score.table
    return draw_mistakes(
        scan.image(mask.array.shape),
        mask.array,
        label,
        missed=table.labelled.boxes(table.counted() & ~table.detected()),
        false=table.predicted.boxes(table.false()),
        spacing=mask.grid.spacing,
        title=title,
    )
