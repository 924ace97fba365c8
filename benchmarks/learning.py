"""Ours after a few minutes of training, beside the coarse peer after many, on any bags.

python benchmarks/learning.py WORK TRAINING_DATA TEST_DATA [--minutes 3] [--peer-minutes 30]

Both datasets are raw. Our minutes cover the whole command, and the peer's only its training. A second run does only
what is missing in WORK. Run it on an otherwise idle machine.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peer_training import best_post_processing, train_peer
from peers import Coarse
from timing import COMMAND
from work_folder import run_command

import baggage_seg
from baggage_seg.data.cases import read_case
from baggage_seg.data.layouts import find_cases
from baggage_seg.data.prepare import prepare
from baggage_seg.experiments.records import once, read_record
from baggage_seg.metrics import score_scan, summarise
from baggage_seg.pipeline.model_folder import SCORES_FILE

FIGURES = ("scans", "iou", "detected", "false_objects", "clean_alarmed")


def scored(segment: Callable[[np.ndarray], np.ndarray], data: Path) -> dict[str, Any]:
    cases = map(read_case, find_cases(data).cases)
    summary = summarise([score_scan(segment(scan.array), label) for scan, label, _ in cases])
    return {name: summary[name] for name in FIGURES}


def ours(given: argparse.Namespace) -> dict[str, Any]:
    folder, began = given.work / f"model_{given.minutes:g}", time.perf_counter()
    options = ["--out", folder, "--overwrite", "--from", "none", "--minutes", str(given.minutes), "--device", "cpu"]
    subprocess.run([*COMMAND, "train", given.training, *options], check=True)
    training = {"seconds": round(time.perf_counter() - began), "steps": read_record(folder / SCORES_FILE)["steps"]}
    model = baggage_seg.load(folder, device="cpu")
    return training | scored(lambda scan: model.segment(scan).array, given.test)


def coarse(given: argparse.Namespace) -> dict[str, Any]:
    torch.manual_seed(0)
    store, peer = prepare(given.training, given.work / "prepared"), Coarse()
    training = train_peer(peer, store.cases("train"), given.peer_minutes)
    peer.post, _ = best_post_processing(peer, store.cases("validation"))
    return training | asdict(peer.post) | scored(peer.segment, given.test)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("work", "training", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--peer-minutes", type=float, default=30)
    given = parser.parse_args(words)
    for method, minutes in ((ours, given.minutes), (coarse, given.peer_minutes)):
        name = f"{method.__name__}_{minutes:g}"
        print(json.dumps({name: once(given.work / f"{name}.json", lambda method=method: method(given))}), flush=True)


if __name__ == "__main__":
    run_command(main)
