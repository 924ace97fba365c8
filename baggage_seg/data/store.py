"""A prepared dataset: every case on the plan's axes and spacing, compressed, with its pooled level ready."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field
from pydantic_core import to_json

from baggage_seg.data.arrays import StoredArray, write_array
from baggage_seg.data.documents import Document
from baggage_seg.data.folds import fold_numbers
from baggage_seg.data.names import name_key
from baggage_seg.data.plan import PLAN_FILE, Plan
from baggage_seg.errors import InputError
from baggage_seg.io import Volume, write_json
from baggage_seg.io.simulation_mark import has_simulation_mark
from baggage_seg.transforms.landmarks import clutter_points, object_points
from baggage_seg.transforms.levels import Levels, measure_levels
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.regions import bounding_box, occupied_boxes
from baggage_seg.transforms.resampling import Reframing

INDEX_FILE = "store.json"
RECORD_FILE = "case.json"
SIMULATED_SOURCES = "simulated"  # the ``sources`` of a case that was simulated straight into a store


class Layout(Document):
    """The part of a plan that stored cases depend on."""

    spacing: tuple[float, ...]
    cell: tuple[int, ...]
    classes: list[list[int]]

    @classmethod
    def of(cls, plan: Plan) -> Layout:
        return cls(spacing=plan.spacing, cell=plan.cell, classes=[entry.values for entry in plan.classes])


class Record(Document):
    """Written last, so a case that has one is whole. ``sources`` identifies the files that it was made from.

    ``checksum`` is the digest of the file's other fields, and None in store formats 1 and 2.
    """

    sources: str
    layout: Layout
    shape: list[int]
    levels: Levels
    label_box: list[tuple[int, int]] | None
    object_points: list[list[int]]
    clutter_points: list[list[int]]
    simulated: bool = False
    checksum: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        record = super().read(path)
        if record.checksum and record.checksum != _compute_digest(_read_fields(path), exclude={"checksum"}):
            raise InputError(path, "does not match its checksum", "Run prepare again: it rewrites the case")
        return record

    def write(self, path: Path) -> None:
        fields = self.model_dump(mode="json")
        write_json(fields | {"checksum": _compute_digest(fields, exclude={"checksum"})}, path)


def _read_fields(path: Path) -> dict[str, Any]:
    """The fields as stored, so that digests do not change when ``Record`` or ``Levels`` gains an optional field."""
    return json.loads(path.read_bytes())


def _compute_digest(fields: dict[str, Any], *, exclude: set[str]) -> str:
    return hashlib.sha256(to_json(fields, exclude=exclude)).hexdigest()


class ClassCount(Document):
    """The number of cases that hold a class, by split, and its voxels in all label files."""

    cases: dict[str, int]
    voxels: int


class Index(Document):
    """``layout`` is None until ``prepare`` has finished. Format 1 did not record the cases' ``groups``.

    Format 3 added the checksums, and ``class_counts`` in the order of the plan's classes.
    """

    format_version: Literal[1, 2, 3] = 3
    groups: dict[str, str] | None = None
    layout: Layout | None = None
    splits: dict[str, list[str]] = Field(default_factory=dict)
    shapes: dict[str, list[int]] = Field(default_factory=dict)
    class_counts: list[ClassCount] = Field(default_factory=list)


def write_case(folder: Path, scan: Volume, label: np.ndarray, plan: Plan, sources: str) -> Record:
    frame = Reframing.of(scan.grid, plan.spacing)
    image, label = frame.image(scan.array), frame.labels(label)
    levels, cell = measure_levels(image), np.array(plan.cell)
    pooled = average_pool(image, plan.cell, levels.air)
    numbered = np.zeros(label.shape, np.uint8)
    shares = np.zeros((len(plan.classes), *pooled.shape), np.float32)
    for box in occupied_boxes(label):
        numbered[box] = block = plan.class_numbers[label[box]]
        corner = np.array([side.start for side in box])
        low, high = corner // cell, -(-(corner + block.shape) // cell)
        for number, share in enumerate(shares, start=1):
            inside = (block == number).view(np.uint8)
            start, shape = (low * cell - corner).tolist(), (high - low).tolist()
            share[tuple(map(slice, low, high))] += average_pool(inside, plan.cell, 0, start=start, shape=shape)
    labelled, label_box = shares.max(0) > 0, bounding_box(numbered)
    (folder / RECORD_FILE).unlink(missing_ok=True)
    write_array(image, folder / "image.b2nd", usual=levels.air)
    write_array(numbered, folder / "label.b2nd")
    if cell.prod() > 1:
        # Whole numbers lose nothing that matters after averaging, and take half the room and time.
        pooled_values = pooled if image.dtype.kind == "f" else np.rint(pooled).astype(image.dtype)
        write_array(pooled_values, folder / "pooled_image.b2nd", usual=levels.air)
    write_array(np.rint(shares * 255).astype(np.uint8), folder / "pooled_label.b2nd")
    record = Record(
        sources=sources,
        layout=Layout.of(plan),
        shape=list(image.shape),
        levels=levels,
        label_box=[(side.start, side.stop) for side in label_box] if label_box else None,
        object_points=object_points(labelled).tolist(),
        clutter_points=clutter_points(pooled - levels.air, labelled).tolist(),
        simulated=has_simulation_mark(scan),
    )
    record.write(folder / RECORD_FILE)
    return record


def verify_case(directory: Path) -> Record:
    """Return the case's record, or raise ``InputError`` if any of its files is missing or fails its checksum."""
    record = Record.read(directory / RECORD_FILE)
    for name in ["image", "label", "pooled_label", *["pooled_image"] * (math.prod(record.layout.cell) > 1)]:
        StoredArray(directory / f"{name}.b2nd").verify()
    return record


@dataclass(frozen=True)
class StoredCase:
    name: str
    folder: Path
    shape: tuple[int, ...]
    layout: Layout

    @property
    def loaded_bytes(self) -> int:
        """What ``load_case`` keeps in memory."""
        cells = math.prod(-(-side // size) for side, size in zip(self.shape, self.layout.cell, strict=True))
        return 4 * cells * (1 + len(self.layout.classes)) + 2**18

    def record(self) -> Record:
        return Record.read(self.folder / RECORD_FILE)

    def array(self, name: str) -> StoredArray:
        return StoredArray(self.folder / f"{name}.b2nd")


def load_case(case: StoredCase, plan: Plan) -> dict[str, Any]:
    """What the samplers take. The pooled level is in memory; windows at full resolution are read when needed.

    ``coarse`` holds the scaled scan, less its padding value, and then each class's share of a cell.
    """
    record = case.record()
    scaling = plan.intensity.scaling(record.levels)
    pooled = case.array("pooled_image" if math.prod(case.layout.cell) > 1 else "image")
    coarse = np.empty((1 + len(case.layout.classes), *pooled.shape), np.float32)
    np.subtract(scaling(pooled[...]), scaling(scaling.padding), out=coarse[0])
    np.multiply(case.array("pooled_label")[...], np.float32(1 / 255), out=coarse[1:])
    return {
        "name": case.name,
        "image": case.array("image"),
        "label": case.array("label"),
        "scaling": scaling,
        "cell": case.layout.cell,
        "coarse": torch.from_numpy(coarse),
        "label_box": record.label_box and tuple(slice(*side) for side in record.label_box),
        "object_points": np.reshape(record.object_points, (-1, 3)),
        "clutter_points": np.reshape(record.clutter_points, (-1, 3)),
    }


def is_store(folder: Path) -> bool:
    return (folder / INDEX_FILE).is_file()


class CaseSummary(NamedTuple):
    digest: str
    labelled: bool


class Store:
    """A folder that ``prepare`` wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.index = folder, Index.read(folder / INDEX_FILE)
        if self.index.layout is None:
            raise InputError(folder, "was not prepared to the end", "Run prepare again: it carries on")
        self.plan = Plan.read(folder / PLAN_FILE)
        if self.index.layout != Layout.of(self.plan):
            cause = "has another spacing, factor or classes than the stored cases"
            raise InputError(folder / PLAN_FILE, cause, "Run prepare again: it follows the edited plan")

    def cases(self, split: str) -> list[StoredCase]:
        return self.named(self.index.splits[split])

    def named(self, names: Sequence[str]) -> list[StoredCase]:
        layout, shapes = Layout.of(self.plan), self.index.shapes
        return [StoredCase(name, self.folder / "cases" / name, tuple(shapes[name]), layout) for name in names]

    @cached_property
    def summaries(self) -> dict[str, CaseSummary]:
        def summarise(name: str) -> CaseSummary:
            record = Record.read(path := self.folder / "cases" / name / RECORD_FILE)
            # Checkpoints hold the fingerprint, so it covers only the fields that every store format has.
            digest = _compute_digest(_read_fields(path), exclude={"sources", "simulated", "checksum"})
            return CaseSummary(digest, record.label_box is not None)

        return {name: summarise(name) for names in self.index.splits.values() for name in names}

    @cached_property
    def is_simulated(self) -> bool:
        """Whether every case comes from the simulator."""
        records = (case.record() for case in self.named(list(self.index.shapes)))
        return all(record.simulated or record.sources == SIMULATED_SOURCES for record in records)

    def fingerprint(self) -> str:
        """A digest of the plan, the splits, and each case's size, levels and labelled places, but of no path."""
        return hashlib.sha256(
            json.dumps([self.plan.model_dump(exclude_defaults=True), self.index.splits, self.summaries]).encode()
        ).hexdigest()[:32]

    def fold(self, number: int, count: int) -> dict[str, list[str]]:
        """The splits with that fold of the training and validation cases for validation."""
        splits, groups = self.index.splits, self.index.groups
        if groups is None:
            raise InputError(self.folder, "does not record its groups, which folds keep whole", "Run prepare again")
        names = sorted(splits["train"] + splits["validation"])
        strata = [self.summaries[name].labelled for name in names]
        keys = [f"group {name_key(groups[name])}" if name in groups else f"case {name}" for name in names]
        held = fold_numbers(keys, strata, count) == number
        return splits | {"train": list(compress(names, ~held)), "validation": list(compress(names, held))}
