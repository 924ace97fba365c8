"""Each design, with how often it is drawn."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from baggage_seg.simulate import (
    ammunition,
    assemblies,
    belongings,
    hardware,
    household,
    pistols,
    revolvers,
    shoulder_guns,
)
from baggage_seg.simulate.appearance import Look, draw_look
from baggage_seg.simulate.sketch import Sketch

Design = Callable[[Sketch], None]
Catalogue = Mapping[Design, float]

THREATS: Catalogue = {
    pistols.pistol: 15,
    pistols.compact_pistol: 8,
    pistols.target_pistol: 3,
    pistols.derringer: 2,
    pistols.stripped_pistol: 5,
    revolvers.revolver: 12,
    revolvers.stripped_revolver: 2,
    shoulder_guns.machine_pistol: 5,
    shoulder_guns.submachine_gun: 7,
    shoulder_guns.long_gun: 5,
    shoulder_guns.stripped_shoulder_gun: 3,
    ammunition.spare_magazine: 5,
    ammunition.ammunition_tray: 7,
    ammunition.ammunition_box: 7,
    ammunition.rimfire_box: 4,
    ammunition.rifle_box: 3,
    ammunition.shotgun_shells: 1.5,
    ammunition.speedloaders: 1,
    ammunition.ammunition_clips: 1,
    ammunition.ammunition_tin: 1.5,
    ammunition.loose_ammunition: 2,
}
HARDWARE: Catalogue = {
    assemblies.assembly: 7,
    assemblies.machined_part: 3,
    assemblies.bracket: 3,
    assemblies.pipe: 5,
    assemblies.bar: 1.5,
    hardware.wrench: 4,
    hardware.hammer: 5,
    hardware.pliers: 3,
    hardware.lock: 5,
    hardware.power_tool: 4,
    hardware.motor: 2,
    hardware.flask: 2.5,
    hardware.batteries: 2,
    hardware.battery_pack: 4,
    hardware.laptop: 1,
    hardware.small_metal: 1,
    hardware.hand_tool: 2,
    hardware.chain: 0.7,
    hardware.clamp: 1.5,
    hardware.dumbbell: 1,
    hardware.gear: 1,
}
BELONGINGS: Catalogue = {
    belongings.bottle: 4,
    belongings.toiletry: 4,
    belongings.gadget: 2,
    belongings.device: 2,
    belongings.book: 1.5,
    belongings.shoe: 1.5,
    belongings.cable: 1,
    belongings.keys: 1,
    belongings.umbrella: 0.5,
}
HOUSEHOLD: Catalogue = {
    household.can: 3,
    household.coiled_cable: 2,
    household.studs: 2,
    household.sheet_metal_housing: 3,
    household.folded_cloth: 1,
    household.pocket_tool: 2,
}
HARMLESS_KIND = "harmless"
_MODULES = {"pistol": pistols, "revolver": revolvers, "long gun": shoulder_guns, "ammunition": ammunition}
KINDS: Mapping[str, Catalogue] = {
    kind: {design: weight for design, weight in THREATS.items() if design.__module__ == module.__name__}
    for kind, module in _MODULES.items()
} | {HARMLESS_KIND: dict(HARDWARE)}


def look_for(design: Design, rng: np.random.Generator) -> Look:
    look = draw_look(rng)
    if design is ammunition.spare_magazine:  # filled in, it would be a plain bar like those among the tools
        return replace(look, scheme="as designed", fusing=look.fusing / 3, strong_blooming=False)
    if design in BELONGINGS or design in HOUSEHOLD:
        return replace(look, scheme="as designed", strong_blooming=False)
    return look


def get_object_type(design: Design) -> str | None:
    """The key of ``KINDS`` that a design belongs to, or None for a threat from a user's mesh."""
    return next((object_type for object_type, designs in KINDS.items() if design in designs), None)
