"""Shapes that a classifier learns in seconds."""

import numpy as np
import trimesh

MAKERS = {
    "ball": lambda: trimesh.creation.icosphere(2),
    "rod": lambda: trimesh.creation.cylinder(0.15, 2, sections=12),
    "slab": lambda: trimesh.creation.box((2, 2, 0.3)),
}


def mesh(kind, seed):
    return MAKERS[kind]().apply_scale(np.random.default_rng(seed).uniform(0.8, 1.2, 3) * (1 + seed))


def write_modelnet(folder, *, train=12, test=3):
    """As Princeton ships it, with the counts glued to every other header."""
    for kind in MAKERS:
        for number in range(train + test):
            path = folder / kind / ("train" if number < train else "test") / f"{kind}_{number:04d}.off"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(mesh(kind, number).export(file_type="off").replace("OFF\n", "OFF", number % 2))
    return folder
