"""A dataset with many threats, made from one with few by threat image projection."""

import csv
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from baggage_seg.data.layouts import find_cases
from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.data.store import Store, is_store, load_case
from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, atomic_path, write_volume
from baggage_seg.io.simulation_mark import SIMULATION_MARK
from baggage_seg.io.slicer import segment_fields
from baggage_seg.pipeline.model import Model
from baggage_seg.report.pictures import class_colour
from baggage_seg.transforms.cutouts import Cutter, Site, find_sites
from baggage_seg.transforms.donors import Donors
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.projection import Projection

LIST_FILE = "cases.csv"
THREATS = (1, 2, 1, 0)  # in turn
HARMLESS, SITES, DRAWS = 3, 12, 8
NEVER_FOOLED = 0.02


class _Projector:
    """Takes objects and bags from the training split alone, so that the other splits stay unseen."""

    def __init__(self, store: Store, solid: float, model: Model | None) -> None:
        self.plan, self.cases, self.solid = store.plan, store.cases("train"), solid
        self.grid = Grid((1, 1, 1), self.plan.spacing[::-1])
        self.scan_header = SIMULATION_MARK if store.is_simulated else {}
        self.sites: list[Site] = []
        owners, weights = [], []
        for number, case in enumerate(tqdm(self.cases, "Finding objects", unit="scan", disable=None)):
            scan = load_case(case, self.plan)
            threats, harmless = find_sites(scan["coarse"].numpy(), solid, most=SITES)
            self.sites += threats + harmless
            owners += [number] * len(threats + harmless)
            weights += [1.0] * len(threats) + self._fooling(scan["image"], harmless, model)
        self.owners, self.weights = np.array(owners), np.array(weights)

    def _fooling(self, image: np.ndarray, harmless: Sequence[Site], model: Model | None) -> list[float]:
        if model is None:
            return [1.0] * len(harmless)
        mask = model.segment(image[...], spacing=self.grid.spacing).array
        alarmed = average_pool(mask, self.plan.cell, 0) > 0
        return [NEVER_FOOLED + alarmed[site.box][site.cells].mean() for site in harmless]

    def bag(self, threats: int, rng: np.random.RandomState) -> tuple[Volume, Volume] | None:
        """A random bag with that many more threats, or None if they found no room in it."""
        host = rng.randint(len(self.cases))
        image, label = (self.cases[host].array(name)[...] for name in ("image", "label"))
        water = self.solid * self.plan.intensity.scale
        projection = Projection(image, label, rng, water=water, spacing=self.plan.spacing)
        donors = Donors(self.sites, self.weights * np.where(self.owners == host, 1e-6, 1))
        for threat in [True] * threats + [False] * HARMLESS:
            drawn = (donors.draw(rng, threat=threat) for _ in range(DRAWS))
            if not any(index is not None and self._add(index, projection) for index in drawn) and threat:
                return None
        projection.add_streaks()
        grid = replace(self.grid, size=image.shape[::-1])
        segments = {
            entry.values[0]: (entry.name, class_colour(entry.values[0]).tolist()) for entry in self.plan.classes
        }
        label_header = segment_fields(segments, grid.size)  # the old cases' files may number the classes otherwise
        return Volume(image, grid, self.scan_header), Volume(self.plan.to_mask_values(label), grid, label_header)

    def _add(self, index: int, projection: Projection) -> bool:
        case = self.cases[self.owners[index]]
        scaling = replace(self.plan.intensity.scaling(case.record().levels), scale=projection.scaling.scale)
        arrays = case.array("image"), case.array("label")
        cutouts = Cutter(*arrays, scaling, self.plan.numbers, 1.0, self.plan.cell, (1, 1, 1))(self.sites[index])
        return bool(cutouts) and projection.add(cutouts[projection.rng.randint(len(cutouts))])


def project_dataset(raw: Path, out: Path, *, count: int, options: Preparation, model: Model | None = None) -> Path:
    """Write ``count`` new training bags, and a list of them and the old cases with their splits. Returns the list.

    Harmless objects that ``model`` alarms on are pasted far more often than the others.
    """
    if is_store(raw):
        raise InputError(raw, "is a prepared dataset", "Give the raw one")
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise InputError(out, "exists and is not empty", "Choose a new folder")
    if out.resolve().is_relative_to(raw.resolve()):
        raise InputError(out, "lies inside the dataset, where its bags would be taken for real ones", "Choose another")
    with tempfile.TemporaryDirectory() as scratch:
        store = prepare(raw, Path(scratch), options)
        if store.plan.intensity.solid is None:
            raise InputError(raw, "holds no dense objects in CT scans", "Project threats only into scans of bags")
        splits = {name: split for split, names in store.index.splits.items() for name in names}
        groups = store.index.groups or {}
        rows: list[tuple[object, ...]] = [
            (case.image.absolute(), label, splits[case.name], groups.get(case.name, ""))
            for case in find_cases(raw, unlabelled_clean=options.unlabelled_clean, groups=options.groups).cases
            for label in [str(path.absolute()) for path in case.labels] or ["clean"]
        ]
        projector = _Projector(store, store.plan.intensity.solid, model)
        for number in tqdm(range(count), "Projecting", unit="bag", disable=None):
            rng = np.random.RandomState([options.seed, number])
            tried = (projector.bag(THREATS[number % len(THREATS)], rng) for _ in range(DRAWS))
            if (volumes := next(filter(None, tried), None)) is None:
                raise InputError(raw, "has no bag with room for another threat", "Add emptier bags")
            image, label = (Path(folder, f"projected_{number:04d}.mha") for folder in ("images", "labels"))
            write_volume(volumes[1], out / label)
            write_volume(volumes[0], out / image)
            rows.append((image, label, "train", ""))
    with atomic_path(out / LIST_FILE) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "label", "split", "group"), *rows])
    return out / LIST_FILE
