"""MISE beside a dense query: on analytic shapes at full size, and on a trained occupancy network.

python benchmarks/occupancy.py [MODEL [SCAN...]]

Without scans, the model gets a simulated full-size bag. Run it on an otherwise idle machine.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

import baggage_seg
from baggage_seg.inferers import OccupancyInferer, mise
from baggage_seg.io import read_volume
from baggage_seg.simulate import FULL_SIZE, simulate_bag

Shape = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def ball(z: torch.Tensor, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return 60.5**2 - ((z - 300) ** 2 + (y - 200) ** 2 + (x - 310) ** 2)


def torus(z: torch.Tensor, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return 15.2 - torch.hypot(torch.hypot(z - 300, x - 310) - 150, y - 200)


def ball_with_wire(z: torch.Tensor, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The wire is one voxel thick, and meets no point of the coarser lattices."""
    return torch.maximum(ball(z, y, x), 0.5 - (y - 201).abs() - (x - 311).abs())


def by_planes(shape: Shape) -> tuple[np.ndarray, int]:
    z, y, x = (torch.arange(side).float() for side in FULL_SIZE)
    return torch.stack([shape(plane, y[:, None], x) > 0 for plane in z]).numpy(), math.prod(FULL_SIZE)


def by_mise(shape: Shape) -> tuple[np.ndarray, int]:
    found = mise(lambda points: shape(*points.T.float()), FULL_SIZE)
    return found.mask.numpy(), found.queries


def compare(
    ours: Callable[[], tuple[np.ndarray, int]], dense: Callable[[], tuple[np.ndarray, int]]
) -> dict[str, float]:
    began, (mask, queries), between, (truth, voxels) = time.perf_counter(), ours(), time.perf_counter(), dense()
    ended, either = time.perf_counter(), np.count_nonzero((mask > 0) | (truth > 0))
    return {
        "iou": round(np.count_nonzero((mask > 0) & (mask == truth)) / either, 5) if either else 1.0,
        "voxels": int(np.count_nonzero(truth)),
        "times_fewer_queries": round(voxels / queries),
        "seconds": round(between - began, 2),
        "dense_seconds": round(ended - between, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", help="a folder that train --bundle onet_segmentation wrote")
    parser.add_argument("scans", type=Path, nargs="*", help="at the model's spacing")
    given = parser.parse_args()
    for shape in (ball, torus, ball_with_wire):
        print(shape.__name__, json.dumps(compare(partial(by_mise, shape), partial(by_planes, shape))), flush=True)
    if not given.model:
        return
    model = baggage_seg.load(given.model, device="cpu")
    if not isinstance(model.inferer, OccupancyInferer):
        parser.error(f"{given.model} works by windows, not by MISE")

    def labels(inferer: OccupancyInferer, scan: np.ndarray) -> tuple[np.ndarray, int]:
        """Before any object is erased."""
        found = inferer.labels(scan, model.network, scaling=model.plan.intensity.scaling_of(scan, "the scan"))
        return found.mask, found.queries

    for path in given.scans or [None]:
        scan = read_volume(path).array if path else simulate_bag((2, 0), weapons=1).image
        both = (partial(labels, inferer, scan) for inferer in (model.inferer, replace(model.inferer, step=1)))
        print(path.name if path else "a simulated bag", json.dumps(compare(*both)), flush=True)


if __name__ == "__main__":
    main()
