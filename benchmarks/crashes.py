"""Kill a training run again and again, and compare its end with an unbroken run's.

python benchmarks/crashes.py DATA [--kills 20] [--steps 200] [any other option of train]

Every second kill waits for a file that is being written. The others come at random moments.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch

from baggage_seg.engines.checkpoint_file import CHECKPOINT_FILE, read_checkpoint
from baggage_seg.io.atomic import TEMPORARY
from baggage_seg.pipeline.model_folder import read_weights


def saved_at(folder: Path) -> int:
    return path.stat().st_mtime_ns if (path := folder / CHECKPOINT_FILE).exists() else 0


def being_written(folder: Path) -> set[Path]:
    return {*folder.glob(TEMPORARY), *folder.glob(f"models/{TEMPORARY}")}


def kill(process: subprocess.Popen, folder: Path, saves: int, delay: float, *, during_a_save: bool) -> bool:
    """``delay`` counts from the last of ``saves`` new checkpoints. Returns whether the process was still running."""
    for _ in range(saves):
        before = saved_at(folder)
        while saved_at(folder) == before and process.poll() is None:
            time.sleep(0.01)
    time.sleep(delay)
    while during_a_save and not being_written(folder) and process.poll() is None:
        time.sleep(0.0005)
    process.kill()
    return process.wait() != 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--steps", default="200")
    given, options = parser.parse_known_args()
    command = [sys.executable, "-m", "baggage_seg", "train", given.data, "--steps", given.steps, *options]
    rng, steps, during = random.Random(0), [0], 0
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        subprocess.run([*command, "--out", whole], check=True)
        again = [*command, "--out", broken, "--set", "checkpoint_seconds=0.2"]
        for turn in range(given.kills):
            saves = 1 if turn else 2  # a new run's first checkpoint holds no step
            if not kill(subprocess.Popen(again), broken, saves, rng.uniform(0, 0.6), during_a_save=turn % 2 == 1):
                raise SystemExit(f"The run ended after {turn} kills. Give more --steps.")
            during += bool(being_written(broken))
            steps.append((read_checkpoint(broken) or {"step": -1})["step"])
        subprocess.run(again, check=True)
        ours, theirs = read_weights(broken), read_weights(whole)
    figures = {
        "kills": given.kills,
        "kills_during_a_save": during,
        "saved_steps": steps[1:],
        "checkpoints_lost": sum(later <= earlier for earlier, later in pairwise(steps)),
        "same_weights": all(torch.equal(ours[name], theirs[name]) for name in theirs),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
