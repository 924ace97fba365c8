"""Cartridges, and the magazines and boxes that hold them."""

import math
from dataclasses import dataclass

import numpy as np

from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import Point, box, plate, polygon, rod, strip, turn


@dataclass(frozen=True)
class Calibre:
    radius: float
    length: float
    bullet_radius: float


def pistol_calibre(s: Sketch) -> Calibre:
    radius = s.between(3.8, 6.3)
    return Calibre(radius, radius * s.between(4.9, 6.2) + s.pick(0, 0, s.between(0, 12)), radius - 0.4)


def rimfire_calibre(s: Sketch) -> Calibre:
    radius = s.between(2.8, 3.4)
    return Calibre(radius, s.between(18, 33), radius - 0.1)


def rifle_calibre(s: Sketch) -> Calibre:
    radius = s.between(4.7, 6)
    return Calibre(radius, s.between(52, 84), radius * s.between(0.6, 0.7))


def cartridge(s: Sketch, centre: Point, calibre: Calibre, *, angle: float = 0.0) -> None:
    heading = np.array([math.cos(angle), math.sin(angle), 0]) * calibre.length
    base = centre - heading / 2
    radius, bullet = calibre.radius, calibre.bullet_radius
    s.add("brass", rod(base, base + 0.68 * heading, radius, radius, radius, radius, bullet + 0.4))
    s.add("powder", rod(base + 0.13 * heading, base + 0.55 * heading, radius - 0.8))
    s.add(
        "lead",
        rod(
            base + 0.56 * heading,
            base + heading,
            bullet,
            bullet,
            0.9 * bullet,
            (0.2 if calibre.length > 45 else 0.5) * bullet,
        ),
    )


def magazine(
    s: Sketch, top: Point, length: float, calibre: Calibre, *, rake: float, curve: float = 0.0, columns: int = 2
) -> None:
    """Hangs from ``top``, leaning back by ``rake`` and bending forward by ``curve`` (radians)."""
    steps = np.linspace(0, length, 7)
    angles = curve * (steps[1:] / length) - rake
    path = np.vstack([(0, 0), np.cumsum(np.stack([np.sin(angles), -np.cos(angles)], 1) * length / 6, 0)]) + top[:2]
    material = s.pick("steel", "steel", "polymer", "aluminium")
    wall = 0.9 if material == "steel" else 1.8
    depth, width = calibre.length * math.cos(rake) + 1, calibre.radius * (2 + 1.5 * (columns - 1)) + 0.5
    s.add(material, plate(strip(path, depth + 2 * wall), width + 2 * wall, rounding=2))
    s.add("hollow", plate(strip(path, depth), width))

    def at(distance: float, side: float = 0.0) -> Point:
        return float(np.interp(distance, steps, path[:, 0])), float(np.interp(distance, steps, path[:, 1])), side

    pitch = 2 * calibre.radius / math.cos(rake) * (1 if columns == 1 else 0.56)
    rounds = int(max(length - 22, 0) / pitch * s.pick(0, 1, 1, 1, s.between(0.2, 1)))
    for index in range(rounds):
        distance = calibre.radius + index * pitch
        side = (index % 2 - 0.5) * 1.5 * calibre.radius * (columns - 1)
        cartridge(s, at(distance, side), calibre, angle=curve * distance / length)
    turns = [at(distance) for distance in np.linspace(rounds * pitch + 10, length - 2, 9)]
    spring = [(u + (index % 2 - 0.5) * 0.7 * depth, v, 0) for index, (u, v, _) in enumerate(turns)]
    s.add("steel", *(rod(spring[index], spring[index + 1], 0.8) for index in range(8)))
    s.add("powder", plate(strip([at(rounds * pitch + 5)[:2], at(rounds * pitch + 12)[:2]], depth - 1), width))
    floor = strip([at(length - s.between(2, 6))[:2], at(length)[:2]], depth + 7)
    s.add(s.pick("polymer", material), plate(floor, width + 5))


def spare_magazine(s: Sketch) -> None:
    if s.chance(0.35):
        magazine(s, (0, 0), s.between(80, 230), rifle_calibre(s), rake=0, curve=s.between(0, 0.8))
    else:
        length = s.between(70, 135) if s.chance(0.75) else s.between(150, 240)
        magazine(s, (0, 0), length, pistol_calibre(s), rake=s.between(0, 0.35), columns=s.pick(1, 2, 2))


def _any_calibre(s: Sketch) -> Calibre:
    return s.pick(pistol_calibre, pistol_calibre, pistol_calibre, rifle_calibre, rimfire_calibre)(s)


def _carton(s: Sketch) -> None:
    """Close round what is drawn so far, and often all but invisible."""
    low, high = s.bounds()
    centre, size, strength = tuple((low + high) / 2), high - low + s.between(1, 5), s.pick(0.05, 0.2, 0.5, 1)
    contents, s.parts = s.parts, []
    s.wrap(s.pick("paper", "paper", "polymer"), box(centre, tuple(size + 3), rounding=1), fill=strength)
    s.wrap(s.pick("foam", "foam", "paper"), box(centre, tuple(size)), fill=strength)
    s.parts += contents


def _rows(s: Sketch, calibre: Calibre, counts: tuple[int, int, int], gap: float, *, head_to_toe: bool) -> None:
    """Upright cartridges in rows, columns and layers. They may be staggered, and the last may be used up."""
    pitch, staggered = 2 * calibre.radius + gap, gap < 1 and s.chance(0.3)
    places = list(np.ndindex(counts))
    if s.chance(0.2):
        places = places[: max(int(len(places) * s.between(0.5, 1)), 4)]
    for row, column, layer in places:
        u, w = (row + 0.5 * staggered * (column % 2)) * pitch, column * pitch * (0.87 if staggered else 1)
        flipped = head_to_toe and (row + column) % 2 == 1
        cartridge(s, (u, layer * (calibre.length + 0.5), w), calibre, angle=math.pi / 2 * (-1 if flipped else 1))


def ammunition_tray(s: Sketch) -> None:
    """20 to 50 cartridges that stand apart."""
    rows, columns = s.pick((10, 5), (10, 5), (5, 5), (5, 4), (10, 2), (8, 5), (6, 4), (10, 3), (6, 6), (7, 4))
    calibre = s.pick(pistol_calibre, pistol_calibre, _any_calibre)(s)
    _rows(s, calibre, (rows, columns, 1), s.between(1, 5.5), head_to_toe=False)
    _carton(s)


def ammunition_box(s: Sketch) -> None:
    """Packed tight, upright or head to toe, in one to three layers."""
    calibre = _any_calibre(s)
    layers = 1 if calibre.length > 45 else s.pick(1, 1, 1, 2, 2, 3)
    counts = s.count(4, 10 if layers < 3 else 6), s.count(2, 6 if layers == 1 else 5), layers
    _rows(s, calibre, counts, s.between(-0.4, 1), head_to_toe=s.chance(0.5))
    _carton(s)


def rimfire_box(s: Sketch) -> None:
    """Cartridges too small and too close for a scanner to part: often just a rounded block."""
    if s.chance(0.45):
        counts = s.count(7, 12), s.count(4, 7), s.pick(1, 1, 2)
        _rows(s, rimfire_calibre(s), counts, s.between(-0.6, 0.3), head_to_toe=s.chance(0.6))
    else:
        size = np.array([s.between(48, 90), s.between(18, 34), s.between(28, 52)]) * s.pick(1, 1, s.between(1, 1.45))
        s.add(s.pick("brass", "lead"), box((0, 0, 0), tuple(size), rounding=s.between(1.5, 8)), fill=s.between(0.6, 1))
    _carton(s)


def rifle_box(s: Sketch) -> None:
    counts = s.pick((10, 2, 1), (10, 2, 1), (10, 1, 1), (5, 2, 1), (7, 3, 1), (5, 4, 1), (12, 2, 1))
    _rows(s, rifle_calibre(s), counts, s.pick(0, s.between(0, 4)), head_to_toe=s.chance(0.4))
    _carton(s)


def shotgun_shells(s: Sketch) -> None:
    radius, length, head_to_toe = s.between(7, 10.5), s.between(55, 70), s.chance(0.6)
    head, shot = s.between(0.1, 0.28), s.between(0.5, 0.68)
    for row, column in np.ndindex(s.count(3, 5), s.pick(1, 2, 2, 3, 5)):
        base = length * (head_to_toe and (row + column) % 2 == 1)
        ends = [
            (2 * radius * row, abs(base - share * length), 2 * radius * column) for share in (0, head, shot, 0.96, 1)
        ]
        s.add("polymer", rod(ends[0], ends[4], radius))
        s.add("brass", rod(ends[0], ends[1], radius), fill=0.6)
        s.add("lead", rod(ends[2], ends[3], radius - 1), fill=0.7)
    _carton(s)


def speedloaders(s: Sketch) -> None:
    calibre, chambers = pistol_calibre(s), s.count(5, 8)
    orbit = (calibre.radius + 1) / math.sin(math.pi / chambers)
    for index in range(s.count(1, 3)):
        u = index * 2 * (orbit + calibre.radius + 1)
        s.wrap("polymer", rod((u, -calibre.length / 2 - 10, 0), (u, 3 - calibre.length / 2, 0), orbit + calibre.radius))
        for along, across in polygon((u, 0), orbit, chambers):
            cartridge(s, (along, 0, across), calibre, angle=math.pi / 2)


def ammunition_clips(s: Sketch) -> None:
    calibre, rounds = rifle_calibre(s), s.pick(5, 8, 10)
    _rows(s, calibre, (rounds, s.count(1, 3), 1), 0, head_to_toe=False)
    low, high = s.bounds()
    s.add(
        "steel", box(((low[0] + high[0]) / 2, low[1], (low[2] + high[2]) / 2), (high[0] - low[0], 3, high[2] - low[2]))
    )


def ammunition_tin(s: Sketch) -> None:
    s.pick(loose_ammunition, rifle_box, ammunition_box)(s)
    low, high = s.bounds()
    contents, s.parts = s.parts, []
    centre, size = tuple((low + high) / 2), high - low + s.between(2, 8)
    s.wrap("steel", box(centre, tuple(size + 2), rounding=5), fill=s.between(0.15, 0.6))
    s.wrap("foam", box(centre, tuple(size), rounding=4))
    s.parts += contents


def loose_ammunition(s: Sketch) -> None:
    """A heap, each cartridge against the last."""
    calibre, disorder = _any_calibre(s), s.between(0, 0.6)
    count = s.count(4, 8) + 4 * (calibre.radius < 3.5)
    for layer, run in np.ndindex(s.count(1, 4), 1 if calibre.length > 45 else s.count(1, 2)):
        first = len(s.parts)
        for index in range(count):
            centre = (s.between(-7, 7), (index - count / 2) * (1.9 + disorder) * calibre.radius, s.between(-1, 1))
            cartridge(s, centre, calibre, angle=s.pick(0, math.pi) + s.between(-disorder, disorder))
        s.move(first, (run * calibre.length, 0, layer * 1.85 * calibre.radius), turn(s.between(0, math.pi)))
