"""Sets of shapes for a classifier that names objects in scans: cut out of labelled scans, or simulated."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from baggage_seg.data.plan import Plan
from baggage_seg.data.shape_plan import OBJECT_POSES, ShapePlan
from baggage_seg.data.shape_sets import Shapes, ShapeSet
from baggage_seg.data.store import Store, StoredCase
from baggage_seg.errors import InputError
from baggage_seg.io.shapes import Framing
from baggage_seg.simulate.catalogues import HARMLESS_KIND, KINDS
from baggage_seg.simulate.lone_objects import simulate_object
from baggage_seg.simulate.sketch import Model
from baggage_seg.threads import in_processes
from baggage_seg.transforms.object_grids import GRID, SAMPLE_MM, SampledObject, group_numbers, sampling_stride
from baggage_seg.transforms.poses import lattice, sample
from baggage_seg.transforms.regions import dilate
from baggage_seg.transforms.things import find_things

Row = tuple[np.ndarray, str, str]
VIEWS, HARMLESS_A_SCAN, TEST_SHARE = 8, 3, 0.1


def _rows(
    things: Sequence[tuple[SampledObject, str]], name: str, side: int, views: int, rng: np.random.Generator
) -> list[Row]:
    """Each thing as it is, and then as it might be found among the others."""
    rows = []
    for number, (thing, kind) in enumerate(things):
        others = [other for other, _ in things if other is not thing]
        seen = [thing, *(thing.as_found(rng, others) for _ in range(views - 1))]
        rows += [(view.grid(side), f"{name}_{number}_{turn}", kind) for turn, view in enumerate(seen)]
    return rows


def _objects_of_case(case: StoredCase, plan: Plan) -> Iterator[tuple[SampledObject, str]]:
    stride = sampling_stride(plan.spacing)
    image, label = (
        case.array(name)[...][tuple(slice(None, None, step) for step in stride)] for name in ("image", "label")
    )
    scaling, spacing = plan.intensity.scaling(case.record().levels), (stride * plan.spacing).tolist()
    height = scaling(image) - scaling(scaling.padding)
    for number, entry in enumerate(plan.classes, start=1):
        if len(cells := np.argwhere(label == number)):
            labelled, groups = SampledObject(cells, height[label == number], spacing), group_numbers(cells, near=True)
            yield from ((labelled[groups == group], entry.name) for group in np.unique(groups))
    things = find_things(np.where(dilate(label > 0), 0, height), plan.intensity.core)
    for cells in map(things.cells_of, things.largest(HARMLESS_A_SCAN)):
        yield SampledObject(cells, height[tuple(cells.T)], spacing), HARMLESS_KIND


def objects_of_store(store: Store, *, grid: int) -> ShapeSet:
    """Each labelled object under its class's name, and each scan's largest other dense things as harmless."""
    if store.plan.intensity.kind != "dense":
        raise InputError(store.folder, "holds no CT of dense objects, so they cannot be cut out", "Give scans of bags")
    rng, rows = np.random.default_rng(0), {"train": list[Row](), "test": list[Row]()}
    cases = [(split, case) for split in store.index.splits for case in store.cases(split)]
    for split, case in tqdm(cases, "Cutting objects", unit="scan", disable=None):
        things, is_test = list(_objects_of_case(case, store.plan)), split == "test"
        rows["test" if is_test else "train"] += _rows(things, case.name, grid, 1 if is_test else VIEWS, rng)
    return ShapeSet(Shapes.of(rows["train"], grid), Shapes.of(rows["test"], grid), from_scans=True)


def _sampled(model: Model, rng: np.random.Generator) -> SampledObject:
    matrix, sides = Rotation.from_quat(rng.standard_normal(4)).as_matrix() * SAMPLE_MM, np.array(model.body.shape)
    shape = np.ceil(np.abs(np.linalg.inv(matrix)) @ sides).astype(int)
    points = lattice(matrix, sides / 2 - matrix @ shape / 2, shape.tolist(), sides.tolist())
    height, body = (sample(torch.from_numpy(layer)[None], points)[0].numpy() for layer in (model.density, model.body))
    own = body >= min(0.5, body.max())
    return SampledObject(np.argwhere(own), height[own], [SAMPLE_MM] * 3)


def _simulated(seed: int, side: int, number: int) -> list[Row]:
    """One object of each kind."""
    rng = np.random.default_rng((seed, number, len(KINDS)))
    things = [(_sampled(simulate_object(rng, kind), rng), kind) for kind in KINDS]
    return _rows(things, f"objects_{number}", side, VIEWS, rng)


def simulated_objects(count: int, *, seed: int, grid: int) -> ShapeSet:
    """As many of each kind, made on a process for each core. A tenth is the test split."""
    turns = range(-(-count // len(KINDS)))
    made = tqdm(in_processes(partial(_simulated, seed, grid), turns, few=20), "Simulating", len(turns), disable=None)
    shapes = Shapes.of([row for rows in made for row in rows], grid)
    return ShapeSet(*shapes.cut(TEST_SHARE, seed), from_scans=True)


def simulated_plan(grid: int = GRID) -> ShapePlan:
    """It is known before any object is made."""
    return ShapePlan(classes=sorted(KINDS), from_scans=True, poses=OBJECT_POSES, **asdict(Framing.of(grid)))
