"""How soon training starts on a large dataset, and how much memory it takes.

python benchmarks/scale.py WORK [--cases 3000] [--full 20]

The first dataset has a few full-size bags and many small cut-outs of them. The second is as large with every case
full-size: its cases are links to those few.
"""

import argparse
import json
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from baggage_seg.data.prepare import prepare
from baggage_seg.data.store import INDEX_FILE, Store, is_store
from baggage_seg.io import Grid, Volume, write_volume
from baggage_seg.simulate import FULL_SIZE, simulate_bag

SEED, SMALL, LINKED_VALIDATION = 9002, 64, 8


def write_cases(raw: Path, cases: int, full: int, shape: tuple[int, ...]) -> Path:
    rng = np.random.default_rng(SEED)
    for number in range(full):
        bag = simulate_bag((SEED, number), weapons=1, shape=shape)
        centres = [[(side.start + side.stop) // 2 for side in item.box] for item in bag.contents]
        for piece, centre in zip(range(cases // full), cycle(centres)):
            corner = np.clip(centre - rng.integers(16, 48, 3), 0, np.subtract(shape, SMALL))
            box = tuple(slice(first, first + SMALL) for first in corner) if piece else ...
            for folder, array in (("images", bag.image[box]), ("labels", bag.label[box])):
                path = raw / folder / f"bag{number}_{piece}.mha"
                write_volume(Volume(array, Grid(array.shape[::-1])), path, compress=folder == "labels")
    return raw


def link_cases(store: Store, folder: Path) -> Path:
    whole, names = [name for name in store.index.shapes if name.endswith("_0")], list(store.index.shapes)
    (folder / "cases").mkdir(parents=True)
    for name, source in zip(names, cycle(whole)):
        (folder / "cases" / name).symlink_to((store.folder / "cases" / source).absolute())
    splits = {"validation": names[:LINKED_VALIDATION], "train": names[LINKED_VALIDATION:], "test": []}
    shapes = dict.fromkeys(names, store.index.shapes[whole[0]])
    store.plan.write(folder / "plan.json")
    store.index.model_copy(update={"splits": splits, "shapes": shapes}).write(folder / INDEX_FILE)
    return folder


def measure(data: Path, out: Path, steps: int) -> dict[str, float]:
    options = ["--out", out, "--overwrite", "--steps", str(steps), "--set", f"val_interval={steps // 2}"]
    began, first_step, peak = time.time(), None, 0
    process = psutil.Popen([sys.executable, "-m", "baggage_seg", "train", data, *options])
    while process.poll() is None:
        if first_step is None and any(log.stat().st_mtime > began for log in out.glob("logs/*")):
            first_step = time.time() - began
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, "train")
    return {"seconds_to_the_end_of_step_1": round(first_step or 0, 1), "peak_gigabytes": round(peak / 1e9, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="keeps the datasets; they take 14 GB")
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--full", type=int, default=20)
    parser.add_argument("--steps", type=int, default=160)
    parser.add_argument("--size", type=int, nargs=3, default=FULL_SIZE[::-1], metavar=("X", "Y", "Z"))
    given = parser.parse_args()
    mixed, linked = given.work / "mixed", given.work / "linked"
    if not is_store(linked):
        raw = write_cases(given.work / "raw", given.cases, given.full, tuple(given.size[::-1]))
        link_cases(prepare(raw, mixed), linked)
    print(json.dumps({data.name: measure(data, given.work / "model", given.steps) for data in (mixed, linked)}))


if __name__ == "__main__":
    main()
