"""The networks that the paper trains, and its eight tables with the figures that it reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

WINDOWS, FACTORS = (16, 32, 48), (2, 4, 8)
VARIANTS = [(cat, cbn, wide) for wide in (True, False) for cat, cbn in ((True, True), (True, False), (False, True))]
PAPER_BATCH = 16  # of the HiLo networks


@dataclass(frozen=True, eq=False)
class Trial:
    """A bundle's ``paper.json`` with some settings. Trials of one ``kind`` cost about the same for each step."""

    name: str
    kind: str
    bundle: str
    settings: Mapping[str, Any]

    @property
    def has_windows(self) -> bool:
        return "window" in self.settings


@dataclass(frozen=True)
class Cell:
    trial: Trial
    paper: float


@dataclass(frozen=True)
class Table:
    """Each row has its first columns as text, and then cells, which show the ``figure`` of a trial's record."""

    title: str
    figure: str
    header: tuple[str, ...]
    rows: list[tuple[tuple[str, ...], list[Cell]]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.rows for cell in cells]


def onet_trial(concatenate: bool, conditional: bool, wide: bool, pooled_labels: bool) -> Trial:
    kind = "onet_wide" if wide else "onet_shallow"
    name = kind + "_cat" * concatenate + "_cbn" * conditional + "_pooled" * pooled_labels
    settings = {"concatenate": concatenate, "conditional": conditional, "wide": wide, "pooled_labels": pooled_labels}
    return Trial(name, kind, "onet_segmentation", settings)


def hilo_trial(bundle: str, window: int, factor: int = 2, queue: str = "fifo") -> Trial:
    kind = f"{bundle}_w{window}"
    return Trial(f"{kind}_d{factor}_{queue}", kind, bundle, {"window": window, "factor": factor, "queue": queue})


def _variants(title: str, figure: str, paper: tuple[float, ...], *, pooled_labels: bool) -> Table:
    rows = [
        (tuple("yes" if on else "no" for on in variant), [Cell(onet_trial(*variant, pooled_labels), theirs)])
        for variant, theirs in zip(VARIANTS, paper, strict=True)
    ]
    return Table(title, figure, ("Cat", "CBN", "Wide", "Box IoU" if figure == "box_iou" else "IoU"), rows)


def _grid(title: str, bundle: str, paper: tuple[tuple[float, ...], ...]) -> Table:
    rows: list[tuple[tuple[str, ...], list[Cell]]] = [
        ((f"d = {d}",), [Cell(hilo_trial(bundle, w, d), theirs) for w, theirs in zip(WINDOWS, row, strict=True)])
        for d, row in zip(FACTORS, paper, strict=True)
    ]
    return Table(title, "iou", ("", *(f"w = {w}" for w in WINDOWS)), rows)


def queue_table(window: int) -> Table:
    paper = {"fifo": 0.6836, "hardness": 0.6615, "occurrence": 0.6838}
    rows: list[tuple[tuple[str, ...], list[Cell]]] = [
        ((queue,), [Cell(hilo_trial("hilo_cnn", window, queue=queue), theirs)]) for queue, theirs in paper.items()
    ]
    title = f"Training queues, for the CNN with d = 2 and w = {window}" + " (the paper has 32)" * (window != 32)
    return Table(title, "iou", ("Queue", "IoU"), rows)


TABLES = {
    1: _variants("O-Net variants", "iou", (0.1744, 0.1591, 0.1689, 0.1943, 0.1612, 0.1128), pooled_labels=False),
    2: _variants(
        "O-Net variants on max-pooled labels",
        "iou",
        (0.1843, 0.1968, 0.1554, 0.1836, 0.1805, 0.1643),
        pooled_labels=True,
    ),
    3: _variants(
        "Boxes from the networks of Table 1",
        "box_iou",
        (0.5093, 0.5056, 0.4162, 0.5314, 0.5039, 0.3833),
        pooled_labels=False,
    ),
    4: _variants(
        "Boxes from the networks of Table 2",
        "box_iou",
        (0.5191, 0.5640, 0.4522, 0.5118, 0.5269, 0.4710),
        pooled_labels=True,
    ),
    5: _grid(
        "HiLo with the CNN decoder: box-plus-50 IoU",
        "hilo_cnn",
        ((0.6216, 0.6836, 0.7059), (0.6168, 0.6700, 0.6970), (0.6488, 0.6640, 0.6233)),
    ),
    6: Table(
        f"Training memory of the CNN at batch {PAPER_BATCH}",
        "gigabytes",
        ("w", "GB"),
        [
            ((str(w),), [Cell(hilo_trial("hilo_cnn", w), theirs)])
            for w, theirs in zip(WINDOWS, (1.1, 4.5, 12.3), strict=True)
        ],
    ),
    7: _grid(
        "HiLo with the O-Net decoder: box-plus-50 IoU",
        "hilo_onet",
        ((0.4248, 0.5395, 0.5360), (0.4481, 0.5962, 0.4992), (0.3963, 0.4953, 0.4400)),
    ),
    8: queue_table(32),
}
