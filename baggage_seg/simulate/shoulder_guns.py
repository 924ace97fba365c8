"""Made-up machine pistols, submachine guns and long guns."""

from baggage_seg.simulate.ammunition import Calibre, magazine, pistol_calibre, rifle_calibre
from baggage_seg.simulate.gun_parts import barrel, grip, optic, restyle, trigger
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import block, plate, ring, rod, strip, turn


def machine_pistol(s: Sketch) -> None:
    _gun(s, pistol_calibre(s), receiver=s.between(150, 280), reach=s.between(8, 70), through_grip=s.chance(0.65))


def submachine_gun(s: Sketch) -> None:
    _gun(s, pistol_calibre(s), receiver=s.between(180, 330), reach=s.between(25, 170), through_grip=s.chance(0.25))


def long_gun(s: Sketch) -> None:
    """Short or taken down, as it must be to go into a bag."""
    _gun(s, rifle_calibre(s), receiver=s.between(150, 230), reach=s.between(150, 300), through_grip=False)


def stripped_shoulder_gun(s: Sketch) -> None:
    calibre, receiver = s.pick(pistol_calibre, pistol_calibre, rifle_calibre)(s), s.between(150, 280)

    def body() -> None:
        _gun(s, calibre, receiver=receiver, reach=0, through_grip=calibre.length < 45 and s.chance(0.5))

    others = [
        lambda: barrel(s, 0, s.between(110, 300), calibre, wall=s.between(3.5, 7)),
        lambda: s.add("steel", block(0, s.between(70, 150), -12, s.between(8, 18), s.between(20, 30), s.pick(2, 13))),
        lambda: magazine(s, (0, 0), s.between(115, 220), calibre, rake=0, curve=s.pick(0, s.between(0.1, 0.5))),
    ]
    s.lay_out(body, *(piece for piece in others if s.chance(0.75)))


def _gun(s: Sketch, calibre: Calibre, *, receiver: float, reach: float, through_grip: bool) -> None:
    """``reach`` is how far the barrel stands out of the receiver. At 0, the gun is stripped."""
    first = len(s.parts)
    shell, furniture = s.pick("steel", "steel", "steel", "aluminium", "polymer"), s.pick("wood", "polymer", "polymer")
    tubular, half = s.chance(0.4), s.between(14, 22)
    half, width = (half, 2 * half) if tubular else (half * s.between(1, 1.45), s.between(24, 46))
    wall, rounding = s.between(1.5, 3.5) if shell == "steel" else 5, half if tubular else s.pick(1, 3, 6, 10)
    under, muzzle = -half - s.between(5, 24), receiver + reach
    grip_at = receiver * s.between(0.25, 0.5) if through_grip else s.between(15, 60)
    sporting = calibre.length > 45 and reach > 150 and s.chance(0.4)
    if reach:
        _stock(s, furniture, 540 - muzzle, half, width, sporting=sporting)
    if reach > 60 and s.chance(0.75):
        guard, radius = receiver + reach * s.between(0.45, 0.95), s.between(14, 24)
        drop = s.pick(0, 8)
        s.add(
            s.pick(furniture, shell),
            block(receiver - 5, guard, -radius - drop, radius - drop, 1.8 * radius, s.pick(8, 24)),
        )
        s.add("hollow", rod((receiver, -drop / 2, 0), (guard, -drop / 2, 0), radius * s.between(0.4, 0.8)))
    lower = max(receiver * s.between(0.5, 1), grip_at + 65)
    s.add(s.pick(shell, furniture), block(0, lower, under, -half + 8, min(width - 5, s.between(20, 36)), 4))
    s.add("steel", block(grip_at - 12, grip_at + 55, under + 3, -half, 14), fill=s.between(0.3, 0.6))
    s.add(shell, block(0, receiver, -half, half, width, rounding))
    s.add("hollow", block(wall, receiver - 14, wall - half, half - wall, width - 2 * wall, max(rounding - wall, 0)))
    breech, bolt = receiver * s.between(0.65, 0.85), s.between(8, 12)
    s.add("steel", block(12, 26, half - 2, half + s.between(5, 16), 14, 3))
    if s.chance(0.3):
        s.add(shell, block(20, receiver * s.between(0.5, 1), half - 2, half + s.between(4, 9), 20))
    if reach:
        s.add("steel", rod((3, 0, 0), (breech, 0, 0), 6), fill=0.3)
        s.add("steel", block(breech - s.between(60, 95), breech, -bolt, bolt, 2 * bolt, s.pick(2, 13)))
        knob = s.pick((4, width / 2 + s.between(10, 24)), (half + s.between(8, 16), 0))
        s.add("steel", rod((breech - 30, 4, 0), (breech - 30, *knob), 3, 3, 7))
        sight = s.pick(muzzle, receiver) - s.between(12, 28)
        s.add("steel", block(sight, sight + 10, 0, half + s.between(6, 18), s.between(5, 16), 2))
        _barrels(s, Calibre(10, 65, 9.2) if sporting and s.chance(0.5) else calibre, breech, receiver, muzzle)
    trigger(s, s.pick("steel", shell), grip_at + 14, under + 1)
    if not sporting:
        rake = s.between(0, 0.2) if through_grip else s.between(0.1, 0.55)
        outline = grip(s, (grip_at, under + 4), s.between(75, 110), s.between(34, 50), rake)
        s.add(s.pick(furniture, shell), plate(outline, s.between(24, 35), rounding=s.between(3, 12)))
        top = (grip_at if through_grip else min(grip_at + s.between(64, 120), lower - 15) + calibre.length / 2, -half)
        if reach and s.chance(0.85):
            held = len(s.parts)
            curve = 0 if through_grip else s.pick(0, s.between(0.1, 0.6))
            magazine(s, top, s.between(90, 220), calibre, rake=rake * through_grip, curve=curve)
            if not through_grip and s.chance(0.06):  # fed from the side
                s.move(held, matrix=turn(0)[[0, 2, 1]])
        if s.chance(0.15):
            outline = grip(s, (receiver - 15, 5 - half), s.between(60, 100), 27, s.between(-0.2, 0.1))
            s.add(furniture, plate(outline, 26, rounding=11))
    if s.chance(0.25):
        optic(s, s.between(15, 60), half, s.pick(s.between(35, 70), s.between(90, receiver - 20)))
    restyle(s, first, 0.08)


def _barrels(s: Sketch, calibre: Calibre, breech: float, receiver: float, muzzle: float) -> None:
    if muzzle - receiver > 150 and s.chance(0.75):
        level = s.pick(-19, 17)  # a tube magazine, a second barrel or a gas tube
        end = receiver + (muzzle - receiver) * s.between(0.4, 0.95)
        band = block(end - 12, end, min(level, 0), max(level, 0), 12)
        s.add("steel", rod((receiver - 5, level, 0), (end, level, 0), s.between(7.5, 11)), band)
        s.add("hollow", rod((receiver, level, 0), (end - 3, level, 0), 6))
    if s.chance(0.5):  # a barrel nut or a muzzle brake
        start = s.pick(receiver, muzzle - 25)
        s.add("steel", rod((start, 0, 0), (start + 25, 0, 0), s.between(10, 15)))
    barrel(s, breech, muzzle, calibre, wall=2 if calibre.radius > 9 else s.between(3, 7))


def _stock(s: Sketch, material: str, room: float, half: float, width: float, *, sporting: bool) -> None:
    length, drop = min(room, s.between(140, 260)), s.between(65, 115)
    style = "fixed" if sporting else s.pick("none", "none", "fixed", "wire", "tube", "folded", "folded")
    if sporting and length < 130:
        path = [(10, -8), (-18, -28), (-40, -85)]
        s.add(material, plate(strip(path, 40), 34, rounding=13))
    elif style == "folded":
        level, side, radius = s.pick((half + 5, 8.0, 4), (0.0, width / 2 + 4, 4), (-half, width / 2 + 5, 5))
        start, end = -s.between(5, 25), s.between(110, 200)
        s.add("steel", *(rod((start, level, w), (end, level, w), radius) for w in (-side, side)))
        s.add("steel", block(start - 4, start + 4, level - s.between(15, 70), level + 5, 2 * side + 8, 3))
        s.add("steel", block(start, 4, -half / 2, max(level, 4), 16))
    elif length < 120 or style == "none":
        s.add("steel", ring((-5, 0, 0), 8, 2))
    elif style == "fixed":
        side_view = [
            (5, half - 4),
            (-length / 3, 0),
            (-length, 2),
            (-length, -drop),
            (-length / 3, -48),
            (5, -half - 14),
        ]
        s.add(material, plate(side_view, s.between(20, 34), rounding=11))
        s.add(s.pick("steel", "rubber"), block(-length, -length + 3, -drop + 4, 0, 26))
    elif style == "tube":
        s.add(s.pick("steel", "aluminium"), rod((3, 0, 0), (-length, 0, 0), s.between(7, 15)))
        s.add(material, block(-length, -length + s.between(8, 35), -drop, 14, 28, 6))
    else:
        corners = [(3, 6, 0), (-length, 2, 0), (-length, -drop, 0), (3, -half, 0)]
        wire = s.between(3, 6)
        s.add(s.pick("steel", "aluminium"), *(rod(corners[i], corners[i + 1], wire) for i in range(s.count(2, 3))))
