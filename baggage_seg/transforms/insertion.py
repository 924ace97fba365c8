"""Put a cut-out object into free room in a scene."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from baggage_seg.transforms.cutouts import Cutout
from baggage_seg.transforms.poses import PoseRange, flat_pose, sample_at
from baggage_seg.transforms.regions import dilate

TRIES, PROBES = 32, 48
ASKEW = 15  # degrees
TOUCHING = 0.02  # the share of an object that may overlap others


@dataclass(frozen=True, eq=False)
class Placed:
    """An object in a scene: its middle, the flat indices of the cells that it reaches, and its layers in those."""

    place: np.ndarray
    cells: np.ndarray
    layers: np.ndarray


@dataclass(frozen=True)
class Insertion:
    """Gives an object a random pose and look, and finds room for it.

    Args:
        density: Its values are multiplied by up to ``1 + density``, or divided by it.
        light_end: The chance that one end of it is of a lighter material, as a grip or a handle would be.
        flat: The chance that it is laid flat and straight, give or take a few degrees, as ``SecondLook`` sees things.
        inside: The least share of it that lies in the scene.
    """

    poses: PoseRange
    density: float = 0.35
    light_end: float = 0.25
    flat: float = 0.0
    inside: float = 0.8

    def __call__(
        self, taken: np.ndarray, cutout: Cutout, rng: np.random.RandomState, places: np.ndarray
    ) -> Placed | None:
        """The object at the first of ``places`` where it fits between the scene's ``taken`` cells, if there is one."""
        matrix = self._pose(cutout, rng).astype(np.float32)
        body = np.rint(np.linalg.inv(matrix) @ cutout.body.T).astype(np.int32)
        probes = body[:, rng.randint(body.shape[1], size=PROBES + body.shape[1] // 128)]
        if (place := self._free_place(taken, probes, places.round().astype(np.int32))) is None:
            return None
        offsets = _reached(body, -place, taken.shape - place)
        points = cutout.middle + rng.uniform(-0.5, 0.5, 3) + offsets.T @ (matrix.T * cutout.samples)
        layers = sample_at(cutout.layers.float(), torch.from_numpy(points)).numpy()
        layers[0] *= (1 + self.density) ** rng.uniform(-1, 1)
        if rng.rand() < self.light_end:
            direction = probes[:, 0] + rng.normal(size=3)
            along = np.sort(direction @ probes)
            layers[0, direction @ offsets > along[int(len(along) * rng.uniform(0.55, 0.85))]] *= rng.uniform(0.07, 0.3)
        return Placed(place, np.ravel_multi_index(tuple(offsets + place[:, None]), taken.shape), layers)

    def _pose(self, cutout: Cutout, rng: np.random.RandomState) -> np.ndarray:
        if not self.flat or rng.rand() >= self.flat:
            return self.poses.draw(rng)
        askew = replace(self.poses, degrees=(ASKEW,) * 3, tumble=0).draw(rng)
        return flat_pose(cutout.body, int(np.argmax(self.poses.degrees)), self.poses.spacing) @ askew

    def _free_place(self, taken: np.ndarray, probes: np.ndarray, places: np.ndarray) -> np.ndarray | None:
        cells = places.T[:, :, None] + probes[:, None]
        inside = ((cells >= 0) & (cells < np.reshape(taken.shape, (3, 1, 1)))).all(0)
        flat = (cells[0].astype(np.intp) * taken.shape[1] + cells[1]) * taken.shape[2] + cells[2]
        fits = ((taken.take(flat, mode="clip") & inside).mean(1) <= TOUCHING) & (inside.mean(1) >= self.inside)
        return places[fits.argmax()] if fits.any() else None


def _reached(body: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The cells of a turned body, and those next to it, between two corners. Few of its box's cells are."""
    first = body.min(1) - 1
    marked = np.zeros(body.max(1) + 2 - first, bool)
    marked[tuple(body - first[:, None])] = True
    low, high = np.maximum(low - first, 0), high - first
    marked = dilate(marked)[tuple(map(slice, low, high))]
    return np.array(np.unravel_index(np.flatnonzero(marked), marked.shape)) + (first + low)[:, None]
