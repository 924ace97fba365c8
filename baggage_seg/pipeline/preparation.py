"""``prepare`` with a contact sheet, on which a label that misses its object shows at a glance."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import image as pictures

from baggage_seg import ranks
from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.data.store import Store
from baggage_seg.io import Volume, atomic_path
from baggage_seg.report.contact_sheet import PER_SHEET, draw_contact_sheet, thumbnail
from baggage_seg.report.pictures import save_figure

THUMBNAIL_FILE = "thumbnail.png"


def _keep_thumbnail(folder: Path, scan: Volume, label: np.ndarray) -> None:
    with atomic_path(folder / THUMBNAIL_FILE) as temporary:
        pictures.imsave(temporary, thumbnail(scan.array, label, spacing=scan.grid.spacing))


def prepare_with_sheets(source: Path, out: Path, options: Preparation) -> Store:
    store = prepare(source, out, replace(options, on_checked=_keep_thumbnail))
    cases = [(f"{case.name} ({split})", case) for split in store.index.splits for case in store.cases(split)]
    ranks.each(Path.unlink, ranks.once(lambda: list(out.glob("contact_sheet_*.png"))))

    def draw(first: int) -> None:
        shown = [
            (caption, pictures.imread(case.folder / THUMBNAIL_FILE))
            for caption, case in cases[first : first + PER_SHEET]
        ]
        sheet = draw_contact_sheet(
            [(caption, (rgba[..., :3] * 255).round().astype(np.uint8)) for caption, rgba in shown]
        )
        save_figure(sheet, out / f"contact_sheet_{first // PER_SHEET + 1:02d}.png")

    ranks.each(draw, range(0, len(cases), PER_SHEET))
    return store
