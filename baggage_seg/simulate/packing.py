"""Find room for each object in the case, push it against its neighbours, and paint it in."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from baggage_seg.simulate.case import Case
from baggage_seg.simulate.sketch import METAL, Model

FREE = 0
CELL = 4  # objects are painted in cubes of this side, and only in those they reach
CELL_VOXELS = np.indices((CELL,) * 3).reshape(3, -1)
BATCH = 512  # cells painted at once: they stay in the processor's cache
DENSEST = 29500
LYING_FLAT = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])  # from a model's axes to (z, y, x)

Box = tuple[slice, ...]


class Packing:
    """``density`` is above air, ``owner`` is each voxel's instance id, and ``metal`` is density by cell."""

    def __init__(self, rng: np.random.Generator, case: Case, *, noise: float = 0.0) -> None:
        """``noise`` is the deviation that objects get, as a share of their density."""
        self.rng, self.case = rng, case
        self._gains = 1 + np.float32(noise) * rng.standard_normal(4 * BATCH * CELL**3, np.float32).clip(-4, 4)
        self.density = np.zeros(case.shape, np.int16)
        self.owner = np.zeros(case.shape, np.uint8)
        self.metal = np.zeros([side // CELL for side in case.shape], np.float32)
        self._centres: list[np.ndarray] = []

    def place(self, model: Model, owner: int, *, attempts: int) -> Box | None:
        """Paint ``model`` in a free pose and give its box, or None if no attempt finds one."""
        points = 2 * np.array(np.nonzero(model.body[::2, ::2, ::2] >= 0.5), np.float32)
        if not points.size:
            return None
        middle = points.mean(1)
        probes = points[:, self.rng.integers(points.shape[1], size=200)] - middle[:, None]
        for rotation in itertools.islice(self._rotations(), attempts):
            turned = rotation @ probes
            starts = self._starts(turned)
            free = starts[self._is_free(turned, starts)]
            if not len(free):
                continue
            everything = rotation.astype(np.float32) @ (points - middle[:, None])
            centre = self._settle(turned, everything, free[0])
            if centre is not None:
                self._centres.append(centre)
                return self.paint(model, rotation, centre - rotation @ middle, owner)
        return None

    def paint(self, model: Model, rotation: np.ndarray, shift: np.ndarray, owner: int) -> Box:
        """Put model index ``i`` at ``rotation @ i + shift``. What is there already keeps its voxels."""
        cells = self._cells_reached(model, rotation, shift)
        strides = np.array(self.owner.strides)
        within_cell = (rotation.T @ CELL_VOXELS).astype(np.float32)
        density, owners = self.density.ravel(), self.owner.ravel()
        low, high = np.array(self.case.shape), np.zeros(3, int)
        for first in range(0, cells.shape[1], BATCH):
            batch = cells[:, first : first + BATCH]
            corners = (rotation.T @ (CELL * batch - shift[:, None])).astype(np.float32)
            values, body = sample(model, corners[:, :, None] + within_cell[:, None])
            offset = self.rng.integers(len(self._gains) - values.size)
            values *= self._gains[offset : offset + values.size].reshape(values.shape)
            voxels = (CELL * strides @ batch)[:, None] + strides @ CELL_VOXELS
            solid, taken = body >= 0.5, owners[voxels] != FREE
            values[solid & taken] = 0
            solid &= ~taken
            density[voxels] = np.minimum(density[voxels] + values, DENSEST)
            owners[voxels[solid]] = owner
            self.metal[tuple(batch)] += np.maximum(values - METAL / 2, 0).mean(1)
            by_axis = solid.reshape(-1, CELL, CELL, CELL)
            for axis, others in enumerate([(2, 3), (1, 3), (1, 2)]):
                reached = (CELL * batch[axis, :, None] + np.arange(CELL))[by_axis.any(others)]
                low[axis], high[axis] = reached.min(initial=low[axis]), (reached + 1).max(initial=high[axis])
        return tuple(map(slice, low.tolist(), high.tolist()))

    def _rotations(self) -> Iterator[np.ndarray]:
        """Any pose at all, mixed with the nearly flat ones that large things need."""
        while True:
            if self.rng.random() < 0.45:
                yield Rotation.from_quat(self.rng.standard_normal(4)).as_matrix()
            else:
                tilt, roll = self.rng.normal(0, self.rng.uniform(0, 0.3), 2)
                angles = (self.rng.uniform(0, 2 * np.pi), tilt, roll + np.pi * self.rng.integers(2))
                yield Rotation.from_euler("YZX", angles).as_matrix() @ LYING_FLAT

    def _starts(self, probes: np.ndarray) -> np.ndarray:
        square = self.case.rotation.T @ probes
        low, high = -self.case.half - square.min(1), self.case.half - square.max(1)
        count = 16 if (low < high).all() else 0
        return self.case.centre + (low + (high - low) * self.rng.random((count, 3))) @ self.case.rotation.T

    def _is_free(self, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
        z, y, x = (
            np.clip(points[axis] + centres[:, axis, None] + 0.5, 0, side - 1).astype(np.intp)
            for axis, side in enumerate(self.case.shape)
        )
        return (self.case.holds(z, y, x) & (self.owner[z, y, x] == FREE)).all(1)

    def _settle(self, probes: np.ndarray, everything: np.ndarray, start: np.ndarray) -> np.ndarray | None:
        """Slide towards an earlier object, or down, as far as it goes. Some stay put, held by clothes."""
        choice = self.rng.random()
        if choice < 0.55 and self._centres:
            # Early objects are the weapons and the heavy clutter: lean on those most.
            target = self._centres[int(len(self._centres) * self.rng.random() ** 2)]
        else:
            target = start + np.array([0, 2 * self.case.half[1] * (choice > 0.8), 0])
        path = np.linspace(start, target, int(np.linalg.norm(target - start)) + 1)
        free = self._is_free(probes, path)
        last = len(path) - 1 if free.all() else int(free.argmin()) - 1
        for back in (0, 1, 2, 3, 5, 8, 13, 21, last):
            if back <= last and all(
                self._is_free(points, path[None, last - back])[0] for points in (everything[:, ::23], everything)
            ):
                return path[last - back]
        return None

    def _cells_reached(self, model: Model, rotation: np.ndarray, shift: np.ndarray) -> np.ndarray:
        filled = (model.density > 8) | (model.body > 0)
        filled = filled[::2] | filled[1::2]
        filled = filled[:, ::2] | filled[:, 1::2]
        filled = filled[:, :, ::2] | filled[:, :, 1::2]
        points = rotation @ (2 * np.array(np.nonzero(filled)) + 0.5) + shift[:, None] + 0.5
        reached: np.ndarray = np.zeros(self.metal.shape, bool)
        sides = [
            [np.clip((along + nudge) / CELL, 0, last).astype(np.intp) * stride for nudge in (-1.2, 1.2)]
            for along, last, stride in zip(points, np.array(reached.shape) - 1, reached.strides, strict=True)
        ]
        for z, y, x in itertools.product(*sides):
            reached.ravel()[z + y + x] = True
        return np.array(np.unravel_index(np.flatnonzero(reached), reached.shape))


def sample(model: Model, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Density and body at the indices ``at``, interpolated linearly: several times faster than SciPy's."""
    shape = model.density.shape
    at = np.clip(at, 0, np.array(shape, np.float32).reshape(3, 1, 1) - 2)
    corner = np.floor(at)
    fractions = at - corner
    first, second, third = corner.astype(np.int32)
    index = ((first * shape[1] + second) * shape[2] + third).astype(np.intp)
    steps = (shape[1] * shape[2], shape[2], 1)

    def blend(flat: np.ndarray, axis: int) -> np.ndarray:
        if axis == 3:
            return flat.take(index)
        near, far = blend(flat, axis + 1), blend(flat[steps[axis] :], axis + 1)
        far -= near
        far *= fractions[axis]
        far += near
        return far

    return blend(model.density.ravel(), 0), blend(model.body.ravel(), 0)
