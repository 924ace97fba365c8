"""Look again at each thing that the coarse stage suspects, laid flat and straight.

A small network errs mostly on objects in odd poses. Their principal axes turn them into the one that it knows best.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import call
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from baggage_seg.networks import SharedCoarse, class_probabilities
from baggage_seg.threads import side_by_side
from baggage_seg.transforms.poses import flat_pose, lattice, sample, sample_at
from baggage_seg.transforms.regions import components, dilate

SUSPECT, SURE, SETTLED = 0.1, 0.5, 0.9  # probabilities
LEAST_CELLS, LONGEST, MOST_SUSPECTS = 40, 64, 8
MARGINS = (8, 6)  # cells round a suspect, in its plane and across it
REACH = 3  # cells round a suspect that get the new answer
FIRST_WEIGHT = 0.3  # of the look at the whole scan, beside 1 for each second look
SHARPEN = 0.25  # of the difference from a mean over three cells: undoes the average blur of interpolation
FLIPS = ((), (1, 2, 3), (1,), (2, 3), (2,), (1, 3), (3,), (1, 2))


@dataclass(frozen=True)
class SecondLook:
    """Averages the coarse stage's probabilities at each suspect with those that it gives it when laid flat.

    One look settles most. Where it leaves doubt, mirror images follow, up to ``looks`` in all. Only the largest
    suspects are looked at, and none that is too long to be mistaken. The others stay as first seen.

    Args:
        dense: Suspects are told apart by their cells above this, on the network's scale.
        up: The axis across which things were laid flat in training.
        spacing: The sides of a coarse cell.
        doubt: A suspect's cells are above the first probability, and their mean is not above the second.
    """

    looks: int = 4
    dense: float = 0.0
    up: int = 1
    spacing: Sequence[float] = (1, 1, 1)
    doubt: tuple[float, float] = (SUSPECT, math.inf)

    def __call__(
        self,
        cells: np.ndarray,
        seen: np.ndarray,
        network: SharedCoarse,
        padding: float,
        device: torch.device,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        """``cells`` is the scaled ``(channels, z, y, x)`` input that gave ``seen``, which is changed in place.

        ``meanwhile`` is a job that runs beside the looks, before ``seen`` changes.
        """
        volume, dense = torch.from_numpy(cells - np.float32(padding) if padding else cells), cells[0] > self.dense

        def look(suspect: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray | float, int]:
            """The sum of the answers at the suspect's near cells, and how many they are."""
            body = suspect[0]
            matrix = flat_pose(body, self.up, self.spacing)
            to_view = np.linalg.inv(matrix).T
            flat = body @ to_view
            if (extent := np.ptp(flat, axis=0)).max() > LONGEST:
                return 0.0, 0
            margins = np.where(np.arange(3) == self.up, MARGINS[1], MARGINS[0])
            size = (np.ceil((extent + 2 * margins) / network.multiple) * network.multiple).astype(int)
            corner = matrix @ (flat.min(0) + (extent - size + 1) / 2)
            view = sample(volume, lattice(matrix, corner, size.tolist(), cells.shape[1:]))
            view = view.lerp_(_blurred(view), -SHARPEN).add_(padding)
            on_body, on_near = (torch.from_numpy((points - corner) @ to_view) for points in suspect)
            answers = _answers(network, view.to(device), FLIPS[:1])
            if self.looks > 1 and SUSPECT < sample_at(answers[0], on_body).sum(0).mean() < SETTLED:
                answers += _answers(network, view.to(device), FLIPS[1 : self.looks])
            return sample_at(torch.stack(answers).sum(0), on_near).numpy(), len(answers)

        suspects = list(_suspects(seen.sum(0), dense[tuple(map(slice, seen.shape[1:]))], *self.doubt))
        jobs: list[Callable[[], Any]] = [meanwhile, *(partial(look, suspect) for suspect in suspects)]
        for (_, near), (again, count) in zip(suspects, side_by_side(call, jobs, device)[1:], strict=True):
            if count:
                at = (slice(None), *near.T)
                seen[at] = (FIRST_WEIGHT * seen[at] + again) / (FIRST_WEIGHT + count)


def _blurred(view: torch.Tensor) -> torch.Tensor:
    """The mean over three cells along each axis, with the edges repeated."""
    total = F.pad(view[None], (1,) * 6, mode="replicate")[0]
    for axis, side in enumerate(view.shape[1:], 1):
        total = (total.narrow(axis, 0, side) + total.narrow(axis, 1, side)).add_(total.narrow(axis, 2, side))
    return total.div_(27)


def _answers(network: SharedCoarse, view: torch.Tensor, flips: Sequence[tuple[int, ...]]) -> list[torch.Tensor]:
    probabilities = class_probabilities(network.coarse(torch.stack([view.flip(axes) for axes in flips])))
    return [answer.flip(axes) for answer, axes in zip(probabilities.detach().cpu(), flips, strict=True)]


def _suspects(
    probability: np.ndarray, dense: np.ndarray, least: float, most: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The cells of each of the largest, and those with the ones around them that are no other's.

    What is sure is kept apart from the doubtful things that touch it.
    """
    kinds = (dense & (probability > SURE)).view(np.uint8) + (dense & (probability > least))
    for box, body, others in islice(components(kinds, least=LEAST_CELLS, margin=REACH), MOST_SUSPECTS):
        if probability[box][body].mean() > most:
            continue
        near = body
        for _ in range(REACH):
            near = dilate(near) & ~others
        start = [side.start for side in box]
        yield np.argwhere(body) + start, np.argwhere(near) + start
