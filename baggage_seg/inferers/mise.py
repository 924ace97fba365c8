"""Multiresolution isosurface extraction (Mescheder et al., 2019), stopped at the voxel mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import torch

from baggage_seg.networks import class_probabilities, decide
from baggage_seg.transforms.regions import Box, enlarged, hull, sparse_zeros, widened

Occupancy = Callable[[torch.Tensor], torch.Tensor]
"""From ``(n, 3)`` integer voxel indices to logits: ``(n,)``, or ``(n, channels)`` with background first."""

POINTS_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False)
class Extraction:
    """Each voxel's class, which is 0 outside ``box``, and for an object's voxels its probability from 0 to 255."""

    mask: torch.Tensor
    confidence: torch.Tensor
    box: Box
    queries: int


def _zeros(shape: Sequence[int], device: torch.device) -> torch.Tensor:
    if device.type == "cpu":
        return torch.from_numpy(sparse_zeros(shape))
    return torch.zeros(*shape, dtype=torch.uint8, device=device)


class _Lattice:
    """Every ``step``-th voxel and the last of each axis. Points go by flat indices.

    A point that was not asked holds what the coarser lattice says of it.
    """

    def __init__(self, occupancy: Occupancy, voxels: Sequence[int], step: int, device: torch.device) -> None:
        self.occupancy, self.voxels, self.step, self.device = occupancy, voxels, step, device
        self.shape = tuple(-((1 - side) // step) + 1 for side in voxels)
        self.mask, self.confidence, self.known = (_zeros(self.shape, device) for _ in range(3))
        self.asked: list[torch.Tensor] = []
        self.boxes: list[Box] = []

    def coordinates(self, points: torch.Tensor) -> torch.Tensor:
        _, height, width = self.shape
        return torch.stack([points // (height * width), points // width % height, points % width], 1)

    def around(self, coordinates: torch.Tensor, offsets: Sequence[int]) -> torch.Tensor:
        """A row for each: the points at every combination of the offsets, as far as the lattice reaches."""
        steps = coordinates.new_tensor(offsets)
        z, y, x = ((at[:, None] + steps).clamp(0, n - 1) for at, n in zip(coordinates.T, self.shape, strict=True))
        return ((z[:, :, None] * self.shape[1] + y[:, None])[..., None] * self.shape[2] + x[:, None, None]).flatten(1)

    def ask(self, points: torch.Tensor) -> list[torch.Tensor]:
        """Query those that are new, and return the ones whose class came as a surprise."""
        mask, known, surprises = self.mask.view(-1), self.known.view(-1), []
        points = points[known[points] == 0].unique()
        for some in points.split(POINTS_AT_ONCE) if len(points) else ():
            at = self.coordinates(some)
            logits = self.occupancy(torch.minimum(at * self.step, at.new_tensor(self.voxels) - 1)).reshape(
                len(some), -1
            )
            if logits.isnan().any():
                raise FloatingPointError("the network gave NaN")
            classes = decide(logits)
            surprises.append(some[classes != mask[some]])
            mask[some], known[some] = classes, 1
            self.confidence.view(-1)[some] = class_probabilities(logits).sum(1).mul(255).round().byte()
            self.asked.append(some)
            if len(inside := at[classes > 0]):
                self.boxes.append(tuple(map(slice, inside.amin(0).tolist(), (inside.amax(0) + 1).tolist())))
        return surprises

    def follow(self, surprises: list[torch.Tensor]) -> None:
        """Ask on until no point that is only assumed lies next to one of another class."""
        mask = self.mask.view(-1)
        while surprises:
            wave, surprises = torch.cat(surprises), []
            for some in wave.split(POINTS_AT_ONCE):
                near = self.around(self.coordinates(some), (-1, 0, 1))
                surprises += self.ask(near[mask[near] != mask[some, None]])

    def finer(self) -> tuple[_Lattice, list[torch.Tensor]]:
        """The lattice of half the step, asked throughout each cell whose corners differ here, and its surprises."""
        fine, surprises = _Lattice(self.occupancy, self.voxels, self.step // 2, self.device), []
        box = hull(self.boxes, 3)
        for offsets in product((0, 1), repeat=3) if self.boxes else ():
            children = tuple(slice(2 * side.start + o, 2 * side.stop, 2) for side, o in zip(box, offsets, strict=True))
            for source, target in (
                (self.mask[box], fine.mask[children]),
                (self.confidence[box], fine.confidence[children]),
            ):
                target.copy_(source[tuple(map(slice, target.shape))])
        if self.boxes:
            fine.boxes.append(widened(enlarged(box, (2, 2, 2)), 0, fine.shape))
        for some in torch.cat(self.asked).split(POINTS_AT_ONCE) if self.asked else ():  # such corners were all asked
            at = self.coordinates(some)
            corners = self.mask.view(-1)[self.around(at, (0, 1))]
            surprises += fine.ask(fine.around(2 * at[(corners != corners[:, :1]).any(1)], (0, 1, 2)).flatten())
        return fine, surprises


@torch.no_grad()
def mise(
    occupancy: Occupancy,
    shape: Sequence[int],
    *,
    step: int = 8,
    seeds: torch.Tensor | None = None,
    device: str | torch.device = "cpu",
) -> Extraction:
    """The mask of an occupancy function, asked only on a coarse lattice and along the surfaces that this finds.

    The step is halved down to one voxel. At each, the surface is followed wherever it leads, so a wire or a crack
    that is joined to it is kept, however thin. An object or a cavity that lies apart and holds no point of the
    first lattice is missed, unless it holds a seed.

    Args:
        step: Of the first lattice; a power of two. 1 asks every voxel.
        seeds: ``(n, 3)`` voxels that are asked in any case.
        device: Where the points are made and the mask is kept.

    Example:
        >>> ball = mise(lambda points: 20 - (points - 50.0).norm(dim=1), (100, 100, 100))
        >>> int(ball.mask.sum()), ball.queries < 100**3 / 25
        (33371, True)
    """
    if step < 1 or step & (step - 1):
        raise ValueError("step must be a power of two")
    lattice, queries = _Lattice(occupancy, shape, step, torch.device(device)), 0
    count = lattice.mask.numel()
    for first in range(0, count, POINTS_AT_ONCE):
        lattice.ask(torch.arange(first, min(first + POINTS_AT_ONCE, count), device=device))
        if step == 1:  # the list would be eight times the mask
            queries += len(lattice.asked.pop())
    while lattice.step > 1:
        queries += sum(map(len, lattice.asked))
        lattice, surprises = lattice.finer()
        if lattice.step == 1 and seeds is not None:
            surprises += lattice.ask(lattice.around(seeds, (0,)).flatten())
        lattice.follow(surprises)
    return Extraction(lattice.mask, lattice.confidence, hull(lattice.boxes, 3), queries + sum(map(len, lattice.asked)))
