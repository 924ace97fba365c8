"""Tools and other harmless metal with the bulk, the materials and often the outline of a weapon."""

import math

import numpy as np

from baggage_seg.simulate.assemblies import tube
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import block, box, plate, polygon, ring, rod, strip, turn


def hammer(s: Sketch) -> None:
    """A heavy head on a light or a steel handle: hammers, mallets, hatchets and picks."""
    length, head, radius, girth = s.between(130, 340), s.between(30, 70), s.between(9, 25), s.between(7, 17)
    material = s.pick("wood", "rubber", "polymer", "steel", "steel")
    if s.chance(0.65):
        s.add(material, rod((0, 0, 0), (length, 0, 0), *s.pick([girth], [girth, girth, 0.75 * girth, 0.6 * girth])))
    else:
        s.add(material, block(0, length, -girth, girth, girth * s.between(0.8, 1.7), s.pick(1, 6)))
    if s.chance(0.35):
        s.add("steel", rod((8, 0, 0), (length, 0, 0), girth * s.between(0.4, 0.7)))
    kind, offset = s.pick("block", "block", "drum", "claw", "blade"), s.pick(0, 0, s.between(0, 0.6)) * head
    if kind == "block":
        size = (2 * radius, 2 * head, radius * s.between(1.3, 2.2))
        s.add("steel", box((length, offset, 0), size, rounding=s.pick(0, 3, 6)))
    elif kind == "drum":
        radii = s.pick([radius], [radius, 0.7 * radius, radius, 0.5 * radius], [radius, radius, 3])
        s.add("steel", rod((length, offset - head, 0), (length, offset + head, 0), *radii))
    elif kind == "claw":
        claw = strip([(length, -5), (length - 3, head / 2), (length - s.between(5, 30), head)], [2 * radius, radius, 4])
        s.add(
            "steel", rod((length, -head, 0), (length, 12, 0), radius, 0.7 * radius, radius), plate(claw, 1.5 * radius)
        )
    else:
        blade = strip(
            [(length, -25), (length, head / 2), (length - 6, 1.5 * head)], [2 * radius, 2 * radius, 3.6 * radius]
        )
        s.add("steel", plate(blade, s.between(6, 14)), block(length - radius, length + radius, -25, 18, 24, 4))


def wrench(s: Sketch) -> None:
    """One heavy wrench, or a stack of spanners, with open jaws, rings, sockets or a hook."""
    count = s.pick(1, 1, 1, s.count(2, 4))
    length, thickness = s.between(110, 340), s.between(7, 26) if count == 1 else s.between(5, 8)
    kinds, size = (
        [s.pick("jaw", "jaw", "hook", "ring", "socket"), s.pick("jaw", "ring", "none", "none")],
        s.between(0.07, 0.15),
    )
    for index in range(count):
        end, first = length * (1 - 0.1 * index), len(s.parts)
        jaw = max(end * size, 13)
        shank = jaw * s.between(0.3, 0.6)
        s.add("steel", block(-end / 2, end / 2, -shank, shank, thickness * s.between(0.6, 1), s.pick(0, 3, 12)))
        for side, kind in zip((1, -1), kinds, strict=True):
            head = len(s.parts)
            if kind == "jaw":
                s.add("steel", plate(polygon((0, 0), jaw, s.pick(4, 12, 12)), thickness, rounding=2))
                s.cut(box((0.7 * jaw, 0, 0), (jaw * 1.5, jaw * s.between(0.6, 1), thickness + 3)))
            elif kind == "hook":
                hook = [(-2 * jaw, -0.6 * jaw), (0.9 * jaw, -0.6 * jaw), (1.1 * jaw, 0), (1.1 * jaw, 1.3 * jaw)]
                s.add(
                    "steel",
                    plate(strip(hook, 0.65 * jaw), thickness),
                    block(-jaw, 0, -jaw, 1.2 * jaw, thickness + 3, 2),
                )
            elif kind == "ring":
                s.add("steel", ring((jaw / 2, 0, 0), jaw * 0.7, min(thickness / 2, 0.4 * jaw)))
            elif kind == "socket":
                tube(s, "steel", [((0, 0, -thickness / 2), (0, 0, s.between(15, 55)))], 0.7 * jaw, 0.35 * jaw)
            s.move(head, (side * end / 2, 0, 0), turn((side < 0) * math.pi + s.pick(0, s.between(0, 0.5))))
        s.move(first, (0, 0, index * thickness))


def pliers(s: Sketch) -> None:
    """Two levers on a pivot: pliers, cutters, shears and tongs."""
    length, jaw, spread, thickness = s.between(80, 220), s.between(25, 100), s.between(12, 50), s.between(5, 18)
    heft, bow, gape = s.between(0.7, 1.6), s.pick(0.5, 0.9, 1.1), s.pick(2, s.between(2, 22))
    sleeve, crude, loops = s.pick("rubber", "polymer", None), s.chance(0.35), s.chance(0.2)
    for side in (-1, 1):
        path = [(-length, side * spread), (-length / 2, side * spread * bow), (0, 0)]
        path += [(jaw / 2, -side * max(7 * heft, gape * 0.6)), (jaw, -side * gape)]
        if sleeve:
            s.add(sleeve, plate(strip(path[:2], 10 * heft + 7), thickness + 6, rounding=6))
        if crude:
            s.add("steel", rod((*path[0], 0), (jaw, -side * spread * jaw / length, 0), 5.5 * heft))
        else:
            s.add(
                "steel", plate(strip(path, [heft * breadth for breadth in (7, 10, 22, 15, 6)]), thickness, rounding=2)
            )
        if loops:
            s.add(sleeve or "steel", ring((-length - 14, side * spread, 0), 15, 4))
    s.add("steel", rod((0, 0, -thickness / 2 - 2), (0, 0, thickness / 2 + 2), heft * s.between(5, 13)))


def hand_tool(s: Sketch) -> None:
    """Screwdrivers, chisels and files, side by side."""
    for index in range(s.count(1, 4)):
        handle, end, level = s.between(60, 115), s.between(50, 190), index * 27
        s.add(s.pick("polymer", "wood"), rod((-handle, level, 0), (0, level, 0), 11, 14, 13, 9))
        size = (end + handle / 2, s.between(5, 32), s.between(2.5, 12))
        s.add("steel", box((end / 2 - handle / 4, level, 0), size, rounding=s.pick(0, 4)))


def lock(s: Sketch) -> None:
    radius, stretch = (
        (s.between(10, 20), s.between(10, 40)) if s.chance(0.8) else (s.between(35, 55), s.between(70, 150))
    )
    s.add("steel", ring((stretch / 2, 0, 0), radius, s.between(2, 5) + radius / 9, stretch=stretch))
    size = (radius + s.between(12, 38), 2 * radius + s.between(14, 30), s.between(13, 34))
    s.add(s.pick("steel", "brass"), box((-radius / 2 - 3, 0, 0), size, rounding=s.between(2, 12)))
    s.add("brass", rod((-radius - 8, 0, 0), (0, 0, 0), 5), fill=0.6)


def chain(s: Sketch) -> None:
    wire = s.between(2, 4.5)
    for index in range(s.count(4, 12)):
        s.add("steel", ring((index * 6 * wire, 0, 0), 2.3 * wire, wire, axis=1 + index % 2, stretch=3.4 * wire))


def clamp(s: Sketch) -> None:
    length, depth = s.between(60, 190), s.between(40, 95)
    path = [(0, 0), (0, depth - 12), (12, depth), (length - 12, depth), (length, depth - 12), (length, -8)]
    s.add(s.pick("steel", "steel", "aluminium"), plate(strip(path, s.between(12, 26)), s.between(9, 22), rounding=3))
    end = length + s.between(25, 70)
    s.add("steel", rod((length / 3, 0, 0), (end, 0, 0), s.between(4, 8)), rod((end, -35, 0), (end, 35, 0), 3))


def dumbbell(s: Sketch) -> None:
    bar, radius, head = s.between(60, 120), s.between(18, 34), s.between(18, 45)
    s.add("steel", rod((0, 0, 0), (bar, 0, 0), s.between(8, 13)))
    s.add("steel", rod((-head, 0, 0), (0, 0, 0), radius), rod((bar, 0, 0), (bar + head, 0, 0), radius))


def gear(s: Sketch) -> None:
    radius, thickness = s.between(22, 65), s.between(6, 24)
    s.add("steel", plate(polygon((0, 0), radius, 2 * s.count(6, 14), teeth=s.pick(0, 7)), thickness))
    for u, v in polygon((0, 0), radius * 0.55, s.count(3, 6)):
        s.cut(rod((u, v, -thickness), (u, v, thickness), radius * 0.16))
    s.add("steel", rod((0, 0, -thickness), (0, 0, s.between(12, 70)), radius * 0.22))


def motor(s: Sketch) -> None:
    """A can with windings and a shaft, bare or in a housing, with a foot or a gearbox."""
    radius, length = s.between(15, 38), s.between(40, 110)
    if s.chance(0.6):
        size = np.array([length + s.between(25, 90), 2 * radius + s.between(8, 40), 2 * radius + s.between(8, 20)])
        s.add("polymer", box((length / 2, 0, 0), tuple(size), rounding=s.between(4, 30)))
        s.add("foam", box((length / 2, 0, 0), tuple(size - 5), rounding=s.between(20, 30)))
    tube(s, "steel", [((0, 0, 0), (length, 0, 0))], radius, s.between(2, 7))
    s.add("brass", rod((5, 0, 0), (length - 5, 0, 0), radius * s.between(0.4, 0.75)), fill=s.between(0.4, 1))
    s.add("steel", rod((-s.between(3, 25), 0, 0), (length + s.between(25, 90), 0, 0), s.between(3, 8)))
    if s.chance(0.5):
        start = s.pick(0, length)
        s.add(
            s.pick("steel", "aluminium"),
            block(start, start + s.between(15, 45), -radius - s.between(5, 45), 8, 1.3 * radius, 4),
        )


def flask(s: Sketch) -> None:
    """A steel bottle, vacuum flask, hip flask, mug or tin, empty or not."""
    wall, length, radius = s.pick(s.between(0.5, 1.5), s.between(1, 3.5)), s.between(60, 260), s.between(18, 45)
    filling = s.pick("air", "liquid", "liquid", "paper")
    if s.chance(0.65):
        neck = radius * s.pick(1, s.between(0.35, 0.8))
        radii = [radius] * 6 + [neck, neck]
        s.add("steel", rod((0, 0, 0), (length, 0, 0), *radii))
        s.add(filling, rod((wall + 1, 0, 0), (length - wall, 0, 0), *(value - wall for value in radii)))
        if s.chance(0.2):
            s.add("steel", ring((length / 2, radius + 10, 0), 16, 3, stretch=length / 5))
    else:
        size, rounding = np.array([length * 0.7 + 20, 2.4 * radius, s.between(20, 50)]), s.between(3, 14)
        s.add("steel", box((0, 0, 0), tuple(size), rounding=rounding))
        s.add(filling, box((0, 0, 0), tuple(size - 2 * wall), rounding=rounding))
        if s.chance(0.5):
            s.add("steel", rod((size[0] / 2, 0, 0), (size[0] / 2 + 15, 0, 0), 9))


def _cells(s: Sketch, counts: tuple[int, int, int], radius: float, length: float) -> None:
    pitch, can = 2 * radius + s.pick(0.3, s.between(0.3, 3)), s.pick(0, s.between(0.3, 0.7))
    for row, run, layer in np.ndindex(counts):
        u, v, w = row * pitch, run * (length + 1), layer * pitch
        if can:
            s.wrap("steel", rod((u, v, w), (u, v + length, w), radius))
        s.add("battery", rod((u, v + can, w), (u, v + length - can, w), radius - can))


def batteries(s: Sketch) -> None:
    """Rows of cells, which are longer or fatter than most cartridges, and lighter."""
    radius, length = s.pick((5.2, 44), (7.2, 50), (7.2, 50), (9, 65), (9, 65), (13, 50), (16.5, 61))
    _cells(s, (s.count(2, 8 if radius < 10 else 4), s.pick(1, 1, 2), s.pick(1, 1, 2)), radius, length)


def battery_pack(s: Sketch) -> None:
    """A power bank or a tool's battery. Its pouch cells show as a block, lighter than one of cartridges."""
    size = np.array([s.between(55, 150), s.between(35, 75), s.pick(s.between(8, 22), s.between(22, 48), 36)])
    if s.chance(0.7):
        s.wrap("polymer", box((0, 0, 0), tuple(size + s.between(3, 8)), rounding=6), fill=s.between(0.3, 1))
    s.add("battery", box((0, 0, 0), tuple(size), rounding=s.between(1, 8)))


def laptop(s: Sketch) -> None:
    length, height, width = s.between(240, 340), s.between(170, 230), s.between(20, 28)
    s.wrap(s.pick("polymer", "aluminium"), box((0, 0, 0), (length, height, width), rounding=4))
    s.add("foam", box((0, 0, 0), (length - 3, height - 3, width - 3)), fill=2)
    s.add("circuit", box((0, height / 5, -3), (length * 0.8, height * 0.45, 2)))
    s.add("glass", box((0, 0, width / 2 - 3), (length - 12, height - 12, 2)))
    for _ in range(s.count(2, 6)):
        centre = (length * s.between(-0.35, 0.35), height * s.between(0, 0.35), 0)
        s.add(s.pick("steel", "brass"), box(centre, (s.between(10, 70), s.between(8, 45), s.between(2, 7))), fill=0.6)
    first = len(s.parts)
    _cells(s, (s.count(1, 3), 3, 1), 9, 65)
    s.move(first, (-100, -height / 2 + 52, 0), turn(-math.pi / 2))


def power_tool(s: Sketch) -> None:
    """A drill, a glue gun or a hair dryer: a motor in a shell, above a pistol grip."""
    length, radius, drop, is_drill = s.between(110, 200), s.between(21, 38), s.between(85, 150), s.chance(0.65)
    top, depth, width = length * s.between(0.15, 0.55), s.between(32, 48), s.between(28, 40)
    foot, wall, taper = top - s.between(-5, 45), s.between(2, 4), s.pick(1, 0.8, 0.6)
    path = [(top, 0), (foot, -drop)]
    s.add(
        "polymer",
        plate(strip(path, depth), width, rounding=14),
        rod((0, 0, 0), (length, 0, 0), radius, radius, taper * radius),
    )
    inner = radius - wall
    s.add(
        "foam",
        plate(strip(path, depth - 2 * wall), width - 2 * wall, rounding=11),
        rod((3, 0, 0), (length, 0, 0), inner, inner, taper * radius - wall),
    )
    s.add("steel", rod((15, 0, 0), (s.between(50, 85), 0, 0), radius * s.between(0.5, 0.85)), fill=s.between(0.6, 1))
    s.add("brass", rod((75, 0, 0), (length - 5, 0, 0), radius * s.between(0.3, 0.6)), fill=0.6 if is_drill else 0.1)
    if is_drill:
        chuck = s.between(9, 21)
        s.add("steel", rod((length, 0, 0), (length + s.between(25, 55), 0, 0), chuck, chuck, chuck * s.pick(0.55, 1)))
        s.add("steel", rod((8, 0, 0), (length + s.between(30, 110), 0, 0), s.between(2.5, 5)))
    if is_drill and s.chance(0.75):
        cells = s.count(3, 5)
        s.wrap("polymer", box((foot + 8, -drop - 12, 0), (19 * cells + 9, 28, 72), rounding=6))
        places = [foot + 8 + 19 * (index - (cells - 1) / 2) for index in range(cells)]
        if s.chance(0.4):
            s.add("battery", *(rod((u, -drop - 12, -32), (u, -drop - 12, 32), 9) for u in places))
        else:
            s.add(
                "battery",
                box((foot + 8, -drop - 12, 0), (19 * cells, s.between(18, 40), s.between(40, 64)), rounding=4),
            )


def small_metal(s: Sketch) -> None:
    """Bolts, a set of sockets in rising sizes, or a roll of coins."""
    kind, radius, length = s.pick("bolts", "sockets", "coins"), s.between(5, 9), s.between(35, 90)
    if kind == "coins":
        s.add("brass", rod((0, 0, 0), (length, 0, 0), radius + 4))
        return
    u = 0.0
    for _ in range(s.count(3, 7)):
        if kind == "bolts":
            first = len(s.parts)
            s.add(
                "steel",
                rod((0, -length / 2, 0), (0, length / 2, 0), radius * 0.55),
                rod((0, length / 2 - 6, 0), (0, length / 2, 0), radius * 1.1),
            )
            s.move(first, (u, s.between(-15, 15), s.between(-4, 4)), turn(s.pick(0, math.pi) + s.between(-0.5, 0.5)))
        else:
            radius += 1.2
            s.add("steel", rod((u, 0, 0), (u, length / 2, 0), radius))
            s.cut(rod((u, -2, 0), (u, length / 2 + 2, 0), radius - 2.5))
        u += 2 * radius + 2
