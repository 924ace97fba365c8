"""The case on its belt, and the clothes in it.

These fill most of a bag, so they are not built from solids. Each is a table over height and one other
number, which a map of the floor plan supplies: a slice of the volume is then a single look-up.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import box, rod, rounded_intersection

WALL = 4.0
EDGE_STEPS = 4  # table columns a millimetre
EDGE_RANGE = (-48, 4)  # distances from the side wall that the tables cover
FOLDS = 512
SMALLEST_CASE, LARGEST_CASE = (480, 170, 330), (600, 270, 450)


def largest_case(shape: Sequence[int]) -> np.ndarray:
    """The sides of the largest case that a scan of ``shape`` can get."""
    return np.minimum(LARGEST_CASE, (shape[0] - 10, shape[1] - round(0.04 * shape[1]) - 6, shape[2] - 10))


class Case:
    """A rounded box, level and turned about y. ``half`` and ``centre`` are in (z, y, x) voxels."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int, int]) -> None:
        self.rng, self.shape = rng, shape
        depth, height, width = shape
        self.belt = height - round(height * rng.uniform(0.04, 0.12))
        size = rng.uniform(SMALLEST_CASE, LARGEST_CASE)
        size = np.minimum(size[:: -1 if rng.random() < 0.25 else 1], (depth - 10, self.belt - 6, width - 10))
        self.half = size / 2
        room = np.array(shape) / 2 - 4
        for turn in rng.uniform(-0.35, 0.35) * np.linspace(1, 0, 20):  # as askew as the scanner allows
            cos, sin = math.cos(turn), math.sin(turn)
            self.rotation = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
            slack = room - np.abs(self.rotation) @ self.half
            if min(slack[0], slack[2]) >= 0:
                break
        self.centre = np.array(shape) / 2 + rng.uniform(-1, 1, 3) * slack
        self.centre[1] = self.belt - self.half[1]

        z, x = np.ogrid[:depth, :width]
        z, x = z - self.centre[0], x - self.centre[2]
        self._plan = cos * z + sin * x, cos * x - sin * z
        rounding = min(rng.uniform(15, 44), 0.12 * size.min())
        along, across = self._plan
        edge = rounded_intersection(np.abs(along) - self.half[0], np.abs(across) - self.half[2], 1.5 * rounding)
        self._edge = np.rint((np.clip(edge, *EDGE_RANGE) - EDGE_RANGE[0]) * EDGE_STEPS).astype(np.intp)
        sideways = np.arange(EDGE_RANGE[0] * EDGE_STEPS, EDGE_RANGE[1] * EDGE_STEPS + 1) / EDGE_STEPS
        level = np.arange(height)[:, None] - self.centre[1]
        distance = rounded_intersection(sideways, np.abs(level) - self.half[1], rounding)
        self._inside = distance < -WALL
        self._shell = self._draw_shell(distance, level)
        self._rows = slice(max(int(self.belt - size[1]) - 2, 0), self.belt + 2)
        self._cloth, self._fold = self._draw_clothes()
        self._support = self._draw_support()

    def holds(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Which of these voxels lie within the walls."""
        return self._inside[y, self._edge[z, x]]

    def add_to(self, plane: np.ndarray, z: int, taken: np.ndarray) -> None:
        """Add the support, the shell and, where nothing else is, the clothes to slice ``z``."""
        plane += self._support
        edge, rows = self._edge[z], self._rows
        (columns,) = np.nonzero(edge < self._shell.shape[1] - 1)
        if columns.size:
            span = slice(columns[0], columns[-1] + 1)
            cloth = self._cloth[rows].take(self._fold[z, span], axis=1)
            cloth *= self._inside[rows].take(edge[span], axis=1) > taken[rows, span]
            cloth += self._shell[rows].take(edge[span], axis=1)
            plane[rows, span] += cloth

    def fittings(self) -> Iterator[tuple[Sketch, np.ndarray]]:
        """A trolley's rails and wheels, each with its place. Their sketches have length along z and width along y."""
        if self.half[0] < 200 or self.rng.random() < 0.25:
            return
        gauge, metal = self.rng.uniform(50, 100), self.rng.choice(["aluminium", "aluminium", "steel"])
        radius, length, wheel_radius = self.rng.uniform(6, 10), 2 * self.half[0] - 70, self.rng.uniform(20, 30)
        end, face = self.rng.choice([-1, 1], 2)
        for side in (-1, 1):
            rail = Sketch(self.rng)
            rail.add(metal, box((0, 0, 0), (length, 2.4 * radius, 1.6 * radius), rounding=5))
            wall = 1.2 if metal == "steel" else 2.4
            rail.add("air", box((0, 0, 0), (length, 2.4 * radius - wall, 1.6 * radius - wall), rounding=4))
            yield rail, self.centre + self.rotation @ (0, face * (self.half[1] - WALL - radius), side * gauge)
            wheel = Sketch(self.rng)
            wheel.add("rubber", rod((0, -10, 0), (0, 10, 0), wheel_radius))
            wheel.add("steel", rod((0, -16, 0), (0, 16, 0), 3), rod((0, -4, 0), (0, 4, 0), 9))
            corner = self.half - (wheel_radius, wheel_radius + 1, 45)
            yield wheel, self.centre + self.rotation @ (corner * np.array([end, face, side]))

    def _draw_support(self) -> np.ndarray:
        """The (y, x) cross-section of what the bag rests on: a belt, a tray with side walls, or a curved couch."""
        _, height, width = self.shape
        y, x = np.ogrid[-self.belt : height - self.belt, -(width // 2) : width - width // 2]
        kind, density = self.rng.choice(["belt", "tray", "couch"], p=(0.5, 0.25, 0.25)), self.rng.uniform(250, 1100)
        half_width = width / 2 - 3
        if kind == "belt":
            return np.broadcast_to(self.rng.choice([45, density / 2]) * (abs(y - 2) <= 1), (height, width)).astype(
                np.int16
            )
        if kind == "tray":
            distance = rounded_intersection(abs(x) - half_width, y - 3.0, 12)
            return (density * np.exp(-((distance / 1.5) ** 2)) * (y > -self.rng.uniform(30, 100))).astype(np.int16)
        depth = y - 3 - self.rng.uniform(0, 14) * (1 - (x / half_width) ** 2)
        distance = np.maximum(abs(depth - 12) - 12, abs(x) - half_width + 1.5 * depth)
        return (density * np.exp(-((distance / 1.5) ** 2)) + 70 * (distance < 0)).astype(np.int16)

    def _draw_shell(self, distance: np.ndarray, level: np.ndarray) -> np.ndarray:
        uniform = self.rng.uniform
        density = uniform(350, 850) if self.rng.random() < 0.35 else uniform(70, 190)
        shell = density * np.exp(-(((distance + 2) / 1.3) ** 2))
        seam = (distance + 2.5) ** 2 / 3 + ((level - uniform(-0.6, 0.3) * self.half[1]) / uniform(2, 6)) ** 2
        frame = self.rng.choice([uniform(400, 900), uniform(400, 900), uniform(1500, 3500)])
        return (shell + frame * np.exp(-seam)).astype(np.int16)

    def _draw_clothes(self) -> tuple[np.ndarray, np.ndarray]:
        """Piles of rumpled layers: their cross-sections, and which column of them stands at each (z, x)."""
        rng, height, piles = self.rng, self.shape[1], 6
        y, column = np.ogrid[:height, :FOLDS]
        sections, weight = [], rng.uniform(0.4, 1.3) ** 1.3
        for _ in range(piles):
            garments = np.repeat(
                rng.uniform(20, 125, 2 * height) * rng.uniform(0.6, 1.35) * weight, rng.integers(12, 50, 2 * height)
            )
            layers = garments[:height] * np.clip(1 + 0.4 * _smooth_noise(rng, (height,), 3), 0, None)
            sag = 7 * _smooth_noise(rng, (FOLDS,), 70) + 22 * np.exp(-column / 40)
            top = self.belt - 2 * self.half[1] * rng.uniform(0.55, 1.15)
            layers *= np.clip((np.arange(height) - top) / 3, 0, 1)
            sections.append(np.interp(y - sag, np.arange(height), layers) * np.clip(column / 25, 0, 1))
        plan = np.stack(self._plan).astype(np.float32)
        plan += 9 * np.stack([_smooth_noise(rng, plan.shape[1:], 60) for _ in range(2)])
        seeds = (rng.uniform(-1, 1, (piles, 2)) * self.half[::2]).astype(np.float32)
        distances = np.stack([np.sqrt((plan[0] - u) ** 2 + (plan[1] - v) ** 2) for u, v in seeds])
        nearest, second = np.sort(distances, axis=0)[:2]
        fold = np.minimum(2 * (second - nearest), FOLDS - 1).astype(np.intp) + FOLDS * distances.argmin(0)
        return np.hstack(sections).astype(np.int16), fold


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], period: int) -> np.ndarray:
    noise = rng.standard_normal([side // period + 3 for side in shape])
    for axis, side in enumerate(shape):
        knots = np.eye(noise.shape[axis])
        weights = ndimage.zoom(knots, (side / len(knots), 1), order=2)
        noise = np.moveaxis(np.tensordot(weights, noise, (1, axis)), 0, axis)
    return noise
