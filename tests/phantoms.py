"""Small scans that a network learns in seconds: a dense ball is the threat, among cloth and a lighter block."""

import numpy as np

from baggage_seg.io import Grid, Volume, write_volume

SHAPE = (96, 72, 88)
AIR = 1024
# Settings that make a training step quick. The paper's recipes have their own.
LIGHT = {"batch_size": 2, "parts": 1, "portraits": 3, "plan_changes": {"crop": [16] * 3, "window": [16] * 3}}
# For a model whose masks are looked at closely.
FAIR = LIGHT | {"plan_changes": {"crop": [16] * 3}}


def phantom(seed, *, armed=True, shape=SHAPE):
    rng = np.random.default_rng(seed)
    image = np.full(shape, float(AIR))
    image[8:-8, shape[1] // 2 : -8, 8:-8] += 250
    z, y, x = rng.integers(4, np.array(shape) - 16)
    image[z : z + 12, y : y + 10, x : x + 12] = 3000
    centre, radii = rng.uniform(14, np.array(shape) - 14), rng.uniform(7, 12, 3)
    label = (
        sum(((axis - c) / r) ** 2 for axis, c, r in zip(np.indices(shape, sparse=True), centre, radii, strict=True)) < 1
    )
    label &= armed
    image[label] = rng.uniform(10000, 14000)
    return (image + rng.normal(0, 6, shape)).round().astype(np.uint16), label.astype(np.uint8)


def save(array, path, **geometry):
    write_volume(Volume(array, Grid(array.shape[::-1], **geometry)), path, compress=False)
    return path


def write_dataset(folder, count, *, first_seed=0, shape=SHAPE):
    for n in range(count):
        image, label = phantom(first_seed + n, armed=n % 4 != 3, shape=shape)
        save(image, folder / "images" / f"bag{n}.mha")
        save(label, folder / "labels" / f"bag{n}.mha")
    return folder


def iou(a, b):
    return np.count_nonzero((a > 0) & (b > 0)) / np.count_nonzero((a > 0) | (b > 0))
