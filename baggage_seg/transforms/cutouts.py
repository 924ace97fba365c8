"""Cut objects out of a scan, so that they can be put into others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from baggage_seg.transforms.pooling import Sliceable, average_pool, crop, repeat_cells
from baggage_seg.transforms.regions import Box, bounding_box, components, dilate, moved
from baggage_seg.transforms.scaling import Scaling

LEAST_CELLS = 20
LIGHT, CORE = 0.55, 2.5  # times the solid level: clothes lie below the first, and handles and housings below the second
HANDLE_CELLS = 12
FUSED_GAP = 8  # voxels
CUPPING, CUPPING_DEPTH = 0.35, 4  # thick metal reads lower by this share, from about this many voxels inwards
BOX_FILL, BOX_CELLS = 0.8, 7


@dataclass(frozen=True, eq=False)
class Site:
    """Where an object lies in a pooled scan: ``cells`` marks it within ``box``."""

    box: Box
    cells: np.ndarray
    is_threat: bool


@dataclass(frozen=True, eq=False)
class Cutout:
    """An object, ready for a scene whose cells are ``samples`` of its own elements wide.

    ``layers`` holds its height above air and, for a threat, the share of each of its label ``values``. Both are
    means over a scene's cell, and zero round the object. ``body`` is its cells, as offsets in the scene from the
    element ``middle``.
    """

    layers: torch.Tensor
    samples: np.ndarray
    middle: np.ndarray
    body: np.ndarray
    values: tuple[int, ...]
    weight = 1.0

    @property
    def is_threat(self) -> bool:
        return bool(self.values)

    @property
    def nbytes(self) -> int:
        return self.layers.nbytes + self.body.nbytes

    def transposed(self) -> Cutout:
        """For a scene with its axes in the opposite order."""
        layers = self.layers.permute(0, 3, 2, 1)
        return Cutout(layers, self.samples[::-1], self.middle[::-1], self.body[:, ::-1], self.values)


def _with_light_parts(box: Box, core: np.ndarray, light: np.ndarray, cores: np.ndarray) -> Site:
    """A tool keeps its handle: a hammer's head alone would teach that a lone block of metal is harmless."""
    others = cores & ~core
    room, cells = light & ~dilate(others), core
    for _ in range(HANDLE_CELLS):
        cells = dilate(cells) & room | core
    cells = dilate(cells) & ~others
    tight = bounding_box(cells)
    assert tight is not None
    return Site(moved(tight, box), cells[tight], False)


def find_sites(layers: np.ndarray, solid: float, *, most: int) -> tuple[list[Site], list[Site]]:
    """The largest labelled objects of a pooled scan, and the unlabelled ones most like them: the densest.

    ``layers`` is the height above air, then each class's share. Of each kind there are ``most`` at most.
    """
    near_label = dilate(layers[1:].sum(0) > 0)
    threats = list(components(near_label, least=LEAST_CELLS, margin=0))
    cores = (layers[0] > CORE * solid) & ~near_label

    def likeness(part: tuple[Box, np.ndarray, np.ndarray]) -> float:
        values = layers[0][part[0]][part[1]]
        return np.square(values.clip(max=3 * CORE * solid)).sum() / len(values) ** 0.5

    harmless = sorted(components(cores, least=LEAST_CELLS, margin=HANDLE_CELLS + 1), key=likeness, reverse=True)
    return [Site(box, cells, True) for box, cells, _ in threats[:most]], [
        _with_light_parts(box, core, layers[0][box] > LIGHT * solid, cores[box] | near_label[box])
        for box, core, _ in harmless[:most]
    ]


def _is_thick_box(own: np.ndarray) -> bool:
    """Whether elements of half a cell fill most of the box that has their spread."""
    cells = np.argwhere(own) / 2
    if len(cells) < BOX_CELLS**3:
        return False
    sides = np.sqrt(12 * np.linalg.eigvalsh(np.cov(cells.T)).clip(min=0))
    return bool(sides.min() >= BOX_CELLS and len(cells) / 8 >= BOX_FILL * sides.prod())


@dataclass(frozen=True)
class Cutter:
    """Cuts sites, found on cells of ``cell`` voxels, for a scene whose cells have ``into`` voxels.

    An object is kept at twice the scene's resolution, so that it is as sharp in any pose as one that was scanned so.
    """

    image: Sliceable
    label: Sliceable
    scaling: Scaling
    values: Sequence[int]
    solid: float
    cell: Sequence[int]
    into: Sequence[int]

    def __call__(self, site: Site) -> list[Cutout]:
        """The object, and for a threat the kin that a small dataset lacks.

        One with narrow gaps also comes as it looks when metal blooms and closes them. For a pooled scene, a thick box
        also comes at two thirds of its size, as one of a smaller calibre would. Shrunken guns would look like tools.
        """
        samples = np.where(np.mod(self.into, 2), 1, 2)
        pitch = np.floor_divide(self.into, samples)
        start = (np.array([side.start for side in site.box]) * self.cell).tolist()
        size, padding = np.multiply(site.cells.shape, self.cell).tolist(), self.scaling.padding
        values = self.scaling(average_pool(crop(self.image, start, size, padding), pitch.tolist(), padding))
        kept = repeat_cells(site.cells, np.floor_divide(self.cell, pitch).tolist())
        values = (values - self.scaling(padding)).clip(min=0) * kept
        if not site.is_threat:
            return self._finished([values[None]], samples)
        label = crop(self.label, start, size, 0)
        shares = [average_pool(label == n, pitch.tolist(), 0) * kept for n in self.values]
        own = np.sum(shares, 0) > 0
        # The blurred edge stays, but not the metal that touches it.
        layers = np.stack([np.where(own, values, values.clip(max=self.solid) * dilate(own)), *shares])
        fused = ndimage.grey_closing(layers, (1, *(FUSED_GAP // pitch // 2 * 2 + 1)), mode="constant")
        versions = [layers]
        if fused[1:].sum() > 1.15 * layers[1:].sum():
            depth = ndimage.gaussian_filter(fused[1:].sum(0), CUPPING_DEPTH / pitch, mode="constant")
            fused[0] *= 1 - CUPPING * depth**2
            versions.append(fused)
        shrinkable = (samples == 2).all() and _is_thick_box(versions[-1][1:].sum(0) > 0.5)
        return self._finished(versions, samples) + (self._finished(versions[-1:], samples + 1) if shrinkable else [])

    def _finished(self, versions: list[np.ndarray], samples: np.ndarray) -> list[Cutout]:
        cutouts = []
        for layers in versions:
            means = torch.nn.functional.avg_pool3d(torch.from_numpy(layers), samples.tolist(), stride=1)
            on_cells = means.numpy()[(slice(None), *(slice(None, None, step) for step in samples))]
            cells = np.argwhere(on_cells[1:].sum(0) > 0.1 if len(layers) > 1 else on_cells[0] > LIGHT * self.solid)
            if len(cells):
                middle = cells.mean(0).round()
                body, values = (cells - middle).astype(np.int16), tuple(self.values[: len(layers) - 1])
                cutouts.append(Cutout(means.half(), samples, middle * samples, body, values))
        return cutouts
