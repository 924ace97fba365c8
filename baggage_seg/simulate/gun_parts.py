"""What firearms have in common. The bore runs along the length axis at height 0, and the grip hangs below it."""

import math

import numpy as np

from baggage_seg.simulate.ammunition import Calibre
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import Point, block, plate, rod, strip


def barrel(s: Sketch, start: float, end: float, calibre: Calibre, *, wall: float, height: float = 0.0) -> None:
    bore = calibre.bullet_radius
    s.add("steel", rod((start, height, 0), (end, height, 0), bore + wall * s.between(1, 1.5), bore + wall, bore + wall))
    s.add("hollow", rod((start, height, 0), (end, height, 0), bore))


def grip(s: Sketch, top: Point, length: float, depth: float, rake: float) -> list[Point]:
    """The side view of a grip, with swells of its own."""
    drops = [length * step / 4 for step in range(5)]
    back = [(top[0] - drop * math.tan(rake) - depth / 2 - s.between(-1, 4), top[1] - drop) for drop in drops]
    front = [(top[0] - drop * math.tan(rake) + depth / 2 + s.between(-1, 2), top[1] - drop) for drop in drops]
    return [*back, *front[::-1]]


def trigger(s: Sketch, material: str, start: float, top: float, *, scale: float = 1.0, guarded: bool = True) -> None:
    length, drop = s.between(32, 54) * scale, s.between(20, 33) * scale
    corner = s.between(2, 12) * scale
    path = [(-8, -drop + 5), (4, -drop), (length - corner, -drop), (length, -drop + corner), (length + 1, 3)]
    if guarded:
        s.add(material, plate(strip([(start + u, top + v) for u, v in path], s.between(2.5, 6)), s.between(6, 15)))
    blade = [
        (start + 0.35 * length, top + 4),
        (start + 0.3 * length, top - drop / 2),
        (start + length / 2, top - drop + 5),
    ]
    s.add(s.pick("steel", material), plate(strip(blade, s.between(3, 7)), 6))


def optic(s: Sketch, start: float, base: float, length: float) -> None:
    """A reflex sight if it is short, or a telescope."""
    if length < 70:
        s.add("aluminium", block(start, start + length, base - 1, base + s.between(16, 36), s.between(20, 32), 5))
        return
    level, radius = base + s.between(20, 30), s.between(10, 15)
    eyepiece, lens, flare = (start, level, 0), (start + length, level, 0), s.between(0, 8)
    radii = [radius + flare, radius, radius, radius, radius + flare]
    s.add("aluminium", block(start + 20, start + 60, base - 1, level, 18), rod(eyepiece, lens, *radii))
    s.add("powder", rod(eyepiece, lens, *(value - 3 for value in radii)))


def restyle(s: Sketch, first: int, amount: float) -> None:
    """Stretch the parts from number ``first`` on: longer or shorter, taller or lower, fatter or slimmer."""
    s.move(first, matrix=np.diag([1 + s.between(-amount, amount) * share for share in (1, 1, 2)]))
