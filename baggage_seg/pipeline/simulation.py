"""Simulated bags as a prepared dataset or as training scans, without raw files in between."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from baggage_seg import ranks
from baggage_seg.data.intensity import Intensity
from baggage_seg.data.plan import PLAN_FILE, Plan
from baggage_seg.data.scanner_range import ScannerRange
from baggage_seg.data.store import INDEX_FILE, Index, Layout, Store, write_case
from baggage_seg.data.training_scans import UNKNOWN_TYPE, TrainingScan
from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume
from baggage_seg.simulate import FULL_SIZE, simulate_bag
from baggage_seg.simulate.scanner_model import apply_scanner, draw_scanner
from baggage_seg.threads import in_processes
from baggage_seg.transforms.levels import measure_levels
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.regions import Box, bounding_box, enlarged
from baggage_seg.transforms.resampling import resample

WEAPONS = (1, 2, 1, 0)  # in turn
TRAINING_CONTENTS = ((1.5, 6.5), (5, 11), (1, 4), (2, 6))  # ranges of threats, tools, household objects, belongings
MARGIN_CELLS = 6
SOURCES = "simulated"


def _find_contents(image: np.ndarray) -> Box:
    """The box around the dense material of a simulated bag, with a margin."""
    plan = Plan()
    intensity = plan.intensity
    dense = average_pool(image, plan.cell, 0) > intensity.air + (intensity.floor or 0) * intensity.scale
    cells = bounding_box(dense, margin=MARGIN_CELLS) or tuple(slice(0, side) for side in dense.shape)
    return enlarged(cells, plan.cell)


def simulate_random_scanner(rng: np.random.Generator, image: np.ndarray, scanners: ScannerRange) -> np.ndarray:
    """A 1 mm image as a random scanner stores it, resampled to 1 mm again as ``segment`` would."""
    stored = apply_scanner(rng, image, draw_scanner(rng, scanners)).array
    return stored if stored.shape == image.shape else resample(stored, image.shape)


def simulate_training_scan(rng: np.random.Generator, plan: Plan, shape: Sequence[int]) -> TrainingScan:
    """A bag of at most ``shape`` from a random scanner, with more threats and tools than usual: they teach the most."""
    fullness = min(math.prod(shape) / 40e6, 1)
    weapons, *clutter = (max(round(fullness * rng.uniform(*span)), 1) for span in TRAINING_CONTENTS)
    bag = simulate_bag(rng.integers(2**32, size=4).tolist(), weapons=weapons, shape=shape, clutter_counts=clutter)
    box, intensity = _find_contents(bag.image), Intensity()
    image = simulate_random_scanner(rng, bag.image[box], plan.intensity.scanners or ScannerRange())
    classes, types = np.zeros(256, np.uint8), np.full(256, UNKNOWN_TYPE)
    for instance_id, item in enumerate(bag.contents, start=1):
        classes[instance_id], types[instance_id] = item.is_threat, plan.object_types.index(str(item.object_type))
    scaling = intensity.scaling(measure_levels(image))
    scan = TrainingScan.from_arrays(
        image, bag.instances[box], classes=classes, types=types, scaling=scaling, plan=plan, rng=rng
    )
    return replace(scan, has_classes=len(plan.classes) == 1)


def _write_bag(
    seed: int, shape: Sequence[int], scanners: ScannerRange | None, bag: tuple[int, int, Path]
) -> list[int] | InputError:
    """``bag`` is its number, weapons and folder. Returns the case's shape."""
    number, weapons, folder = bag
    try:
        made = simulate_bag((seed, number), weapons=weapons, shape=shape)
        box = _find_contents(made.image)
        image = made.image[box]
        if scanners:
            image = simulate_random_scanner(np.random.default_rng((seed, number, 2)), image, scanners)
        return write_case(folder, Volume(image, Grid(image.shape[::-1])), made.label[box], Plan(), SOURCES).shape
    except InputError as problem:
        return problem.detached()


def simulate_store(
    folder: Path,
    *,
    count: int,
    seed: int,
    shape: Sequence[int] = FULL_SIZE,
    validation: float = 0.1,
    more_weapons: int = 0,
    scanners: ScannerRange | None = None,
) -> Store:
    """``count`` bags, each cropped to its contents, made on a process for each core. Every fourth is clean.

    Each training bag gets ``more_weapons`` on top, which are cheaper to make than more bags. With ``scanners``, each
    bag comes from a random scanner in that range.
    """
    plan, names = Plan(), [f"bag_{number:03d}" for number in range(count)]
    ranks.once(lambda: Index().write(folder / INDEX_FILE))
    ranks.once(lambda: plan.write(folder / PLAN_FILE))
    held = max(round(count * validation), 1)
    weapons = [WEAPONS[number % len(WEAPONS)] + more_weapons * (number >= held) for number in range(count)]
    bags = [(number, weapons[number], folder / "cases" / name) for number, name in enumerate(names)]

    def make(share: Sequence[tuple[int, int, Path]]) -> Iterator[list[int]]:
        made = in_processes(partial(_write_bag, seed, shape, scanners), share, few=8)
        for result in tqdm(made, "Simulating", len(share), unit="bag", disable=None):
            if isinstance(result, InputError):
                raise result
            yield result

    shapes = dict(zip(names, ranks.shared(make, bags), strict=True))
    splits = {"train": names[held:], "validation": names[:held], "test": []}
    ranks.once(
        lambda: Index(groups={}, layout=Layout.of(plan), splits=splits, shapes=shapes).write(folder / INDEX_FILE)
    )
    return Store(folder)
