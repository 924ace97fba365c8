"""Solids as signed distances in millimetres, negative inside.

Points are (length, height, width) in an object's own frame. The three coordinates arrive as open
grids, so a solid that lies along an axis does most of its arithmetic in one or two dimensions.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Point = Sequence[float] | np.ndarray
Coordinates = Sequence[np.ndarray]


@dataclass(frozen=True, eq=False)
class Solid:
    """A distance function, and the corners of a box that holds everything inside it."""

    low: np.ndarray
    high: np.ndarray
    distance: Callable[[Coordinates], np.ndarray]


def rounded_intersection(first: np.ndarray, second: np.ndarray, rounding: float) -> np.ndarray:
    """The distance to what is inside both, where they meet at a right angle."""
    sharp = np.maximum(first, second)
    if not rounding:
        return sharp
    outside = np.sqrt(np.maximum(first + rounding, 0) ** 2 + np.maximum(second + rounding, 0) ** 2)
    return outside + np.minimum(sharp, -rounding)


def box(centre: Point, size: Point, *, rounding: float = 0.0) -> Solid:
    half = np.divide(size, 2)
    rounding = min(rounding, float(half.min()))

    def distance(at: Coordinates) -> np.ndarray:
        u, v, w = (np.abs(at[axis] - float(centre[axis])) - float(half[axis]) for axis in range(3))
        return rounded_intersection(rounded_intersection(u, v, rounding), w, rounding)

    return Solid(centre - half, centre + half, distance)


def plate(outline: Sequence[Point], width: float, *, at: float = 0.0, rounding: float = 0.0) -> Solid:
    """A polygon of (length, height) corners, ``width`` thick about the plane ``at``."""
    corners = [(float(u), float(v)) for u, v in outline]
    half = float(width) / 2

    def distance(grid: Coordinates) -> np.ndarray:
        u, v, w = grid
        nearest, inside = np.full((u + v).shape, np.inf, np.float32), np.zeros((u + v).shape, bool)
        for (u0, v0), (u1, v1) in zip(corners, corners[1:] + corners[:1], strict=True):
            du, dv = u1 - u0, v1 - v0
            along = np.clip(((u - u0) * du + (v - v0) * dv) / (du**2 + dv**2 + 1e-9), 0, 1)
            nearest = np.minimum(nearest, (u - u0 - along * du) ** 2 + (v - v0 - along * dv) ** 2)
            if dv:
                inside ^= ((v0 > v) != (v1 > v)) & (u < u0 + (v - v0) * du / dv)
        flat = np.where(inside, -np.sqrt(nearest), np.sqrt(nearest))
        return rounded_intersection(flat, np.abs(w - float(at)) - half, min(float(rounding), half))

    return Solid(np.append(np.min(corners, 0), at - half), np.append(np.max(corners, 0), at + half), distance)


def rod(start: Point, end: Point, *radii: float) -> Solid:
    """A turned piece with flat ends. Its radius passes through ``radii`` at even steps."""
    length = math.dist(start, end)
    axis = np.subtract(end, start) / length
    stations = np.linspace(0, length, len(radii))

    def distance(at: Coordinates) -> np.ndarray:
        offsets = [at[i] - float(start[i]) for i in range(3)]
        along = sum((offsets[i] * float(axis[i]) for i in range(3) if axis[i]), np.float32(0))
        across = [offsets[i] - along * float(axis[i]) if axis[i] else offsets[i] for i in range(3) if abs(axis[i]) < 1]
        radial = np.sqrt(sum(part**2 for part in across))
        radius = np.interp(along, stations, radii).astype(np.float32) if len(radii) > 1 else float(radii[0])
        return np.asarray(np.maximum(radial - radius, np.abs(along - length / 2) - length / 2))

    reach = max(radii) * np.sqrt(np.maximum(1 - axis**2, 0))
    return Solid(np.minimum(start, end) - reach, np.maximum(start, end) + reach, distance)


def ring(centre: Point, radius: float, wire: float, *, axis: int = 2, stretch: float = 0.0) -> Solid:
    """A torus about ``axis``, of wire radius ``wire``. ``stretch`` pulls it into a chain link."""
    long, short = (i for i in range(3) if i != axis)

    def distance(at: Coordinates) -> np.ndarray:
        offsets = [at[i] - float(centre[i]) for i in range(3)]
        radial = np.hypot(np.maximum(np.abs(offsets[long]) - float(stretch) / 2, 0), offsets[short])
        return np.sqrt((radial - float(radius)) ** 2 + offsets[axis] ** 2) - float(wire)

    reach = np.full(3, radius + wire, float)
    reach[axis] = wire
    reach[long] += stretch / 2
    return Solid(centre - reach, centre + reach, distance)


def sampled(distances: np.ndarray) -> Solid:
    """From whole distances indexed (width, height, length), 0 or less inside. It cannot be `moved`."""

    def distance(at: Coordinates) -> np.ndarray:
        w, v, u = (np.clip(at[2 - axis], 0, side - 1).astype(np.intp) for axis, side in enumerate(distances.shape))
        return distances[w, v, u] - np.float32(0.5)

    return Solid(np.ones(3), np.array(distances.shape[::-1]) - 2.0, distance)


def moved(solid: Solid, matrix: np.ndarray, shift: Point) -> Solid:
    """``solid`` with each point ``p`` at ``matrix @ p + shift``. A stretch must be mild: distances ignore it."""
    inverse = np.linalg.inv(matrix).round(9).tolist()

    def distance(at: Coordinates) -> np.ndarray:
        offsets = [at[i] - float(shift[i]) for i in range(3)]
        return solid.distance([np.asarray(sum(offsets[i] * row[i] for i in range(3) if row[i])) for row in inverse])

    corners = np.array(list(itertools.product(*zip(solid.low, solid.high, strict=True)))) @ matrix.T + shift
    return Solid(corners.min(0), corners.max(0), distance)


def turn(angle: float) -> np.ndarray:
    """The matrix that turns length towards height."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def block(start: float, end: float, bottom: float, top: float, width: float, rounding: float = 0.0) -> Solid:
    """A box about the plane of width 0, by its faces."""
    return box(((start + end) / 2, (bottom + top) / 2, 0), (end - start, top - bottom, width), rounding=rounding)


def polygon(centre: Point, radius: float, sides: int, *, teeth: float = 0.0) -> list[Point]:
    """A regular outline for `plate`. ``teeth`` sinks every other corner, which makes a gear."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    radii = radius - teeth * (np.arange(sides) % 2)
    return list(zip(centre[0] + radii * np.cos(angles), centre[1] + radii * np.sin(angles), strict=True))


def strip(path: Sequence[Point] | np.ndarray, breadth: float | Sequence[float]) -> list[Point]:
    """The outline, for `plate`, of a band that follows a (length, height) path."""
    points = np.asarray(path, float)
    heading = np.gradient(points, axis=0)
    normal = heading[:, ::-1] * (1, -1) / np.linalg.norm(heading, axis=1, keepdims=True)
    side = normal * np.reshape(breadth, (-1, 1)) / 2
    return [*(points + side), *(points - side)[::-1]]
