"""Harmless metal of no particular kind: rods, tubes and blocks joined together, with the bulk of a gun."""

import itertools
import math

import numpy as np
from scipy.spatial.transform import Rotation

from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import Point, block, box, plate, polygon, ring, rod, strip

# A bracket's arms: where each joins the length, and where it starts and ends across it.
ARMS: list[list[Point]] = [
    [(0, 0, 1)],
    [(0, 0, 1)],
    [(0, -0.6, 0.6)],
    [(0.5, 0, 1)],
    [(0, 0, 1), (1, 0, 1)],
    [(0, 0, 1), (1, 0, -1)],
]


def tube(s: Sketch, material: str, legs: list[tuple[Point, Point]], radius: float, wall: float) -> None:
    """A narrow bore may fill in, as a gun's does. A wide one stays open."""
    s.add(material, *(rod(*leg, radius) for leg in legs))
    if radius - wall > 1:
        s.add("air" if radius - wall > 6.5 else "hollow", *(rod(*leg, radius - wall) for leg in legs))


def _member(s: Sketch, material: str, length: float, girth: float) -> None:
    """One piece along the length axis, from 0."""
    start, end, kind = (
        (0, 0, 0),
        (length, 0, 0),
        s.pick("rod", "rod", "turned", "tube", "tube", "block", "block", "slab", "ring"),
    )
    if kind == "rod":
        s.add(material, rod(start, end, girth / 2))
    elif kind == "turned":
        s.add(material, rod(start, end, *(girth * s.between(0.25, 0.65) for _ in range(s.count(2, 5)))))
    elif kind == "tube":
        tube(s, material, [(start, end)], girth * 0.6, s.between(1.5, 0.4 * girth + 1.5))
    elif kind == "ring":
        radius = min(s.between(12, 32), length / 2)
        s.add(material, ring((radius, 0, 0), radius, s.between(2.5, 8)), rod((2 * radius - 1, 0, 0), end, girth / 3))
    else:
        height, width = (girth * s.between(0.7, 1.4), girth) if kind == "block" else (1.7 * girth, s.between(4, 13))
        s.add(material, block(0, length, -height / 2, height / 2, width, s.pick(0, 2, s.between(2, 10))))
        if kind == "block" and s.chance(0.3):
            s.add("hollow", block(4, length, 3 - height / 2, height / 2 - 3, max(width - 6, 2)))


def assembly(s: Sketch) -> None:
    """Members that branch from each other: square, at any angle in a plane, or at any angle at all."""
    style, scale = s.pick("square", "flat", "free", "free", "free"), s.between(0.75, 1.25)
    spines: list[tuple[np.ndarray, np.ndarray]] = []
    for index in range(s.count(2, 7)):
        length = scale * (s.between(35, 135) if index else s.between(90, 220))
        material = s.pick("steel", "steel", "steel", "steel", "brass", "aluminium", "polymer") if index else "steel"
        first = len(s.parts)
        _member(s, material, length, scale * s.between(11, 38))
        matrix, start = np.eye(3), np.zeros(3)
        if index:
            if style == "square":
                matrix = Rotation.from_euler("xyz", s.rng.integers(4, size=3) * math.pi / 2).as_matrix()
            elif style == "flat":
                matrix = Rotation.from_euler("z", s.between(0, 2 * math.pi)).as_matrix()
            else:
                matrix = Rotation.from_quat(s.rng.standard_normal(4)).as_matrix()
            root, span = s.pick(spines[0], *spines)
            start = root + span * s.pick(0, 1, s.between(0, 1), s.between(0, 1))
            start -= matrix[:, 0] * length * s.pick(0, 0, s.between(0, 0.5))
            s.move(first, tuple(start), matrix)
        spines.append((start, matrix[:, 0] * length))


def bracket(s: Sketch) -> None:
    """An L, a T, a U or a Z of bar or rod: brackets, keys, cranks, handles and squares."""
    length, arm = s.between(80, 280), s.between(35, 140)
    lean = s.pick(0, 0, s.between(-0.7, 0.7)) * arm
    legs: list[tuple[Point, Point]] = [((0, 0, 0), (length, 0, 0))]
    for joint, start, end in s.pick(*ARMS):
        legs.append(((joint * length + start * lean, start * arm, 0), (joint * length + end * lean, end * arm, 0)))
    is_round, girth, width = s.chance(0.45), s.between(8, 32), s.between(5, 32)
    for leg in legs:
        breadth = girth * s.pick(1, 1, s.between(0.6, 1.4))
        if is_round:
            s.add("steel", rod(*leg, breadth / 2), box(leg[0], (breadth,) * 3, rounding=breadth))
        else:
            s.add("steel", plate(strip([end[:2] for end in leg], breadth), width, rounding=s.pick(0, 3)))
            s.add("steel", rod((*leg[0][:2], -width / 2), (*leg[0][:2], width / 2), breadth / 2))


def pipe(s: Sketch) -> None:
    """Straight, with a sharp or a swept bend, or branched; thin or thick in the wall; with collars or a valve."""
    radius, material = s.between(7, 27), s.pick("steel", "steel", "steel", "brass", "aluminium")
    length, branch, angle = s.between(60, 300), s.between(35, 140), s.pick(math.pi / 2, s.between(0.5, 2))
    legs: list[tuple[Point, Point]] = [((0, 0, 0), (length, 0, 0))]
    kind = s.pick("straight", "branch", "branch", "bend", "bend")
    if kind == "branch":
        joint = s.pick(radius, radius, length * s.between(0.2, 0.5))
        legs.append(((joint, 0, 0), (joint + branch * math.cos(angle), branch * math.sin(angle), 0)))
    elif kind == "bend":
        sweep = radius * s.between(1, 3)
        path = [
            np.array([length + sweep * math.sin(at), sweep - sweep * math.cos(at), 0])
            for at in np.linspace(0, angle, 4)
        ]
        path.append(path[-1] + branch * np.array([math.cos(angle), math.sin(angle), 0]))
        for near, far in itertools.pairwise(path):
            overlap = (far - near) * 0.3 * radius / math.dist(near, far)
            legs.append((tuple(near - overlap), tuple(far + overlap)))
    for start, end in (legs[0], legs[-1][::-1]):
        if s.chance(0.45):
            inner = start + np.subtract(end, start) * s.between(8, 32) / math.dist(start, end)
            s.add(material, rod(start, tuple(inner), radius + s.between(2, 10)))
    if s.chance(0.15):
        stem = radius + s.between(18, 40)
        s.add("brass", rod((length / 2, 0, 0), (length / 2, -stem, 0), radius * 0.8, 5))
        s.add(
            "steel",
            ring((length / 2, -stem, 0), s.between(8, 24), 4, axis=1),
            block(length / 2 - 20, length / 2 + 20, -stem - 3, 3 - stem, 8),
        )
    tube(s, material, legs, radius, s.pick(s.between(1.2, 3), s.between(3, 0.6 * radius + 1)))


def bar(s: Sketch) -> None:
    """Plain stock, a crowbar or a long bolt, alone or in a bundle."""
    level = 0.0
    for _ in range(s.pick(1, 1, 2, 3)):
        length, girth, first = s.between(160, 380), s.between(8, 30), len(s.parts)
        _member(s, "steel", length, girth)
        if s.chance(0.4):
            hook = [(10, 0), (-12, 5), (-24, 25), (-s.between(0, 40), s.between(45, 70))]
            s.add("steel", plate(s.pick(strip(hook, 0.7 * girth + 4), polygon((0, 0), girth, 6)), girth, rounding=3))
        s.move(first, (s.between(-30, 30), 0, level + girth / 2))
        level += girth


def machined_part(s: Sketch) -> None:
    """Blocks, shafts and brackets grown one from another, then drilled: no two are alike."""
    anchor, scale, holes = np.zeros(3), s.between(0.6, 1.3), []
    for index in range(s.count(2, 6)):
        material = s.pick("steel", "steel", "steel", "brass", "aluminium", "polymer", "wood") if index else "steel"
        angle = s.pick(0, math.pi / 2, math.pi, s.between(0, 2 * math.pi))
        end = anchor + scale * s.between(35, 150) * np.array([math.cos(angle), math.sin(angle), 0])
        breadth, width = scale * s.between(12, 48), scale * s.between(8, 38)
        if s.chance(0.4):
            s.add(
                material, rod(tuple(anchor), tuple(end), *(width * s.between(0.35, 0.7) for _ in range(s.count(1, 4))))
            )
        else:
            outline = strip(np.array([anchor[:2], end[:2]]), [breadth, breadth * s.between(0.5, 1.2)])
            s.add(material, plate(outline, width, at=anchor[2], rounding=s.between(0, 6)))
        if s.chance(0.45):
            holes.append(rod(tuple(anchor), tuple(end), min(width, breadth) * s.between(0.15, 0.33)))
        anchor = anchor + (end - anchor) * s.pick(1, s.between(0, 1))
        if s.chance(0.4):
            holes.append(rod((*end[:2], end[2] - width / 2), (*end[:2], end[2] + width / 2), breadth * 0.2))
        anchor[2] += s.between(-0.25, 0.25) * width
    s.add("hollow", *holes)
