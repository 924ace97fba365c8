"""A folder that keeps each finished part of a long job, so that a second run does only what is missing."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat

from baggage_seg.data.documents import Document
from baggage_seg.engines import train
from baggage_seg.errors import InputError
from baggage_seg.io import write_json
from baggage_seg.io.atomic import write_text
from baggage_seg.pipeline.model_folder import SCORES_FILE

logger = logging.getLogger(__name__)
SETTINGS_FILE, TABLES_FILE = "settings.json", "tables.md"


class Budget(Document):
    """``minutes`` are for each network; None stands for the paper's epochs. ``data`` is a digest of the dataset."""

    format_version: Literal[1] = 1
    minutes: PositiveFloat | None
    device: str
    data: str | None = None

    def claim(self, folder: Path) -> None:
        """Make sure that the folder is new, or was begun with these settings. ``data`` counts once it is known."""
        if (folder / SETTINGS_FILE).is_file():
            earlier = self.read(folder / SETTINGS_FILE)
            if other := [f"{k} {v}" for k, v in earlier if k != "data" and v != getattr(self, k)]:
                raise InputError(folder, f"was begun with {', '.join(other)}", "Give those, or choose a new folder")
            if earlier.data:
                if self.data not in (None, earlier.data):
                    raise InputError(folder, "was begun with other data", "Give that dataset, or choose a new folder")
                return
        elif folder.is_file() or any(folder.glob("*")):
            raise InputError(folder, "holds something other than experiments", "Choose a new folder")
        self.write(folder / SETTINGS_FILE)


def read_record(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError as error:
        raise InputError(path, "is damaged", "Delete it and run again") from error


def once(path: Path, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if (record := read_record(path)) is None:
        write_json(record := make(), path)
    return record


def trained(data: Path, folder: Path, **settings: Any) -> dict[str, Any]:
    """The scores of the model in ``folder``, which is trained unless that ran to its end before."""
    if not (folder / SCORES_FILE).is_file():
        logger.info("Training %s", folder.name)
        settings.setdefault("init_from", "none")  # the papers train from scratch
        train(data, folder, overwrite=True, **settings)
    return read_record(folder / SCORES_FILE) or {}


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(line)} |" for line in (header, ("---",) * len(header), *rows)]


def write_tables(page: str, folder: Path) -> None:
    write_text(page, folder / TABLES_FILE)
