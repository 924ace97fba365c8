"""One made-up bag: choose its contents, pack them and scan it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.simulate.case import WALL, Case
from baggage_seg.simulate.catalogues import (
    BELONGINGS,
    HARDWARE,
    HARMLESS_KIND,
    HOUSEHOLD,
    THREATS,
    Catalogue,
    get_object_type,
    look_for,
)
from baggage_seg.simulate.packing import LYING_FLAT, Box, Packing
from baggage_seg.simulate.scanner import scan
from baggage_seg.simulate.sketch import METAL, Model, Sketch
from baggage_seg.simulate.user_meshes import MeshDesign, Meshes, load_meshes, with_meshes

FULL_SIZE = (640, 416, 616)
SMALLEST_SIDE, LARGEST_SIDE = 64, 1024
DRAWS_A_DESIGN = 6
MAX_WEAPONS = 200  # instance ids are uint8


@dataclass(frozen=True)
class Item:
    """Something in a bag. ``box`` is its (z, y, x) slices, so ``bag.image[item.box]`` shows it.

    ``kind`` names its design, and ``object_type`` is a key of ``KINDS``, or None for a threat from a user's mesh.
    """

    kind: str
    is_threat: bool
    box: Box
    object_type: str | None


@dataclass(frozen=True, eq=False)
class Bag:
    """A uint16 (z, y, x) scan at 1 mm with y pointing down, its uint8 label of 0 and 1, and what is in it.

    ``instances`` is a uint8 mask with the value ``n + 1`` on ``contents[n]``.
    """

    image: np.ndarray
    label: np.ndarray
    contents: list[Item]
    instances: np.ndarray

    @property
    def volume(self) -> Volume:
        return Volume(self.image, Grid(self.image.shape[::-1]))

    @property
    def label_volume(self) -> Volume:
        return Volume(self.label, self.volume.grid)


def simulate_bag(
    seed: int | Sequence[int],
    *,
    weapons: int | None = None,
    shape: Sequence[int] = FULL_SIZE,
    meshes: str | Path | Meshes | None = None,
    clutter_counts: Sequence[int] | None = None,
) -> Bag:
    """Make the bag that belongs to ``seed``, with exactly ``weapons`` threats (by default 0, 1 or 2).

    Objects keep their real size in a smaller ``shape``, which gets only those that fit. ``meshes`` is a folder for
    `load_meshes`, or what that returned. ``clutter_counts`` replaces the random numbers of tools, household
    objects and belongings that are tried.

    >>> bag = simulate_bag(0, weapons=1, shape=(128, 96, 128))
    >>> sum(item.is_threat for item in bag.contents)
    1
    """
    if np.min(seed) < 0:
        raise InputError("seed", f"{np.min(seed)} is negative", "Give 0 or more")
    if weapons is not None and weapons < 0:
        raise InputError("weapons", f"{weapons} is negative", "Give 0 or more")
    if len(shape) != 3 or not SMALLEST_SIDE <= min(shape) <= max(shape) <= LARGEST_SIDE:
        remedy = f"Give three sides (z, y, x) from {SMALLEST_SIDE} to {LARGEST_SIDE}"
        raise InputError("shape", f"no bag can be made at {tuple(shape)}", remedy)
    meshes = load_meshes(meshes)
    meshes.check_fit(shape)
    threats, hardware = with_meshes(THREATS, meshes.threats), with_meshes(HARDWARE, meshes.harmless)
    rng = np.random.default_rng(seed)
    if weapons is None:
        weapons = int(rng.choice(3, p=(0.25, 0.5, 0.25)))
    packer = _Packer(rng, Case(rng, (shape[0], shape[1], shape[2])))
    packer.fit_case()
    for index in range(weapons):
        if index >= MAX_WEAPONS or not packer.add(threats, draws=60 * DRAWS_A_DESIGN, is_threat=True):
            cause = f"only {index} of {weapons} fit into a bag of shape {tuple(shape)}"
            raise InputError("weapons", cause, "Ask for fewer, or for a larger shape")
    fullness = min(8 * np.prod(packer.packing.case.half) / 40e6, 1) ** 0.6
    counts = [max(round(fullness * rng.uniform(*span)), 2) for span in ((2, 8), (1, 4), (6, 13))]
    for catalogue, count in zip((hardware, HOUSEHOLD, BELONGINGS), clutter_counts or counts, strict=True):
        for _ in range(min(count, 255 - len(packer.contents))):
            packer.add(catalogue, draws=3 * DRAWS_A_DESIGN)
    image = scan(rng, packer.packing)
    label = np.zeros(image.shape, np.uint8)
    for instance_id, item in enumerate(packer.contents, start=1):
        if item.is_threat:
            label[item.box] |= packer.packing.owner[item.box] == instance_id
    return Bag(image, label, packer.contents, packer.packing.owner)


def draw_optics(rng: np.random.Generator) -> tuple[float, float]:
    """A scanner's blur and cupping."""
    return 0.3 + rng.random() ** 1.5, rng.uniform(0, 0.45)


def is_plain_block(model: Model) -> bool:
    """Whether this is a dense block of the size of a box of ammunition, from which nobody could tell it."""
    dense = model.density[::2, ::2, ::2] > 1.5 * METAL
    body = model.body[::2, ::2, ::2] >= 0.5
    sides = np.sort([2 * np.count_nonzero(body.any(others)) for others in ((0, 1), (0, 2), (1, 2))])
    return bool(sides[0] >= 14 and sides[1] >= 26 and sides[2] <= 150 and 8 * dense.sum() > 0.68 * sides.prod())


class _Packer:
    def __init__(self, rng: np.random.Generator, case: Case) -> None:
        self.rng, self.packing = rng, Packing(rng, case, noise=rng.uniform(0.003, 0.06))
        self.blur, self.cupping = draw_optics(rng)
        self.contents: list[Item] = []

    def fit_case(self) -> None:
        rotation = self.packing.case.rotation @ LYING_FLAT
        for sketch, centre in self.packing.case.fittings():
            model = sketch.render(blur=self.blur, cupping=self.cupping)
            box = self.packing.paint(model, rotation, centre + rotation @ model.origin[::-1], len(self.contents) + 1)
            self.contents.append(Item("case fitting", False, box, HARMLESS_KIND))

    def add(self, catalogue: Catalogue, *, draws: int, is_threat: bool = False) -> bool:
        """Draw from ``catalogue`` until something fits."""
        designs, weights = list(catalogue), np.array(list(catalogue.values()), float)
        room = np.sort(2 * (self.packing.case.half - WALL)) * (1, 1.1, 1.25)  # more along a diagonal
        for draw in range(draws):
            # Keep to one design for a while, or a tight bag would only ever get the smallest.
            if draw % DRAWS_A_DESIGN == 0:
                index = self.rng.choice(len(designs), p=weights / weights.sum())
                weights[index] *= 0.1
            design, sketch = designs[index], Sketch(self.rng)
            design(sketch)
            low, high = sketch.bounds()
            if (np.sort(high - low) > room).any():
                continue
            model = sketch.render(look_for(design, self.rng), blur=self.blur, cupping=self.cupping)
            if design in HARDWARE and is_plain_block(model):
                continue
            box = self.packing.place(model, len(self.contents) + 1, attempts=150 if is_threat else 25)
            if box:
                kind = design.path.stem if isinstance(design, MeshDesign) else design.__name__.replace("_", " ")
                self.contents.append(
                    Item(kind, is_threat, box, get_object_type(design) if is_threat else HARMLESS_KIND)
                )
                return True
        return False
