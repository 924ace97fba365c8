"""What validation adds to a scan's time.

python benchmarks/validation_time.py SCAN... [--model MODEL]
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median

import baggage_seg
from baggage_seg.io import read_volume


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--model", default="demo")
    arguments = parser.parse_args()
    model = baggage_seg.load(arguments.model, device="cpu")
    model.segment(arguments.scans[0])  # the first call initialises the convolutions
    validation_times, total_times = [], []
    for path in arguments.scans:
        volume = read_volume(path)
        start = time.process_time()  # CPU time, which other processes do not inflate
        model.validate(volume, path)
        middle = time.process_time()
        model.segment_volume(volume, path)
        validation_times.append(middle - start)
        total_times.append(time.process_time() - middle)
    validation, total = median(validation_times), median(total_times)
    figures = {"validation_cpu_seconds": validation, "total_cpu_seconds": total, "fraction": validation / total}
    print(json.dumps({name: round(value, 4) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
