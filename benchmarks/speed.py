"""Time each feature through each interface, beside its peer, in one run.

python benchmarks/speed.py MODEL [SCAN...] [--only arrays fp32 kinds files outputs starts sizes jobs]

Without scans, eight full-size bags are simulated. Run it on an otherwise idle machine, with 10 GB of free disk.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import pydicom
import SimpleITK as sitk
import torch
from imagecodecs import jpeg_decode
from peers import Coarse, Sliding
from pydicom.encaps import generate_frames
from speed_jobs import time_jobs
from speed_scans import SEED, kinds, write_formats, write_ten_times
from timing import COMMAND, call, run_bundle, seconds

import baggage_seg
from baggage_seg.engines.demo import copy_shipped_model
from baggage_seg.io import read_volume
from baggage_seg.pipeline.batch import Batch, Outputs
from baggage_seg.pipeline.jobs import Job
from baggage_seg.simulate import FULL_SIZE, simulate_bag, write_bags

SECTIONS = ("arrays", "fp32", "kinds", "files", "outputs", "starts", "sizes", "jobs")
# A child's peak memory starts from its parent's, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


def read_and_write(scan: Path, mask: sitk.Image, out: Callable[[], Path], *, compress: bool) -> None:
    """The peer for files: SimpleITK, or for DICOS, which that refuses, pydicom with libjpeg."""
    if scan.suffix == ".dcs":
        file = pydicom.dcmread(scan)
        np.stack([jpeg_decode(data) for data in generate_frames(file.PixelData, number_of_frames=file.NumberOfFrames)])
    else:
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(scan) if scan.is_dir() else scan)
    sitk.WriteImage(mask, out(), compress)


class Benchmark:
    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given, self.scratch, self.shape = given, scratch, tuple(given.size[::-1])
        self.folder = copy_shipped_model(scratch / "demo") if given.model == "demo" else Path(given.model)
        self.model = baggage_seg.load(self.folder, device="cpu")
        self._outputs = 0

    def _scans(self) -> Iterator[np.ndarray]:
        yield from (read_volume(scan).array for scan in self.given.scans)
        for number in range(0 if self.given.scans else self.given.count):
            yield simulate_bag((SEED, 10 + number), shape=self.shape).image

    def _out(self) -> Path:
        self._outputs += 1
        return self.scratch / f"out{self._outputs}"

    @cached_property
    def _formats(self) -> dict[str, Path]:
        """Of the first few scans, the one that takes the median time."""
        scans = sorted(islice(self._scans(), self.given.count), key=lambda scan: self.model.segment(scan).seconds)
        return write_formats(scans[len(scans) // 2], self.scratch)

    def _against_peers(self, scans: Iterable[np.ndarray]) -> dict[str, Any]:
        # A peer's time does not depend on its weights, so those are random.
        methods = {"ours": self.model.segment, "sliding": Sliding().segment, "coarse": Coarse().segment}
        times: dict[str, list[float]] = {name: [] for name in methods}
        for scan in scans:
            for name, method in methods.items():
                if not times[name]:
                    method(scan)  # warms up
                times[name].append(seconds(partial(method, scan)))
        ours = median(times["ours"])
        ratios = {f"times_faster_than_{name}": round(median(times[name]) / ours, 1) for name in ("sliding", "coarse")}
        return {"scans": len(times["ours"]), "seconds": round(ours, 3), "slowest": max(times["ours"]), **ratios}

    def arrays(self) -> dict[str, Any]:
        """From array to mask, in Python."""
        return self._against_peers(self._scans())

    def fp32(self) -> dict[str, Any]:
        """The same as on a processor without bf16."""
        with patch("torch.cpu._is_avx512_bf16_supported", lambda: False):
            return self._against_peers(islice(self._scans(), self.given.count))

    def kinds(self) -> dict[str, Any]:
        crowd = 6 if self.shape == FULL_SIZE else 1
        return {name: self._against_peers([make()]) for name, make in kinds(self.shape, crowd).items()}

    def _segment(self, scans: Path, out: Path) -> list[Any]:
        return [*COMMAND, "segment", scans, "--model", self.folder, "--out", out, "--device", "cpu"]

    def files(self) -> dict[str, Any]:
        """From file to mask file. In a batch, a scan's time is that from the result before it to its own."""
        mask, figures = sitk.GetImageFromArray(self.model.segment(self._formats["raw"]).array), {}
        bundle = partial(run_bundle, self.folder)
        for name, scan in self._formats.items():
            (links := self._out()).mkdir()
            for number in range(9 if name == "raw" else 3):
                (links / f"{number}{scan.name}").symlink_to(scan)
            row = {"python": seconds(lambda scan=scan: Batch(self.model)(Job(scan, self._out(), "bag")), 3)}
            for door, run in (("command", lambda *paths: call(*self._segment(*paths))), ("bundle", bundle)):
                run(links, out := self._out())
                row[door] = round(float(np.median(np.diff(sorted(p.stat().st_mtime for p in out.glob("*.json"))))), 3)
            peer = partial(read_and_write, scan, mask, lambda: self._out().with_suffix(".mha"))
            row["peer"] = min(seconds(partial(peer, compress=compress), 3) for compress in (False, True))
            figures[name] = row | {"command_over_peer": round(row["command"] / row["peer"], 2)}
        return figures

    def outputs(self) -> dict[str, Any]:
        """What each further output adds to a scan."""

        def judged(**wanted: Any) -> tuple[float, int]:
            batch = Batch(self.model, Outputs(**wanted))
            taken = seconds(lambda: batch(Job(self._formats["raw"], self._out(), "bag")), 3)
            return taken, sum(path.stat().st_size for path in (self.scratch / f"out{self._outputs}").iterdir())

        plain = judged()
        more = {name: judged(**{name: "stl" if name == "mesh" else True}) for name in Outputs.model_fields}
        return {
            n: {"seconds": round(t - plain[0], 2), "megabytes": round((b - plain[1]) / 1e6, 1)}
            for n, (t, b) in more.items()
        }

    def starts(self) -> dict[str, Any]:
        """New processes, with the files in the system's cache."""
        scan = self._formats["raw"]
        return {
            "help": seconds(lambda: call(*COMMAND, "--help"), 5),
            "import_monai": seconds(lambda: call(sys.executable, "-c", "import monai"), 3),
            "one_segment": seconds(lambda: call(*self._segment(scan, self._out())), 3),
            "one_by_the_bundle": seconds(lambda: run_bundle(self.folder, scan, self._out()), 3),
        }

    def sizes(self) -> dict[str, Any]:
        """The command's peak memory, and the time from array to mask, for one scan and for ten in a row as one."""
        scan, figures = self._formats["raw"], dict[str, Any]()
        for name, path in (("one", scan), ("ten", write_ten_times(read_volume(scan).array, self.scratch / "ten.mha"))):
            peak = int(call(sys.executable, "-c", PEAK, *self._segment(path, self._out())))
            figures[name] = {
                "scan_gigabytes": round(path.stat().st_size / 1e9, 2),
                "peak_gigabytes": round(peak / 1e9, 2),
                "seconds": seconds(partial(self.model.segment, path), 3),
            }
        if self.given.scans:
            words = [*self._segment(self.given.scans[0], self._out()), *self.given.scans]
            figures["all_given_peak_gigabytes"] = round(int(call(sys.executable, "-c", PEAK, *words)) / 1e9, 2)
        return figures

    def jobs(self) -> dict[str, Any]:
        """Preparing, watching and evaluating four simulated bags, and classifying a hundred meshes."""
        write_bags(data := self._out(), count=4, seed=SEED, shape=self.shape)
        return time_jobs(data, self.folder, self._out())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a model's folder, or demo")
    parser.add_argument("scans", type=Path, nargs="*")
    parser.add_argument("--count", type=int, default=8, help="simulated bags; the most that fp32 and files take")
    parser.add_argument("--size", type=int, nargs=3, default=FULL_SIZE[::-1], metavar=("X", "Y", "Z"))
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(given, Path(scratch))
        print(json.dumps({"threads": torch.get_num_threads()}))
        for section in given.only:
            print(json.dumps({section: getattr(benchmark, section)()}), flush=True)


if __name__ == "__main__":
    main()
