"""Time and size of ``prepare`` beside SimpleITK's compressed copy, and how long training waits for its queue.

python benchmarks/data_path.py [RAW]

Without a dataset, twelve full-size bags are simulated. The queue is bound to a fifth of the training scans.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import SimpleITK as sitk

from baggage_seg.data.layouts import find_cases
from baggage_seg.data.prepare import Preparation
from baggage_seg.engines import train
from baggage_seg.pipeline.preparation import prepare_with_sheets
from baggage_seg.simulate import write_bags


def measure(raw: Path, scratch: Path, steps: int) -> dict[str, float]:
    cases = find_cases(raw).cases
    began = time.perf_counter()
    store = prepare_with_sheets(raw, scratch / "store", Preparation())
    ours, began = (time.perf_counter() - began) / len(cases), time.perf_counter()
    sitk.WriteImage(sitk.ReadImage(cases[0].image), scratch / "copy.mha", useCompression=True)
    peer = time.perf_counter() - began
    sizes = [case.loaded_bytes for case in store.cases("train")]
    bound = max(sum(sizes) // 5, 2 * max(sizes))
    model = train(
        store.folder,
        scratch / "model",
        init_from="none",
        steps=steps,
        queue_bytes=bound,
        val_interval=steps,
        final_test=False,
    )
    stored = sum(file.stat().st_size for file in store.folder.rglob("*.*"))
    return {
        "prepare_seconds_a_scan": ours,
        "times_faster_than_a_compressed_copy": peer / ours,
        "stored_share_of_raw_bytes": stored / sum(case.image.stat().st_size for case in cases),
        "dataset_over_queue_bound": sum(sizes) / bound,
        "share_waiting_for_data": json.loads((model / "scores.json").read_text())["share_waiting_for_data"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("raw", type=Path, nargs="?")
    parser.add_argument("--steps", type=int, default=300)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        raw = given.raw or Path(scratch, "raw")
        if not given.raw:
            write_bags(raw, count=12, seed=3)
        print(json.dumps({k: round(v, 3) for k, v in measure(raw, Path(scratch), given.steps).items()}, indent=2))


if __name__ == "__main__":
    main()
