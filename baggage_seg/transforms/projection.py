"""Threat image projection: objects from other scans are put into a bag at full resolution, with their streaks."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from monai.transforms import Randomizable, Transform

from baggage_seg.transforms.cutouts import CORE, LIGHT, Cutout, Cutter, find_sites
from baggage_seg.transforms.donors import Donors
from baggage_seg.transforms.insertion import TRIES, Insertion, Placed
from baggage_seg.transforms.levels import measure_levels
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.poses import PoseRange
from baggage_seg.transforms.resampling import resample
from baggage_seg.transforms.scaling import Scaling
from baggage_seg.transforms.streaks import metal_streaks
from baggage_seg.transforms.tensors import like, voxels_of

WATER = 1000.0  # above air, in the units of the HiLo paper's scanner and in Hounsfield's
CELL = (4, 4, 4)
CLOTH = 0.12  # of water
POSES = 24


def _spatial(value: Any) -> np.ndarray:
    voxels = voxels_of(value)
    if voxels.ndim != 3 and voxels.shape[:-3] != (1,):
        raise ValueError(f"a scan and its label must have three axes and at most one channel, not {voxels.shape}")
    return voxels.reshape(voxels.shape[-3:])


def cut_objects(image: Any, label: Any, *, water: float = WATER, most: int = 12) -> list[Cutout]:
    """The labelled objects of a scan and its densest harmless ones, ``most`` of each, for ``RandThreatProjectiond``.

    ``water`` is how far water lies above air on the scan's scale.
    """
    image, label = _spatial(image), _spatial(label).astype(np.uint8)
    air = measure_levels(image).air
    scaling = Scaling(air, water, padding=air)
    layers = np.stack([scaling(average_pool(image, CELL, air)), average_pool(label > 0, CELL, 0)])
    cutter = Cutter(image, label, scaling, np.unique(label[label > 0]).tolist(), 1.0, CELL, (1, 1, 1))
    return [cutout for sites in find_sites(layers, 1.0, most=most) for site in sites for cutout in cutter(site)]


def _enclosed(material: np.ndarray) -> np.ndarray:
    """What has material on both sides along every axis: the inside of the bag."""
    inside = np.ones_like(material)
    for axis in range(3):
        inside &= np.logical_or.accumulate(material, axis)
        inside &= np.flip(np.logical_or.accumulate(np.flip(material, axis), axis), axis)
    return inside


class Projection:
    """Changes one (z, y, x) scan and its label in place: ``add`` objects, then ``add_streaks``."""

    def __init__(
        self,
        image: np.ndarray,
        label: np.ndarray,
        rng: np.random.RandomState,
        *,
        water: float,
        spacing: Sequence[float],
    ) -> None:
        self.image, self.label, self.rng, self.spacing = image, label, rng, spacing
        air = measure_levels(image).air
        self.scaling = Scaling(air, water, padding=air)
        self._before = self._pooled()
        inside = _enclosed(self._before > CLOTH)
        self._places = np.argwhere(inside & (self._before < LIGHT))
        outside = np.kron(~inside, np.ones(CELL, bool))[tuple(map(slice, image.shape))]
        self._taken = (image > air + LIGHT * water) | (label > 0) | outside

    def add(self, cutout: Cutout) -> bool:
        """Whether there was room for the object."""
        for attempt in range(POSES * bool(len(self._places))):
            # A long object fits a flat bag only if it lies about as flat as it did in its own.
            tilt = 25 * (1 - attempt / POSES)
            poses = PoseRange((tilt, 180, tilt), 0.1, True, self.spacing, tumble=float(attempt < POSES / 3))
            places = (self._places[self.rng.randint(len(self._places), size=4 * TRIES)] + 0.5) * CELL
            if placed := Insertion(poses, density=0.15, light_end=0, inside=1)(self._taken, cutout, self.rng, places):
                self._paint(placed, cutout.values)
                return True
        return False

    def add_streaks(self) -> None:
        """The scan has the streaks of its own metal already, so only the difference is added."""
        before, after = (np.maximum(pooled - CORE, 0) * WATER for pooled in (self._before, self._pooled()))
        if not len(rows := np.flatnonzero((before != after).any((1, 2)))):
            return
        slab, seed = slice(max(int(rows[0]) - 1, 0), int(rows[-1]) + 2), self.rng.randint(2**31)
        old, new = (
            metal_streaks(np.random.default_rng(seed), m[slab], CELL[2] * self.spacing[2]) for m in (before, after)
        )
        streaks = resample(np.rint(new - old).astype(np.int16), np.multiply(new.shape, CELL).tolist())
        for plane, streak in zip(self.image[slab.start * CELL[0] :], streaks, strict=False):
            plane[:] = self._stored(
                plane + streak[: len(plane), : plane.shape[1]] * np.float32(self.scaling.scale / WATER)
            )

    def _pooled(self) -> np.ndarray:
        return self.scaling(average_pool(self.image, CELL, self.scaling.padding))

    def _paint(self, placed: Placed, label_values: Sequence[int]) -> None:
        voxels, values, shares = np.unravel_index(placed.cells, self.image.shape), placed.layers[0], placed.layers[1:]
        self.image[voxels] = np.maximum(
            self.image[voxels], self._stored(self.scaling.offset + values * self.scaling.scale)
        )
        own = shares.sum(0) >= 0.5
        if own.any():
            before = self.label[voxels]
            self.label[voxels] = np.where(own & (before == 0), np.take(label_values, shares.argmax(0)), before)
        self._taken[voxels] |= own | (values > LIGHT)

    def _stored(self, values: np.ndarray) -> np.ndarray:
        kind = self.image.dtype
        return values if kind.kind == "f" else np.rint(values).clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)


class RandThreatProjectiond(Randomizable, Transform):
    """Put threats, and harmless objects so that being pasted is no clue, at any pose into free room in the bag.

    Scan and label are in the scanner's own values and may have a channel axis or not. An object for which there is
    no room is left out; the key ``projected`` gets the number of threats that went in.

    Args:
        cutouts: From ``cut_objects``, on scans with the same spacing and order of axes.
        weights: Each cutout's chance among its kind. Raise it for the harmless ones that fool your model.
        threats: The fewest and the most threats for a scan.
        harmless: The same for harmless objects.
        water: How far water lies above air on the scan's scale.
        axis: The spatial axis along the belt, across which streaks run: 0 for (z, y, x), 2 for MONAI's (x, y, z).
        spacing: Millimetres along the spatial axes.
    """

    def __init__(
        self,
        image_key: Hashable = "image",
        label_key: Hashable = "label",
        *,
        cutouts: Sequence[Cutout],
        weights: Sequence[float] | None = None,
        threats: tuple[int, int] = (0, 2),
        harmless: tuple[int, int] = (1, 3),
        water: float = WATER,
        axis: int = 0,
        spacing: Sequence[float] = (1, 1, 1),
    ) -> None:
        if axis not in (0, 2):
            raise ValueError("axis must be 0 or 2")
        self.image_key, self.label_key = image_key, label_key
        self.donors = Donors(cutouts, None if weights is None else np.asarray(weights))
        self.counts = {True: threats, False: harmless}
        self.water, self.axis, self.spacing = water, axis, spacing

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        keys = (self.image_key, self.label_key)
        image, label = arrays = [np.array(voxels_of(data[key])) for key in keys]
        step = 1 if self.axis == 0 else -1
        along_belt = _spatial(image).transpose((0, 1, 2)[::step]), _spatial(label).transpose((0, 1, 2)[::step])
        projection = Projection(*along_belt, self.R, water=self.water, spacing=self.spacing[::step])
        added = dict.fromkeys(self.counts, 0)
        for threat, (fewest, most) in self.counts.items():
            for _ in range(self.R.randint(fewest, most + 1)):
                if (index := self.donors.draw(self.R, threat=threat)) is not None:
                    cutout = self.donors.objects[index]
                    added[threat] += projection.add(cutout if step == 1 else cutout.transposed())
        projection.add_streaks()
        changed = {key: like(data[key], array) for key, array in zip(keys, arrays, strict=True)}
        return {**data, **changed, "projected": added[True]}
