"""Run ``watch`` over many scans, with slow copies, damaged files and kills among them.

python benchmarks/belt.py MODEL SCAN... [--count 300] [--kills 3]

The scans are linked to in turn, and each link is computed. Run it on an otherwise idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from statistics import median

import psutil

ODD, PIECES = 3, 8  # slow copies, and as many damaged files; the pieces of a copy


def copy_slowly(source: Path, target: Path, pause: float, pieces: int) -> None:
    with source.open("rb") as whole:
        for _ in range(pieces):
            with target.open("ab") as file:
                file.write(whole.read(source.stat().st_size // PIECES + 1))
            time.sleep(pause)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--patience", type=float, default=15)
    given = parser.parse_args()
    first, total = given.scans[0], given.count + 2 * ODD
    with tempfile.TemporaryDirectory() as scratch:
        (scans := Path(scratch, "scans")).mkdir()
        for number in range(given.count):
            source = given.scans[number % len(given.scans)]
            (scans / f"{number}_{source.name}").symlink_to(source.absolute())
        for number in range(ODD):
            for kind, pieces in (("slow", PIECES), ("damaged", PIECES // 2)):
                copy = (first, scans / f"{kind}{number}_{first.name}", given.patience / 10, pieces)
                threading.Timer(given.patience * number / ODD, copy_slowly, copy).start()
        command = [sys.executable, "-m", "baggage_seg", "watch", scans, "--model", given.model]
        command += ["--out", Path(scratch, "results"), "--patience", str(given.patience)]
        began, printed, memory = time.perf_counter(), [], []
        # The kills come early, so that the last process lives long enough to show its memory.
        for until in [*(total * n // (4 * given.kills) for n in range(1, given.kills + 1)), total]:
            process, memory = subprocess.Popen(command, stdout=subprocess.PIPE), []
            assert process.stdout
            while len(printed) < until:
                printed.append(json.loads(process.stdout.readline()))
                memory.append(psutil.Process(process.pid).memory_info().rss / 1e9)
            seconds = time.perf_counter() - began
            time.sleep(0.1 * (1 + len(printed) % 3))
            process.kill()
            printed += map(json.loads, process.communicate()[0].splitlines())
        lines = list(map(json.loads, Path(scratch, "results", "results.jsonl").read_text().splitlines()))
    reports = Counter(line["scan"] for line in lines)
    verdicts = {line["name"].partition("_")[2]: line["verdict"] for line in lines if line["name"][0].isdigit()}
    wanted = [
        "error" if line["name"].startswith("damaged") else verdicts[line["name"].partition("_")[2]] for line in lines
    ]
    quarter = max(len(memory) // 4, 1)
    figures = {
        "scans": total,
        "kills": given.kills,
        "lost": total - len(reports),
        "reported_twice": sum(count > 1 for count in reports.values()),
        "printed": len(printed),
        "wrong_verdicts": sum(line["verdict"] != verdict for line, verdict in zip(lines, wanted, strict=True)),
        "verdicts": Counter(line["verdict"] for line in lines),
        "scans_an_hour_restarts_included": round(3600 * total / seconds),
        "median_gigabytes_by_quarter": [round(median(memory[n * quarter :][:quarter] or [0]), 2) for n in range(4)],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
