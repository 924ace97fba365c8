"""A folder with one model for each fold of a cross-validation. It stands for their ensemble."""

import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal

from pydantic import Field

from baggage_seg.data.documents import Document
from baggage_seg.errors import InputError
from baggage_seg.pipeline.model_folder import FOLDS_FILE, SCORES_FILE, is_model

MOST_FOLDS = 100


class Spread(Document):
    mean: float
    deviation: float
    each: list[float]


class Folds(Document):
    """Written when the last fold is finished. ``validation`` has each figure that all folds have."""

    format_version: Literal[1] = 1
    count: int = Field(ge=2, le=MOST_FOLDS)
    validation: dict[str, Spread]

    @classmethod
    def of(cls, folder: Path, count: int) -> Folds:
        each = [json.loads((fold_folder(folder, n) / SCORES_FILE).read_bytes())["validation"] for n in range(count)]
        columns = {name: [scores.get(name) for scores in each] for name in each[0] if name != "smoothed"}
        return cls(
            count=count,
            validation={
                name: Spread(mean=round(fmean(values), 4), deviation=round(stdev(values), 4), each=values)
                for name, values in columns.items()
                if all(isinstance(value, float) for value in values)
            },
        )


def fold_folder(folder: Path, number: int) -> Path:
    return folder / f"fold_{number}"


def with_folds(names: Iterable[str | PathLike[str]]) -> list[str | PathLike[str]]:
    """The models that the names stand for."""
    models: list[str | PathLike[str]] = []
    for name in names:
        if is_model(folder := Path(name)) or not any(folder.glob("fold_[0-9]*")):
            models.append(name)
        elif (folder / FOLDS_FILE).is_file():
            models += [fold_folder(folder, number) for number in range(Folds.read(folder / FOLDS_FILE).count)]
        else:
            raise InputError(folder, "has folds that are not trained yet", "Run train again, or name single folds")
    return models
