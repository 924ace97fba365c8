"""Augmented training crops for the peers, from a prepared store."""

from collections.abc import Sequence

import numpy as np
import torch
from peers import AIR, POOLING, Peer

from baggage_seg.data.store import StoredCase
from baggage_seg.transforms.pooling import average_pool
from baggage_seg.transforms.poses import PoseRange, lattice, sample

POSES = PoseRange(degrees=(25, 180, 25), zoom=0.2, mirror=True)
GAIN, SHARP, ANYWHERE = 0.2, 0.5, 0.25


class Crops:
    """Every other crop lies on an object, and the rest on metal clutter or anywhere.

    Where the stored pooled level serves, it is held on the device and turned freely. Finer crops are read from
    disk, and only flipped and given quarter turns about the vertical.
    """

    def __init__(self, cases: Sequence[StoredCase], peer: Peer) -> None:
        self.cases, self.peer, self.size = cases, peer, np.array(peer.crop)
        records = [case.record() for case in cases]
        self._objects = [np.reshape(record.object_points, (-1, 3)) for record in records]
        self._clutter = [np.reshape(record.clutter_points, (-1, 3)) for record in records]
        self._armed = [number for number, points in enumerate(self._objects) if len(points)]
        self.from_disk = peer.mm % POOLING != 0
        self._held = [] if self.from_disk else [self._load(case) for case in cases]

    def batch(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Values on the scanner's scale, and the share of each cell that is labelled."""
        rng, crops = np.random.RandomState(step), []
        for place in range(self.peer.batch_size):
            number, centre = self._place(rng, on_object=place % 2 == 0)
            crops.append((self._read if self.from_disk else self._turn)(number, centre, rng))
            crops[-1][0] *= (1 + GAIN) ** rng.uniform(-1, 1)
        stacked = torch.stack(crops)
        return stacked[:, :1] + AIR, stacked[:, 1:]

    def _load(self, case: StoredCase) -> torch.Tensor:
        above_air = case.array("pooled_image")[...].astype(np.float32) - AIR
        layers = np.stack([above_air, case.array("pooled_label")[...][0] / np.float32(255)])
        if (factor := self.peer.mm // POOLING) > 1:
            layers = average_pool(layers, (factor,) * 3, 0)
        return torch.from_numpy(layers).to(self.peer.device)

    def _place(self, rng: np.random.RandomState, *, on_object: bool) -> tuple[int, np.ndarray]:
        """A case, and a crop's centre in the peer's cells."""
        number = rng.choice(self._armed) if on_object else rng.randint(len(self.cases))
        points = (self._objects if on_object else self._clutter)[number]
        sides = np.array(self.cases[number].shape) / self.peer.mm
        if on_object or (len(points) and rng.rand() > ANYWHERE):
            point = (points[rng.randint(len(points))] + 0.5) * POOLING / self.peer.mm
            centre = point + rng.uniform(-0.3, 0.3, 3) * self.size
        else:
            centre = rng.uniform(0, sides)
        reach = 0.4 * np.minimum(self.size, sides)  # little of a crop is spent outside the scan
        return number, centre.clip(reach, sides - reach)

    def _turn(self, number: int, centre: np.ndarray, rng: np.random.RandomState) -> torch.Tensor:
        layers, exact = self._held[number], rng.rand() < SHARP  # scans to be judged are not blurred by interpolation
        matrix = POSES.draw(rng, exact=exact)
        corner = centre - 0.5 - matrix @ (self.size - 1) / 2
        points = lattice(matrix, corner.round() if exact else corner, self.peer.crop, layers.shape[1:])
        return sample(layers, points.to(layers.device), exact=exact)

    def _read(self, number: int, centre: np.ndarray, rng: np.random.RandomState) -> torch.Tensor:
        case, mm = self.cases[number], self.peer.mm
        start = ((centre - self.size / 2) * mm).round().astype(int).tolist()
        image, label = (
            average_pool(case.array(name), (mm,) * 3, fill, start=start, shape=self.peer.crop)
            for name, fill in (("image", AIR), ("label", 0))
        )
        layers = torch.from_numpy(np.stack([image - AIR, label])).to(self.peer.device)
        mirrored = [axis for axis in (1, 2, 3) if rng.rand() < 0.5]
        return (layers.transpose(1, 3) if rng.rand() < 0.5 else layers).flip(mirrored)
