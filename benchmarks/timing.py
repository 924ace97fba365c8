"""Time a function, the command or a bundle."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

COMMAND = [sys.executable, "-m", "baggage_seg"]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return round(median(times), 3)


def call(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def run_bundle(model: Path, data: Path, out: Path) -> None:
    options = ("--config_file", model / "configs/inference.json", "--dataset_dir", data, "--output_dir", out)
    call(sys.executable, "-m", "monai.bundle", "run", "inference", "--device", "cpu", *options)
