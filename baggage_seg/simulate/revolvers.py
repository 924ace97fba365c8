"""Made-up revolvers, from mini to antique."""

import math

from baggage_seg.simulate.ammunition import Calibre, cartridge, pistol_calibre
from baggage_seg.simulate.gun_parts import barrel, optic, restyle, trigger
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import block, plate, polygon, rod, strip


def revolver(s: Sketch) -> None:
    gun = _Revolver(s)
    gun.frame()
    gun.barrel()
    first, swung_out = len(s.parts), s.chance(0.18)
    gun.cylinder(loaded=not swung_out and s.chance(0.65))
    if swung_out:
        side = s.pick(-1, 1) * (gun.radius + s.between(4, 9))
        s.move(first, (0, -gun.radius / 2, side))
        s.add("steel", rod((gun.drum + 4, gun.bottom + 5, 0), (gun.drum + 4, -gun.orbit - gun.radius / 2, side), 4.5))
        if s.chance(0.7):
            gun.cartridges(gun.drum + s.between(20, 45), gun.bottom - s.between(0, 15))
    gun.finish()


def stripped_revolver(s: Sketch) -> None:
    gun = _Revolver(s)
    has_barrel = s.chance(0.6)

    def body() -> None:
        gun.frame()
        if has_barrel:
            gun.barrel()

    others = [lambda: gun.cylinder(loaded=False), lambda: gun.cartridges(0, 0), *([] if has_barrel else [gun.barrel])]
    s.lay_out(body, *(piece for piece in others if s.chance(0.75)))
    restyle(s, 0, 0.08)


class _Revolver:
    """One revolver's measures. The cylinder starts at length 0."""

    def __init__(self, s: Sketch) -> None:
        self.s, self.chambers = s, s.pick(5, 5, 6, 6, 6, 7)
        self.scale = scale = s.pick(s.between(0.55, 0.8), s.between(0.8, 1), s.between(0.9, 1.15), 1)
        full = pistol_calibre(s)
        self.calibre = Calibre(full.radius * scale, full.length * scale, full.bullet_radius * scale)
        self.orbit = (self.calibre.radius + 1) / math.sin(math.pi / self.chambers)
        self.radius = self.orbit + self.calibre.radius + s.between(1.5, 3.5)
        self.drum = self.calibre.length + s.between(4, 14) * scale
        self.top = self.radius - self.orbit + s.between(3, 8) * scale
        self.bottom = -self.orbit - self.radius - s.between(6, 14) * scale
        self.muzzle = self.drum + scale * s.pick(s.between(40, 65), s.between(65, 120), s.between(100, 215))

    def frame(self) -> None:
        s, scale, bottom, top, drum = self.s, self.scale, self.bottom, self.top, self.drum
        material, rear = s.pick("steel", "steel", "steel", "aluminium"), -s.between(26, 48) * scale
        drop, sweep = s.between(48, 90) * scale, s.between(5, 50) * scale
        bulge = s.between(0, 18) * scale  # an antique grip curves back, then down
        path = [(rear + 14 * scale, bottom + 16 * scale), (rear - 4, bottom + 2)]
        path += [
            (rear - 4 - sweep * share - bulge * math.sin(2.4 * share), bottom - drop * share)
            for share in (0.3, 0.65, 1)
        ]
        breadth, flare = s.between(25, 40) * scale, s.between(0.8, 1.45)
        breadths = [breadth * share for share in (1, 0.9, 0.95, (1 + flare) / 2, flare)]
        stocks = plate(strip(path, breadths), s.between(22, 36) * scale, rounding=s.between(5, 13))
        s.add(s.pick("wood", "rubber", "polymer"), stocks)
        s.add(material, plate(strip(path, breadth * s.between(0.45, 0.9)), s.between(7, 12)))
        s.add("steel", plate(strip(path[1:], breadth * 0.3), 8), fill=0.2)
        width, front = s.between(12, 21) * scale**0.5, drum + s.between(9, 20) * scale
        side = [(-6, top), (front, top), (front + 2, -self.orbit - 8), (drum, bottom), (rear, bottom)]
        side += [(rear - 6, bottom + 20 * scale), (s.between(-32, -14) * scale, s.between(-6, 4))]
        s.add(material, plate(side, width, rounding=3))
        s.add(material, rod((-9 * scale, -self.orbit, 0), (-1, -self.orbit, 0), 0.5 * self.radius, 0.9 * self.radius))
        s.add("steel", block(rear + 6, -8, bottom + 4, -self.orbit, 8), fill=0.45)
        s.cut(block(-0.5, drum + 0.5, -self.orbit - self.radius - 0.5, self.radius - self.orbit + 0.5, width + 4))
        if s.chance(0.85):
            spur = [(-14 * scale, -16 * scale), (-14 * scale, 0), (-s.between(22, 38) * scale, top + s.between(-3, 8))]
            s.add("steel", plate(strip(spur, 8 * scale), 7))
        trigger(
            s, material, -s.between(8, 22) * scale, bottom + 1, scale=0.9 * scale, guarded=scale > 0.7 or s.chance(0.5)
        )

    def cylinder(self, *, loaded: bool) -> None:
        s, orbit, calibre = self.s, self.orbit, self.calibre
        s.add("steel", rod((0, -orbit, 0), (self.drum, -orbit, 0), self.radius))
        for v, w in polygon((-orbit, 0), orbit, self.chambers):
            s.add("hollow", rod((0, v, w), (self.drum, v, w), calibre.radius))
            if loaded:
                cartridge(s, (calibre.length / 2, v, w), calibre)

    def barrel(self) -> None:
        s, drum, muzzle, wall = self.s, self.drum, self.muzzle, self.s.between(2.8, 6) * self.scale**0.5
        lug = drum + (muzzle - drum) * s.pick(1, s.between(0.35, 0.8))
        s.add("steel", rod((drum, -self.orbit, 0), (lug, -self.orbit, 0), s.between(3, 8.5) * self.scale))
        if s.chance(0.4):  # a rib, or a slab-sided shroud
            s.add(
                "steel", block(drum + 1, muzzle, s.pick(0, -self.orbit - 5), self.top, s.between(7, 18) * self.scale, 2)
            )
        s.add("steel", plate([(muzzle - 22 * self.scale, 4), (muzzle - 3, 4), (muzzle - 3, self.top + 6)], 3.5))
        barrel(s, drum + 1, muzzle, self.calibre, wall=wall)

    def cartridges(self, at: float, top: float) -> None:
        s = self.s
        for index in range(s.count(2, self.chambers)):
            centre = (at + s.between(-8, 8), top - index * 2.4 * self.calibre.radius, s.between(-4, 4))
            cartridge(s, centre, self.calibre, angle=s.pick(0, math.pi) + s.between(-0.4, 0.4))

    def finish(self) -> None:
        if self.muzzle > 170 and self.s.chance(0.1):
            optic(self.s, -20, self.top, self.s.between(100, 180))
        restyle(self.s, 0, 0.1)
