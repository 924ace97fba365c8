"""Simulated bags as a dataset on disk."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from baggage_seg.errors import InputError
from baggage_seg.io import Volume, write_volume
from baggage_seg.io.simulation_mark import SIMULATION_MARK
from baggage_seg.simulate.bag import FULL_SIZE, simulate_bag
from baggage_seg.simulate.scanner_model import ScannerLimits, apply_scanner, draw_scanner
from baggage_seg.simulate.user_meshes import Meshes, load_meshes
from baggage_seg.transforms.resampling import resample_labels

MOST_THREADS = 4  # each holds a whole bag in memory


def write_bags(
    out: Path,
    *,
    count: int,
    seed: int = 0,
    shape: Sequence[int] = FULL_SIZE,
    meshes: str | Path | Meshes | None = None,
    scanners: ScannerLimits | None = None,
    progress: bool = True,
) -> list[Path]:
    """Write ``images/bag_NNN.mha`` and ``labels/bag_NNN.mha`` under ``out``, and return the images' paths.

    Every fourth bag is clean and the others hold one or two threats. A bag depends on ``seed`` and its
    number, not on ``count``. ``meshes`` is as for `simulate_bag`. Each image's header marks it as simulated.
    With ``scanners``, each bag and its label are stored as a random scanner in that range would store them.
    """
    if count < 1:
        raise InputError("count", f"{count} bags cannot be written", "Give 1 or more")
    if seed < 0:
        raise InputError("seed", f"{seed} is negative", "Give 0 or more")
    images = [Path(out, "images", f"bag_{index:03d}.mha") for index in range(count)]
    labels = [Path(out, "labels", image.name) for image in images]
    for path in images + labels:
        if os.path.lexists(path):
            raise InputError(path, "exists already", "Choose an empty folder, or remove the old bags")
    loaded = load_meshes(meshes)

    def write(index: int) -> None:
        weapons = 0 if index % 4 == 3 else int(np.random.default_rng((seed, index, 1)).choice((1, 1, 2)))
        bag = simulate_bag((seed, index), weapons=weapons, shape=shape, meshes=loaded)
        scan, label = bag.volume, bag.label_volume
        if scanners:
            rng = np.random.default_rng((seed, index, 2))
            scan = apply_scanner(rng, bag.image, draw_scanner(rng, scanners))
            label = Volume(resample_labels(bag.label, scan.array.shape), scan.grid)
        # The label goes first, so that an interrupted run leaves no scan without one.
        write_volume(label, labels[index])
        write_volume(replace(scan, header=SIMULATION_MARK), images[index], compress=False)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        written = pool.map(write, range(count))
        try:
            list(tqdm(written, desc="Simulating", total=count, unit="bag", disable=None if progress else True))
        finally:
            pool.shutdown(cancel_futures=True)
    return images
