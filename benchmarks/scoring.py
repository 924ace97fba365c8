"""Make each test bag once, let every method that still has to judge it do so, and keep only the scores."""

import multiprocessing
import pickle
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np
from read_ahead import read_ahead
from tqdm import tqdm
from work_folder import WorkFolder

import baggage_seg
from baggage_seg.errors import InputError
from baggage_seg.io import atomic_path
from baggage_seg.metrics import ScanScore, score_scan
from baggage_seg.metrics.parts import BOX_MARGIN
from baggage_seg.simulate import simulate_bag
from baggage_seg.transforms.regions import bounding_box

TEST_SEED = 4002
THREATS = (1, 1, 1, 0, 1, 2, 2, 0)  # in turn. Single ones first: a box round two costs the paper's network minutes


@dataclass(frozen=True)
class Method:
    """Judges the bags of these ``numbers``: whole, or under ``near_label`` only the label's box plus 50 voxels."""

    segment: Callable[[np.ndarray], np.ndarray]
    numbers: Sequence[int]
    near_label: bool = False


@dataclass(frozen=True)
class Result:
    score: ScanScore
    seconds: float


def model_segmenter(work: WorkFolder, name: str) -> Callable[[np.ndarray], np.ndarray]:
    model = baggage_seg.load(work.model(name), device=work.device)
    return lambda scan: model.segment(scan).array


def threats_in(number: int) -> int:
    return THREATS[number % len(THREATS)]


def make_bag(number: int, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    bag = simulate_bag((TEST_SEED, number), weapons=threats_in(number), shape=shape)
    return bag.image, bag.label


def _score_file(number: int) -> Path:
    return Path("scores", f"bag_{number:03d}.pickle")


def read_results(work: WorkFolder, name: str, numbers: Sequence[int]) -> list[Result] | None:
    """None unless the method has judged all of these bags."""
    files = [work.folder / name / _score_file(number) for number in numbers]
    if not files or not all(file.is_file() for file in files):
        return None
    return [  # a field that was added to ScanScore since is None
        Result(ScanScore(*(saved["score"].get(field.name) for field in fields(ScanScore))), saved["seconds"])
        for saved in (pickle.loads(file.read_bytes()) for file in files)
    ]


def score_methods(work: WorkFolder, methods: Mapping[str, Method], workers: int = 0) -> None:
    missing: dict[int, list[str]] = {}
    for name, method in methods.items():
        for number in method.numbers:
            if not (work.folder / name / _score_file(number)).is_file():
                missing.setdefault(number, []).append(name)
    processes = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))  # a fork breaks CUDA
    bags = read_ahead(partial(make_bag, shape=work.shape), sorted(missing), workers, processes)
    for number in tqdm(sorted(missing), "Scoring", unit="bag", disable=None):
        _judge(work, number, *next(bags), {name: methods[name] for name in missing[number]})


def _judge(work: WorkFolder, number: int, image: np.ndarray, label: np.ndarray, methods: dict[str, Method]) -> None:
    checksum = zlib.crc32(image[::8, ::8].tobytes() + label[::8, ::8].tobytes())
    for other in work.folder.glob(f"*/{_score_file(number)}"):
        if pickle.loads(other.read_bytes())["bag"] != checksum:
            cause = "is the score of another bag than the simulator makes now"
            raise InputError(other, cause, "Delete every method's scores folder, or choose a new folder")
    for name, method in methods.items():
        box = bounding_box(label, margin=BOX_MARGIN) if method.near_label else None
        scan, truth = (image[box], label[box]) if box else (image, label)
        began = time.perf_counter()
        mask = method.segment(scan)
        saved = {"seconds": time.perf_counter() - began, "score": vars(score_scan(mask, truth)), "bag": checksum}
        with atomic_path(work.folder / name / _score_file(number)) as temporary:
            temporary.write_bytes(pickle.dumps(saved))
