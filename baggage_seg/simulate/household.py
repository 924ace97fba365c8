"""Household clutter with thin or scattered metal, which a saturating scanner shows as bright as a firearm."""

import math

import numpy as np

from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import Coordinates, Solid, block, box, ring, rod, turn


def can(s: Sketch) -> None:
    """A food, drink or spray can with rolled rims, partly filled."""
    material, wall = s.pick(("steel", s.between(0.2, 0.9)), ("steel", s.between(0.2, 0.9)), ("aluminium", 0.6))
    radius, length = s.between(17, 42), s.between(45, 210)
    s.add(material, rod((0, 0, 0), (length, 0, 0), radius))
    s.add("air", rod((wall, 0, 0), (length - wall, 0, 0), radius - wall))
    depth = 2 * radius * s.between(0.1, 1)
    inside, surface = rod((1, 0, 0), (length - 1, 0, 0), radius - 1), depth - radius
    contents = Solid(inside.low, inside.high, lambda at: np.maximum(inside.distance(at), at[1] - surface))
    s.add("liquid", contents, fill=s.between(0.5, 1.1))
    s.add(material, *(ring((end, 0, 0), radius, s.between(0.8, 2), axis=0) for end in (0, length)))
    if s.chance(0.5):
        s.add(material, rod((length, 0, 0), (length + 12, 0, 0), radius, 13), fill=s.between(0.1, 0.4))
        s.add("steel", ring((length + 12, 0, 0), 13, 1.8, axis=0))
        s.add("polymer", rod((length + 12, 0, 0), (length + 28, 0, 0), 8))


def coiled_cable(s: Sketch) -> None:
    """A bundle of loops with plugs, and sometimes a power adapter."""
    radius, stretch, wire = s.between(12, 50), s.between(0, 170), s.between(1.2, 3.5)
    material, fill = s.pick(("circuit", 1), ("battery", 1), ("brass", s.between(0.2, 0.6)))
    for _ in range(s.count(4, 11)):
        first = len(s.parts)
        s.add(material, ring((0, 0, 0), radius * s.between(0.6, 1.1), wire, stretch=stretch), fill=fill)
        s.move(first, (s.between(-12, 12), s.between(-7, 7), s.between(-12, 12)), turn(s.between(-0.2, 0.2)))
    for side in (-1, 1)[: s.count(1, 2)]:
        centre = np.array([side * (stretch / 2 + radius) * s.between(0.3, 1), side * radius, 0])
        size = np.array([s.between(25, 70), s.between(14, 40), s.between(10, 28)])
        s.add("polymer", box(centre, size, rounding=5))
        s.add("brass", box(centre, size * s.between(0.3, 0.75)), fill=s.between(0.3, 1))


def studs(s: Sketch) -> None:
    """Studs, snaps, rivets or eyelets on a strip of leather, and sometimes a buckle."""
    length, height, radius = s.between(80, 240), s.between(20, 110), s.between(3, 9)
    s.add("leather", block(0, length, 0, height, 3), fill=s.between(0.2, 1))
    rows, columns, is_regular = s.count(1, 3), s.count(2, 7), s.chance(0.5)
    for row, column in np.ndindex(rows, columns):
        u, v = (column + 0.5) * length / columns, (row + 0.5) * height / rows
        if not is_regular:
            u, v = s.between(0, length), s.between(0, height)
        s.add(s.pick("steel", "brass"), rod((u, v, -2), (u, v, s.between(2, 8)), radius, radius * s.between(0.5, 1)))
    if s.chance(0.4):
        s.add("steel", ring((-12, height / 2, 0), s.between(12, 26), s.between(2, 4), stretch=s.between(0, 25)))


def sheet_metal_housing(s: Sketch) -> None:
    """A power supply, disk drive, tin or case: thin walls, empty or around boards and components."""
    size, wall = np.array([s.between(70, 190), s.between(45, 140), s.between(18, 75)]), s.between(0.4, 2.5)
    rounding = s.pick(0, 2, s.between(2, 10))
    s.add(s.pick("steel", "steel", "steel", "aluminium"), box((0, 0, 0), size, rounding=rounding))
    opening = s.pick(0, 0, 0, 2 * wall)
    s.add("air", box((0, 0, opening), size - 2 * wall, rounding=rounding))
    if s.chance(0.4):  # beam hardening raises the interior
        s.add("foam", box((0, 0, 0), size - 2 * wall - 1, rounding=rounding), fill=s.between(1, 5))
    if s.chance(0.7):
        s.add("circuit", box((0, 0, size[2] * s.between(-0.35, 0.35)), (size[0] - 8, size[1] - 8, 2)))
    for _ in range(s.pick(0, s.count(1, 9), s.count(1, 9))):
        extent = size * [s.between(0.04, 0.35), s.between(0.05, 0.35), s.between(0.1, 0.7)]
        centre = (size - extent) * s.rng.uniform(-0.45, 0.45, 3)
        material = s.pick("steel", "brass", "aluminium", "battery", "circuit")
        s.add(material, box(centre, extent, rounding=s.pick(0, 10)), fill=s.between(0.4, 1))


def folded_cloth(s: Sketch) -> None:
    """A crumpled garment: thin sheets along the level sets of a random wave pattern."""
    bundle = box((0, 0, 0), (s.between(80, 170), s.between(60, 120), s.between(25, 50)), rounding=20)
    pitch, thickness = s.between(6, 14), s.between(1, 2.5)
    frequencies, phases = s.rng.uniform(0.04, 0.14, 3).tolist(), s.rng.uniform(0, 2 * math.pi, 3).tolist()

    def get_distance(at: Coordinates) -> np.ndarray:
        u, v, w = (np.sin(at[axis] * frequencies[axis] + phases[axis]) for axis in range(3))
        level = at[2] + 12 * (u + v * (u + w))
        return np.maximum(bundle.distance(at), np.abs(level % pitch - pitch / 2) - thickness)

    s.add("foam", Solid(bundle.low, bundle.high, get_distance), fill=s.between(1, 3))


def pocket_tool(s: Sketch) -> None:
    """A multi-tool, stapler or utility cutter: layers of sheet metal on rivets."""
    length, height, gap = s.between(70, 170), s.between(14, 34), s.between(3, 7)
    layers = s.count(2, 4)
    if s.chance(0.5):
        s.add(
            "polymer", box((length / 2, 0, gap * (layers - 1) / 2), (length, height + 5, gap * layers + 5), rounding=6)
        )
    for layer in range(layers):
        first = len(s.parts)
        s.add("steel", block(0, length * s.between(0.7, 1), -height / 2, height / 2, s.between(1, 3.5), 1))
        s.move(first, (0, 0, layer * gap), turn(s.pick(0, 0, s.between(0, 0.35))))
    s.add("steel", *(rod((u, 0, -1), (u, 0, gap * (layers - 1) + 1), 3) for u in (7, 0.65 * length)))
