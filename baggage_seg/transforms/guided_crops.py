"""Training samples for the shared coarse level: a turned crop of the pooled scan, and fine windows inside it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch.nn import functional as F

from baggage_seg.transforms.donors import Donors
from baggage_seg.transforms.insertion import TRIES, Insertion
from baggage_seg.transforms.points import PointDraw
from baggage_seg.transforms.pooling import crop
from baggage_seg.transforms.portrait_samples import draw_portraits
from baggage_seg.transforms.poses import PoseRange, lattice, sample

ON_OBJECT, ON_CLUTTER = 0.55, 0.35  # where crops lie; the rest lie anywhere
THREATS = 0.35  # of the inserted objects; the others are harmless, so that being inserted is no clue
NEARBY = 0.5  # of the inserted objects lie against an earlier one if they can
CLOSER = np.linspace(0.15, 0.7, TRIES // 2)[:, None]
KNOTS, PROBES = 5, 64


class RandGuidedCropd(Randomizable, Transform):
    """Turns an item of ``data.load_case`` into a sample.

    The sample's ``image`` and ``label`` (each class's share of a cell) are the crop. ``windows`` and
    ``window_labels`` are cut from the full-resolution scan as it is, and ``window_points`` says where in the crop
    the coarse cells round each window lie, so the fine stage is trained on what the coarse stage really says.

    Args:
        size: The crop, in cells.
        factor: Voxels in a cell.
        window: A fine window, in voxels.
        windows: Fine windows for each crop; 0 for a network without a fine stage.
        gain: Values are multiplied by up to ``1 + gain``, or divided by it.
        shift: Values are raised or lowered by about this, on the network's scale: all alike, and in smooth patches.
        warp: The deviation, in cells, of a smooth deformation. It is not applied where there are fine windows.
        sharp: The share of crops that are not interpolated, and so are as sharp as the scans to be judged.
        insertions: Objects from the item's ``donors`` that are tried for free room in each crop. The sample's
            ``inserted`` holds the index of each, or -1, and ``probes`` the flat indices of some of its cells.
        threats, harmless: Each poses the inserted objects of its kind. The default takes ``poses``.
        floor: Room is free where the crop is below this and has no label.
        portraits: Things from the item's ``gallery`` that each sample holds for the judge.
        points: Draws the sample's ``points`` in each window. ``window_labels`` are then those of the points.
    """

    def __init__(
        self,
        size: Sequence[int],
        *,
        factor: Sequence[int],
        window: Sequence[int],
        windows: int,
        poses: PoseRange,
        gain: float = 0.0,
        shift: float = 0.0,
        warp: float = 0.0,
        sharp: float = 0.0,
        insertions: int = 0,
        threats: Insertion | None = None,
        harmless: Insertion | None = None,
        floor: float = 0.0,
        portraits: int = 0,
        points: PointDraw | None = None,
    ) -> None:
        self.size, self.factor, self.window = np.array(size), np.array(factor), np.array(window)
        self.windows, self.poses, self.gain, self.shift = windows, poses, gain, shift
        self.warp, self.sharp, self.insertions, self.floor = warp, sharp, insertions, floor
        self.portraits, self.points = portraits, points
        self._insertion_of = {True: threats or Insertion(poses), False: harmless or Insertion(poses)}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        exact = self.R.rand() < self.sharp
        matrix = self.poses.draw(self.R, exact=exact)
        corner = self._centre(data) - matrix @ (self.size - 1) / 2
        corner = corner.round() if exact else corner
        gain, shift = (1 + self.gain) ** self.R.uniform(-1, 1), self.shift * self.R.uniform(-1, 1)
        coarse, padding = data["coarse"], float(data["scaling"](data["scaling"].padding))
        points = lattice(matrix, corner, self.size.tolist(), coarse.shape[1:])
        if self.warp and not exact and not self.windows:  # windows find their place in the crop by the matrix alone
            points += self._smooth_noise(3).movedim(0, -1) * (2 * self.warp / torch.tensor(coarse.shape[:0:-1]))
        layers = sample(coarse, points, exact=exact)
        if self.shift:
            layers[:1] += self._smooth_noise(1) * self.shift
        result: dict[Hashable, Any] = {}
        if self.insertions and data.get("donors"):
            result = self._insert(layers.numpy(), data["donors"])
        if self.portraits and (gallery := data.get("gallery")) and gallery.objects:
            result.update(draw_portraits(gallery, self.portraits, self.R).items())
        result |= {"image": (layers[:1] + padding) * gain + shift, "label": layers[1:]}
        if self.windows:
            to_crop = np.linalg.inv(matrix)
            starts = self._window_starts(data, to_crop, corner)
            rim = (self.window // self.factor + 2).tolist()
            images, labels = (
                np.stack(
                    [crop(data[key], start, self.window.tolist(), fill) for start in (starts * self.factor).tolist()]
                )
                for key, fill in (("image", data["scaling"].padding), ("label", 0))
            )
            result["windows"] = torch.from_numpy(data["scaling"](images)[:, None] * gain + shift)
            result["window_labels"] = torch.from_numpy(labels[:, None])
            if self.points:
                drawn = zip(*(self.points(label, self.R) for label in labels), strict=True)
                result["points"], result["window_labels"] = map(torch.stack, drawn)
            rims = [lattice(to_crop, to_crop @ (start - 1 - corner), rim, self.size.tolist()) for start in starts]
            result["window_points"] = torch.stack(rims)
        return result

    def _insert(self, scene: np.ndarray, donors: Donors) -> dict[Hashable, Any]:
        inserted, probes = np.full(self.insertions, -1), np.zeros((self.insertions, PROBES), int)
        earlier: list[np.ndarray] = []
        taken = self._is_taken(scene)
        for turn in range(self.insertions):
            if (index := donors.draw(self.R, threat=self.R.rand() < THREATS)) is None:
                continue
            places = self.R.uniform(0.1 * self.size, 0.9 * self.size, (TRIES, 3))
            if earlier and self.R.rand() < NEARBY:
                neighbour = earlier[self.R.randint(len(earlier))]
                places[: TRIES // 2] = neighbour + (places[: TRIES // 2] - neighbour) * CLOSER
            cutout = donors.objects[index]
            if placed := self._insertion_of[cutout.is_threat](taken, cutout, self.R, places):
                for flat, layer in zip(scene.reshape(len(scene), -1), placed.layers, strict=False):
                    flat[placed.cells] = np.maximum(flat[placed.cells], layer)
                taken.ravel()[placed.cells] |= self._is_taken(placed.layers)
                dense = placed.cells[placed.layers[0] >= placed.layers[0].max() / 3]
                inserted[turn], probes[turn] = index, dense[self.R.randint(len(dense), size=PROBES)]
                earlier.append(placed.place)
        return {"inserted": torch.from_numpy(inserted), "probes": torch.from_numpy(probes)}

    def _is_taken(self, layers: np.ndarray) -> np.ndarray:
        return (layers[0] > self.floor) | (layers[1:].sum(0) > 0.5)

    def _smooth_noise(self, channels: int) -> torch.Tensor:
        knots = torch.from_numpy(self.R.standard_normal((1, channels, KNOTS, KNOTS, KNOTS))).float()
        return F.interpolate(knots, self.size.tolist(), mode="trilinear", align_corners=True)[0]

    def _centre(self, data: Mapping[Hashable, Any]) -> np.ndarray:
        sides = np.array(data["coarse"].shape[1:])
        chance = self.R.rand()
        points = data["object_points"] if chance < ON_OBJECT and len(data["object_points"]) else data["clutter_points"]
        if chance > ON_OBJECT + ON_CLUTTER or not len(points):
            centre = self.R.uniform(0, sides)
        else:
            centre = points[self.R.randint(len(points))] + self.R.uniform(-0.3, 0.3, 3) * self.size
        reach = np.minimum(0.4 * self.size, 0.4 * sides)  # little of a crop is spent outside the scan
        return centre.clip(reach, sides - 1 - reach)

    def _window_starts(self, data: Mapping[Hashable, Any], to_crop: np.ndarray, corner: np.ndarray) -> np.ndarray:
        """In cells: two in three on a labelled object, the others on clutter, as far as the crop has them."""
        cells = self.window // self.factor
        pools = []
        for points in (data["object_points"], data["clutter_points"]):
            inside = (points - corner) @ to_crop.T
            pools.append(points[((inside >= cells * 0.75) & (inside <= self.size - cells * 0.75)).all(1)])
        middle = corner + np.linalg.solve(to_crop, self.size / 2)
        pools = [pool for pool in pools if len(pool)] or [middle[None]]
        chosen = [pools[-(self.R.rand() < 1 / 3)] for _ in range(self.windows)]
        centres = np.array([pool[self.R.randint(len(pool))] for pool in chosen])
        return (centres - self.R.uniform(0, 1, centres.shape) * cells).round().astype(int)
