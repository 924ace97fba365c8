"""What travellers pack."""

from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import box, plate, ring, rod, strip


def bottle(s: Sketch) -> None:
    """Plastic or glass bottles, spray cans and steel flasks, more or less full."""
    material, wall = s.pick(("polymer", 1), ("polymer", 1), ("glass", 3.5), ("aluminium", 0.8), ("steel", 0.5))
    radius = s.between(15, 38)
    length, neck = radius * s.between(4.5, 7), radius * s.between(0.35, 0.9)
    radii = [radius] * 5 + [neck, neck]
    s.add(material, rod((0, 0, 0), (length, 0, 0), *radii))
    s.add("air", rod((wall, 0, 0), (length, 0, 0), *(value - wall for value in radii)))
    s.add("liquid", rod((wall, 0, 0), (length * s.between(0.3, 0.66), 0, 0), radius - wall))
    s.add("polymer", rod((length - 12, 0, 0), (length + 2, 0, 0), neck + 1))


def book(s: Sketch) -> None:
    size = (s.between(150, 240), s.between(105, 165), s.between(8, 32))
    s.add("paper", box((0, 0, 0), size, rounding=1))


def shoe(s: Sketch) -> None:
    length, width, height = s.between(210, 290), s.between(70, 92), s.between(55, 85)
    side = [(0, 0), (length, 0), (length - 4, 30), (length * 0.65, 42), (length * 0.4, height), (5, height)]
    s.add("leather", plate(side, width, rounding=22))
    s.cut(plate([(u * 0.97 + 3, v + (8 if v == height else -3)) for u, v in side], width - 6, rounding=19))
    s.add("rubber", box((length / 2, 3, 0), (length, s.between(10, 22), width), rounding=8), fill=s.between(0.4, 1))
    if s.chance(0.3):
        s.add("steel", box((length * 0.35, 5, 0), (length * 0.4, 1.5, 16)))


def device(s: Sketch) -> None:
    """A phone, a tablet or a small laptop."""
    length = s.pick(s.between(95, 165), s.between(95, 165), s.between(200, 320))
    height, width = length * (0.5 if length < 170 else 0.68), s.between(8, 11) + length * s.between(0, 0.025)
    s.add(s.pick("polymer", "aluminium"), box((0, 0, 0), (length, height, width), rounding=3))
    s.add("foam", box((0, 0, 0), (length - 4, height - 4, width - 3)))
    s.add("glass", box((0, 0, width / 2 - 1), (length - 6, height - 6, 1.5)))
    s.add("battery", box((-length / 5, 0, -0.5), (length * 0.45, height * 0.8, width * 0.45)), fill=0.7)
    s.add("circuit", box((length / 4, 0, 0), (length * 0.4, height * 0.85, 2)))
    for _ in range(s.count(3, 9)):
        centre = (length * s.between(0.1, 0.38), height * s.between(-0.33, 0.33), 0)
        s.add(s.pick("steel", "brass"), box(centre, (s.between(5, 22), s.between(5, 16), s.between(2, 5))), fill=0.6)


def gadget(s: Sketch) -> None:
    """A camera, a charger or a speaker: a shell with boards, coils and cells."""
    length, height, width = s.between(50, 140), s.between(35, 85), s.between(22, 50)
    s.add(s.pick("polymer", "polymer", "aluminium"), box((0, 0, 0), (length, height, width), rounding=7))
    s.add("foam", box((0, 0, 0), (length - 5, height - 5, width - 5), rounding=5))
    s.add("circuit", box((0, 0, -width / 4), (length - 8, height - 8, 2)))
    for _ in range(s.count(2, 5)):
        centre = (length * s.between(-0.28, 0.28), height * s.between(-0.22, 0.22), 0)
        size = (length * s.between(0.1, 0.35), height * s.between(0.15, 0.45), width * s.between(0.2, 0.6))
        s.add(s.pick("steel", "brass", "battery"), box(centre, size, rounding=s.pick(1, 10)), fill=s.between(0.5, 1))
    if s.chance(0.35):
        end = width / 2 + s.between(15, 50)
        s.add("aluminium", rod((0, 0, width / 2), (0, 0, end), height * 0.42))
        s.add("glass", rod((0, 0, width / 2), (0, 0, end), height * 0.34), fill=0.6)


def cable(s: Sketch) -> None:
    radius, stretch = s.between(18, 45), s.between(0, 60)
    for turn in range(s.count(2, 5)):
        centre = (s.between(-4, 4), s.between(-4, 4), turn * 3.5)
        s.add("circuit", ring(centre, radius, 2, stretch=stretch))


def umbrella(s: Sketch) -> None:
    length, radius = s.between(200, 320), s.between(17, 26)
    s.add("foam", rod((0, 0, 0), (length, 0, 0), radius * 0.7, radius, radius), fill=2)
    ribs = [(0, 0), (10, 0), (-10, 0), (5, 9), (-5, 9), (5, -9), (-5, -9)]
    s.add(s.pick("steel", "aluminium"), *(rod((0, v, w), (length, v, w), 1.2 if v else 3.5) for v, w in ribs))
    s.add("polymer", plate(strip([(length - 2, 0), (length + 40, 0)], 28), 28, rounding=12))


def toiletry(s: Sketch) -> None:
    """Soap, a jar, a tube or food."""
    size = (s.between(35, 130), s.between(25, 65), s.between(15, 45))
    s.add(s.pick("liquid", "liquid", "polymer", "wood", "glass"), box((0, 0, 0), size, rounding=s.between(3, 22)))
    if s.chance(0.5):
        s.add("liquid", box((0, 0, 0), [side - 6 for side in size], rounding=19))


def keys(s: Sketch) -> None:
    s.add("steel", ring((0, 0, 0), s.between(10, 16), 1.2))
    for index in range(s.count(2, 5)):
        slope = s.between(-0.7, 0.7)
        path = [(reach, reach * slope) for reach in (8, 26, 30, s.between(50, 62))]
        s.add("brass", plate(strip(path, [20, 20, 8, 6]), 2.2, at=2.2 * index - 3))
