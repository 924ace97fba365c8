"""A benchmark's folder, which keeps each finished stage so that a run can be taken up again.

settings.json   what all of it was made with
data/           the training bags
NAME/           a method: its weights, training.json (written last) and scores/
"""

import argparse
import logging
import shutil
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from baggage_seg.data.store import INDEX_FILE, Index, Store, is_store
from baggage_seg.engines import train
from baggage_seg.errors import InputError, run_program
from baggage_seg.experiments.records import read_record
from baggage_seg.io import write_json
from baggage_seg.networks import checked_device
from baggage_seg.pipeline.simulation import simulate_store
from baggage_seg.simulate import FULL_SIZE

logger = logging.getLogger("benchmark")
TRAINING_SEED = 4001
SETTINGS_FILE, TRAINING_FILE = "settings.json", "training.json"


def at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return kind(text)

    return number


def common_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="keeps the finished stages")
    parser.add_argument("--bags", type=at_least(1), default=60, help="test bags")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--size", type=int, nargs=3, default=FULL_SIZE[::-1], metavar=("X", "Y", "Z"))
    parser.add_argument("--workers", type=at_least(0), default=0, help="processes that make test bags ahead")
    return parser


def run_command(main: Callable[[], None]) -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    run_program(main)


class WorkFolder:
    """``scans`` counts the training and validation bags together. ``budget`` is the minutes or steps of a method."""

    def __init__(self, given: argparse.Namespace, *, scans: int, validation: float, **budget: float) -> None:
        self.folder, self.device, self.shape = given.work, given.device, tuple(given.size[::-1])
        self.scans, self.validation, self.budget = scans, validation, budget
        self.settings = budget | {
            "labelled_scans": scans,
            "size": list(given.size),
            "device": checked_device(given.device).type,
            "threads": torch.get_num_threads(),
        }
        earlier = read_record(self.folder / SETTINGS_FILE)
        if earlier is None:
            if self.folder.is_file() or any(self.folder.glob("*")):
                raise InputError(self.folder, "holds something other than a benchmark", "Choose a new folder")
            write_json(self.settings, self.folder / SETTINGS_FILE)
        elif earlier != self.settings:
            other = ", ".join(f"{key} {value}" for key, value in earlier.items() if self.settings.get(key) != value)
            raise InputError(self.folder, f"was begun with {other}", "Give those settings, or choose a new folder")

    @cached_property
    def store(self) -> Store:
        data = self.folder / "data"
        if is_store(data) and Index.read(data / INDEX_FILE).layout:
            return Store(data)
        logger.info("Simulating %d training bags", self.scans)
        return simulate_store(data, count=self.scans, seed=TRAINING_SEED, shape=self.shape, validation=self.validation)

    def training(self, name: str) -> dict[str, Any] | None:
        """What a method's training recorded, if it ran to its end."""
        return read_record(self.folder / name / TRAINING_FILE)

    def train_once(self, name: str, fit: Callable[[Store, Path], dict[str, Any]]) -> None:
        """``fit`` writes its weights into the folder that it is given, and returns what is to be recorded."""
        if self.training(name) is None:
            store, folder = self.store, self.folder / name
            shutil.rmtree(folder, ignore_errors=True)  # scores of older weights must not outlive them
            logger.info("Training %s", name)
            began = time.perf_counter()
            record = fit(store, folder)
            write_json(record | {"seconds": round(time.perf_counter() - began, 1)}, folder / TRAINING_FILE)

    def train_bundle(self, name: str, **settings: Any) -> None:
        def fit(store: Store, folder: Path) -> dict[str, Any]:
            options: dict[str, Any] = self.budget | {"init_from": "none"} | settings  # the peers start from scratch too
            scores = read_record(train(store.folder, self.model(name), device=self.device, **options) / "scores.json")
            return {key: scores[key] for key in ("steps", "share_waiting_for_data")}

        self.train_once(name, fit)

    def model(self, name: str) -> Path:
        return self.folder / name / "model"
