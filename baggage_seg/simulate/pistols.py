"""Made-up pistols, whole and stripped."""

import math

from baggage_seg.simulate.ammunition import Calibre, cartridge, magazine, pistol_calibre, rimfire_calibre
from baggage_seg.simulate.gun_parts import barrel, grip, optic, restyle, trigger
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import block, box, plate, rod, strip


def pistol(s: Sketch) -> None:
    scale = s.between(0.84, 1.14)
    _Pistol(s, scale * s.between(160, 230), scale).assemble()


def compact_pistol(s: Sketch) -> None:
    scale = s.between(0.56, 0.9)
    _Pistol(s, scale * s.between(145, 190), scale).assemble()


def target_pistol(s: Sketch) -> None:
    """A long bare barrel, as on service pistols of old."""
    _Pistol(s, s.between(200, 320), s.between(0.85, 1.1), bare_barrel=True).assemble()


def stripped_pistol(s: Sketch) -> None:
    scale = s.between(0.7, 1.1)
    gun = _Pistol(s, scale * s.between(155, 220), scale)
    if s.chance(0.15):
        gun.frame()
    elif s.chance(0.3):
        s.lay_out(gun.frame, gun.upper, *[gun.magazine] * s.count(0, 1))
    else:
        s.lay_out(gun.frame, gun.slide, *(piece for piece in (gun.barrel, gun.magazine, gun.spring) if s.chance(0.7)))
    restyle(s, 0, 0.08)


def derringer(s: Sketch) -> None:
    """One to four short barrels on a curved grip."""
    calibre, length, wall = s.pick(pistol_calibre, rimfire_calibre)(s), s.between(55, 90), s.between(2.2, 3.5)
    pitch = 2 * calibre.bullet_radius + wall
    levels, width = [-pitch * index for index in range(s.pick(1, 2, 2, 2))], s.between(13, 20)
    bottom, drop = levels[-1] - pitch / 2 - s.between(5, 10), s.between(28, 52)
    path = [(-12, bottom + 12), (-30, bottom + 3), (-43, bottom - drop / 2), (-s.between(36, 56), bottom - drop)]
    s.add(s.pick("wood", "polymer"), plate(strip(path, s.between(22, 32)), width + s.between(4, 10), rounding=10))
    s.add(
        "steel",
        plate([(0, 7), (-18, 4), (-38, bottom), (s.between(10, 35), bottom), (35, levels[-1])], width, rounding=3),
    )
    s.add("steel", plate(strip([(-12, -4), (-18, 6), (-28, 14)], 7), 6))
    if s.chance(0.5):
        s.add("steel", block(0, length, levels[-1] - pitch / 2 - 1, pitch / 2 + 1, pitch * s.pick(1.2, 2), 4))
    for level in levels:
        barrel(s, 0, length, calibre, wall=wall, height=level)
        if s.chance(0.5):
            cartridge(s, (calibre.length / 2, level, 0), calibre)
    trigger(s, "steel", -20, bottom + 1, scale=0.7, guarded=s.chance(0.5))
    restyle(s, 0, 0.12)


class _Pistol:
    """One pistol's measures. Each piece is drawn where it sits in the whole."""

    def __init__(self, s: Sketch, length: float, scale: float, *, bare_barrel: bool = False) -> None:
        self.s, self.length, self.scale = s, length, scale
        full = pistol_calibre(s)
        self.calibre = Calibre(full.radius * scale, min(full.length, 36) * scale, full.bullet_radius * scale)
        self.width, self.half = s.between(20, 31) * scale**0.6, s.between(9.5, 17) * scale
        self.rake = s.pick(s.between(0.15, 0.4), s.between(0.15, 0.4), s.between(0, 0.65))
        self.drop = s.between(72, 112) * scale
        self.depth = self.calibre.length + s.between(12, 26) * scale
        self.grip_at = self.depth / 2 + s.between(6, 30) * scale
        self.columns, self.breech = s.pick(1, 2, 2), self.grip_at + self.calibre.length / 2
        short = bare_barrel or s.chance(0.15)
        self.slide_end = max(length * s.between(0.42, 0.75), self.breech + 45 * scale) if short else length
        self.nose = max(self.slide_end * s.between(0.62, 1), self.grip_at + self.depth / 2 + 40 * scale)
        self.wall = s.between(3, 7) if short else s.between(2, 3.2)

    def assemble(self) -> None:
        s, half = self.s, self.half
        self.frame()
        if s.chance(0.8):
            self.magazine()
        self.upper()
        if self.length > 160 and s.chance(0.06):
            muzzle, end = (self.length, 0, 0), (self.length + s.between(100, 170), 0, 0)
            radius = s.between(14, 19)
            s.add(s.pick("aluminium", "steel"), rod(muzzle, end, radius))
            s.add("powder", rod(muzzle, end, radius - 2))
        if self.length > 160 and s.chance(0.1):
            optic(s, 12, half, s.pick(s.between(30, 50), s.between(30, 50), s.between(90, 150)))
        if self.length > 160 and s.chance(0.06):  # a lamp
            s.add("aluminium", block(self.nose - 45, self.nose + 12, -half - 40, -half - 8, 28, 9))
        restyle(s, 0, 0.1)

    def frame(self) -> None:
        s, half, scale, grip_at, calibre = self.s, self.half, self.scale, self.grip_at, self.calibre
        material, under = s.pick("polymer", "polymer", "steel", "steel", "aluminium"), -half - s.between(6, 19) * scale
        well_width = calibre.radius * (0.5 + 1.5 * self.columns) + 1
        grip_width, rounding = well_width + s.between(7, 14) * scale, s.between(3, 12)
        outline = grip(s, (grip_at, -half), self.drop, self.depth, self.rake)
        if material != "polymer":
            s.add(s.pick("wood", "polymer", "rubber"), plate(outline, grip_width + 4, rounding=rounding + 1))
        s.add(material, plate(outline, grip_width - 4 * (material != "polymer"), rounding=rounding))
        side = [(-s.between(0, 18) * scale, -half - 3), (2, 1 - half), (self.nose, 1 - half)]
        side += [(self.nose - s.between(0, 8), s.between(under, (under - half) / 2)), (grip_at, under - 2), (12, under)]
        s.add(material, plate(side, self.width + s.between(-5, 3), rounding=3))
        trigger(s, material, grip_at + self.depth / 2 - 6, under + 2, scale=scale**0.7)
        inserts = block(5, 22, under + 3, -half, 12), block(grip_at + 20, grip_at + 42, under + 2, -half, 14)
        s.add("steel", *inserts, fill=0.7)
        well = [(grip_at, -half), (grip_at - (self.drop + 4) * math.tan(self.rake), -half - self.drop - 4)]
        s.add("hollow", plate(strip(well, calibre.length * math.cos(self.rake) + 2), well_width))
        if s.chance(0.5):
            s.add("steel", plate(strip([(5, -half), (-2, 0), (-s.between(6, 15), half * 0.7)], 7), 7))

    def magazine(self) -> None:
        extension = self.s.between(15, 70) * self.scale if self.s.chance(0.15) else 3
        length = self.drop / math.cos(self.rake) + extension
        magazine(self.s, (self.grip_at, -self.half), length, self.calibre, rake=self.rake, columns=self.columns)

    def slide(self) -> None:
        s, half, width, end, breech = self.s, self.half, self.width, self.slide_end, self.breech
        s.add("steel", block(0, end, -half, half, width, s.pick(s.between(0, 4), s.between(3, 13))))
        s.add("hollow", block(breech, end - 5, -half, half - 4, width - s.between(6, 9), 3))
        s.add("hollow", block(6, breech, -half, -half / 2, width - 9), rod((4, 0, 0), (breech, 0, 0), 2.5))
        s.add("hollow", box((breech + 14, half, width / 2), (28 * self.scale, half, width * 0.8)))
        if s.chance(0.8):
            top = half + s.between(2, 7)
            s.add("steel", block(3, 10, half - 1, top, 14), block(end - 11, end - 4, 0, top, 4))

    def spring(self) -> None:
        ends = (self.breech + 12, -self.half, 0), (self.nose - 2, -self.half, 0)
        self.s.add("steel", rod(*ends, 4.5 * self.scale), fill=self.s.between(0.4, 0.9))

    def barrel(self) -> None:
        s, radius = self.s, self.calibre.bullet_radius + self.wall
        muzzle = self.length + s.pick(0, 0, s.between(2, 20))
        s.add("steel", block(self.breech, self.breech + 26 * self.scale, -radius - 5, radius, 2 * radius, 1))
        if self.slide_end < self.length:
            s.add("steel", block(muzzle - 14, muzzle - 3, 0, radius + s.between(4, 9), 4))
        barrel(s, self.breech, muzzle, self.calibre, wall=self.wall)

    def upper(self) -> None:
        self.slide()
        self.spring()
        self.barrel()
