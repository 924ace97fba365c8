"""An object under construction: solids with materials, and their rendering in the object's frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from baggage_seg.simulate.appearance import STRONG, Look, cup, fuse, texture
from baggage_seg.simulate.blooming import BLOOM_MARGIN, apply_blooming
from baggage_seg.simulate.solids import Point, Solid, moved, turn

# Scanner units above air, where water is 1,000. Every object draws its own value from each range.
MATERIALS = {
    "hollow": (0, 0),  # fills in as the object fuses
    "air": (0, 0),  # a space too wide to fill in
    "powder": (700, 1500),  # fills in too
    "foam": (60, 200),
    "leather": (450, 850),
    "wood": (500, 900),
    "paper": (600, 930),
    "liquid": (780, 1150),
    "polymer": (900, 1600),
    "rubber": (850, 1400),
    "glass": (1900, 2700),
    "aluminium": (2300, 3600),
    "circuit": (1800, 3600),
    "battery": (2800, 7500),
    "alloy": (5500, 9000),
    "steel": (7000, 24000),
    "brass": (9000, 23000),
    "lead": (17000, 31000),
}
METALS = ("alloy", "steel", "brass", "lead")
STRUCTURAL = (*METALS, "aluminium", "polymer", "rubber", "wood")  # what a look's scheme may replace
CUT = "cut"
FINEST_METAL = 0.3  # metal with a lower fill is mostly gap
CRISP = Look()
METAL = 4000
MARGIN = 4  # empty voxels round a rendering: room for the blur
CUPPING_DEPTH = 7.0


@dataclass(frozen=True, eq=False)
class Model:
    """An object at 1 mm, indexed (width, height, length). Index 0 lies at ``origin`` in the sketch.

    ``body`` is the share of each voxel within the object's outline, which takes in its hollows.
    """

    density: np.ndarray
    body: np.ndarray
    origin: np.ndarray


@dataclass(frozen=True, eq=False)
class Part:
    """``batch`` scales the density, and is shared by the solids that were added together."""

    solid: Solid
    material: str
    fill: float = 1.0
    batch: float = 1.0
    is_packaging: bool = False


class Sketch:
    """Later parts replace earlier ones where they overlap."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.densities = {name: self.between(*span) for name, span in MATERIALS.items()}
        self.parts: list[Part] = []

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def count(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick[T](self, *options: T) -> T:
        return options[self.rng.integers(len(options))]

    def add(self, material: str, *solids: Solid, fill: float = 1.0) -> None:
        """``fill`` thins the material, for springs, coils and mechanisms too fine to resolve."""
        batch = self.between(0.9, 1.1)
        self.parts += [Part(solid, material, fill, batch) for solid in solids]

    def wrap(self, material: str, *solids: Solid, fill: float = 1.0) -> None:
        """Packaging, added first: it shows in the scan, but is no part of the outline and never fuses."""
        self.parts += [Part(solid, material, fill, is_packaging=True) for solid in solids]

    def cut(self, *solids: Solid) -> None:
        """Remove from the object's outline, unlike adding ``"hollow"``."""
        self.parts += [Part(solid, CUT) for solid in solids]

    def bounds(self, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        solids = [part.solid for part in self.parts[first:] if part.material not in (CUT, "hollow", "air")]
        return np.min([solid.low for solid in solids], 0), np.max([solid.high for solid in solids], 0)

    def move(self, first: int, shift: Point = (0, 0, 0), matrix: np.ndarray | None = None) -> None:
        """Turn or stretch the parts from number ``first`` on by ``matrix``, then shift them."""
        matrix = np.eye(3) if matrix is None else matrix
        self.parts[first:] = [replace(part, solid=moved(part.solid, matrix, shift)) for part in self.parts[first:]]

    def lay_out(self, *pieces: Callable[[], object]) -> None:
        """Draw each piece, and lay it close beside or on top of those before it."""
        for number, index in enumerate(self.rng.permutation(len(pieces))):
            before = self.bounds() if number else None
            first = len(self.parts)
            pieces[index]()
            if before is None:
                continue
            low, high = self.bounds(first)
            upright = high[1] - low[1] > 1.5 * (high[0] - low[0])
            self.move(
                first, matrix=turn(np.pi / 2 * upright + self.pick(0, np.pi) + self.pick(0, self.between(-0.2, 0.2)))
            )
            low, high = self.bounds(first)
            shift = (before[0] + before[1] - low - high) / 2 + (self.between(-20, 20), self.between(-12, 12), 0)
            axis, gap = self.pick(1, 1, 1, 2), self.between(-1, 9)
            shift[axis] = self.pick(before[1][axis] + gap - low[axis], before[0][axis] - gap - high[axis])
            self.move(first, tuple(shift))

    def render(self, look: Look = CRISP, *, blur: float = 0.0, cupping: float = 0.0) -> Model:
        """``blur`` is a standard deviation in mm. Deep metal reads lower by the share ``cupping``."""
        passes = max(math.ceil((blur / 0.81) ** 2), 1)
        margin = MARGIN + passes - 1 + (BLOOM_MARGIN if look.strong_blooming else look.reach * (look != CRISP))
        low, high = self.bounds()
        origin = np.floor(low) - margin
        size = (np.ceil(high) + margin + 1 - origin).astype(int)
        size += size % 2
        density, body = np.zeros((2, *size[::-1]), np.float32)
        model, metal = Model(density, body, origin), np.zeros(density.shape, bool)
        for part in self._dressed(look):
            self._draw(part, look, model, metal, cupping * (1 - look.fusing))
        if look.strong_blooming:
            apply_blooming(self.rng, density, body, cupping=cupping * look.fusing)
            if look.scheme == "light end":
                self._lighten_an_end(density, self.densities[look.light])
        elif look != CRISP:
            near = fuse(self.rng, look, density, body, metal, level=self.densities[look.metal])
            if look.scheme == "light end":
                self._lighten_an_end(density, self.densities[look.light])
            if look.fusing:
                cup(density, metal, near, 0.7 * cupping * look.fusing)
            density.ravel()[near] *= 1 + look.mottling * np.clip(texture(self.rng, near, density.shape), -2.5, 2.5)
        for _ in range(passes):
            _blur(density, blur / math.sqrt(passes))
        return model

    def _dressed(self, look: Look) -> list[Part]:
        """The parts in the materials of the look's scheme."""
        if look.scheme == "as designed":
            return self.parts
        chosen = [part for part in self.parts if part.material in STRUCTURAL and not part.is_packaging]
        light = None
        if look.scheme == "light part":
            sizes = {part.batch: float(np.prod(part.solid.high - part.solid.low)) for part in chosen}
            others = sorted(sizes, key=sizes.__getitem__)[-4:]
            light = self.pick(*others) if len(others) > 1 else None
        materials = {part: look.light if part.batch == light else look.metal for part in chosen}
        return [replace(part, material=materials[part]) if part in materials else part for part in self.parts]

    def _draw(self, part: Part, look: Look, model: Model, metal: np.ndarray, cupping: float) -> None:
        is_metal = part.material in METALS and part.fill >= FINEST_METAL and not part.is_packaging
        is_gap = part.material in ("hollow", "powder") or (part.material in METALS and part.fill < FINEST_METAL)
        is_gap &= not part.is_packaging
        if is_gap and look.fusing == 1:
            return
        size = metal.shape[::-1]
        starts = np.clip(np.floor(part.solid.low - look.bloom - model.origin), 0, size).astype(int)
        stops = np.clip(np.ceil(part.solid.high + look.bloom - model.origin) + 1, 0, size).astype(int)
        window = tuple(map(slice, starts[::-1], stops[::-1]))
        distance = part.solid.distance(_open_grid(starts + model.origin, stops + model.origin))
        growth = 0.0 if part.is_packaging else float(look.bloom if is_metal else -look.bloom)
        share = np.clip(0.5 + growth - distance, 0, 1)
        level = self.densities.get(part.material, 0.0) * part.fill * part.batch
        levels: float | np.ndarray = float(level)
        if is_metal:
            levels = level = float(level + look.fusing * (self.densities[look.metal] - level))
            if cupping:
                levels = level + float(level * cupping / CUPPING_DEPTH) * np.clip(distance, -CUPPING_DEPTH, 0)
            metal[window] |= share > 0.5
        elif not is_gap or look.fusing < STRONG:
            metal[window] &= share <= 0.5
        if part.material == CUT:
            model.body[window] *= 1 - share
        elif not part.is_packaging and part.material not in ("hollow", "air"):
            np.minimum(model.body[window] + share, 1, out=model.body[window])
        if is_gap:
            share *= 1 - look.fusing
        model.density[window] += share * (levels - model.density[window])

    def _lighten_an_end(self, density: np.ndarray, level: float) -> None:
        """Limit ``density`` to ``level`` beyond a random cut through the side view, on up to 45% of the mass."""
        angle = self.pick(self.count(0, 3) * math.pi / 2, self.between(0, 2 * math.pi))
        height, length = np.indices(density.shape[1:])
        position = math.cos(angle) * length + math.sin(angle) * height
        mass = density[::2].sum(0).clip(min=0) + 1e-6
        cut = np.quantile(position, self.between(0.12, 0.45), weights=mass, method="inverted_cdf")
        np.minimum(density, np.where(position < cut, np.float32(level), np.float32(np.inf)), out=density)


def _open_grid(starts: np.ndarray, stops: np.ndarray) -> Sequence[np.ndarray]:
    u, v, w = (np.arange(start, stop, dtype=np.float32) for start, stop in zip(starts, stops, strict=True))
    return u[None, None, :], v[None, :, None], w[:, None, None]


def _blur(density: np.ndarray, deviation: float) -> None:
    # Three taps along the flat array: the empty margin keeps rows from running into each other.
    flat, side = density.ravel(), deviation**2 / 2
    for stride in density.strides:
        step = stride // density.itemsize
        neighbours = flat[: -2 * step] + flat[2 * step :]
        neighbours *= side
        flat *= 1 - 2 * side
        flat[step:-step] += neighbours
