"""One decision for each dense thing, in place of one for each cell.

The coarse stage's answer runs over into whatever touches a gun, and it knows shapes less well than the judge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy import special
from torch import nn

from baggage_seg.transforms.portraits import Portrait, Portrayer
from baggage_seg.transforms.things import AROUND, Things, find_things

LIMIT = 6.0  # no logit counts for more
SUSPECT = 0.03  # a cell's probability
ACCUSED, MOST_JUDGED = 0.08, 16  # a thing's mean probability; the largest of those above it
FLIPS = ((), (2,), (3,), (2, 3))


@dataclass(eq=False)
class Hearing:
    """The things of one scan, which consist of cells above ``dense``, and the judge's logits for those heard so far."""

    portrayer: Portrayer
    dense: float
    judge: nn.Module
    device: torch.device
    verdicts: dict[int, float] = field(default_factory=dict)

    @cached_property
    def things(self) -> Things:
        return find_things(self.portrayer.height, self.dense)

    def hear(self, seen: np.ndarray) -> list[int]:
        """The things that ``seen`` accuses. Each then has a verdict."""
        things = self.things
        accused = things.largest(
            MOST_JUDGED, things.means(seen[(slice(None), *things.cells.T)].sum(0)) > ACCUSED
        ).tolist()
        if new := [number for number in accused if number not in self.verdicts]:
            portraits = Portrait.stack([self.portrayer(things.cells_of(number)) for number in new])
            self.verdicts.update(zip(new, _verdicts(self.judge, portraits, self.device).tolist(), strict=True))
        return accused


@dataclass(frozen=True)
class Decision:
    """Blends each dense cell's logit with the mean over its thing, and that with the judge's logit for the thing.

    Args:
        dense: Things consist of cells above this, on the network's scale.
        spacing: The sides of a coarse cell.
        pooling: The weight of the mean. The rest lets the coarse stage part two things that were taken for one.
        judging: The weight of the judge.
        light_doubt: What light cells that touch no suspect lose of their logit, since no judge checks them.
    """

    dense: float
    spacing: Sequence[float] = (1, 1, 1)
    pooling: float = 0.15
    judging: float = 0.4
    light_doubt: float = 2.0

    def __call__(self, seen: np.ndarray, hearing: Hearing) -> None:
        """``seen`` holds each class's probability on the hearing's cells, and is changed in place."""
        judged, things = hearing.hear(seen), hearing.things
        logits = _logits(seen[(slice(None), *things.cells.T)].sum(0))
        decided = logits + self.pooling * (things.means(logits)[things.numbers] - logits)
        verdicts, weights = np.zeros((2, len(things.sizes)))
        verdicts[judged], weights[judged] = [hearing.verdicts[number] for number in judged], self.judging
        decided += weights[things.numbers] * (verdicts[things.numbers] - decided)
        changed = np.maximum(logits, decided) > special.logit(SUSPECT)
        rim, rim_change = _rim(things.cells[changed], (decided - logits)[changed], things.cells, seen.shape[1:])
        _shift(seen, things.cells[changed], (decided - logits)[changed])
        _shift(seen, rim, rim_change)
        light = (seen.sum(0) > SUSPECT) & (hearing.portrayer.height <= self.dense)
        light[tuple(rim.T)] = False
        _shift(seen, np.column_stack(np.unravel_index(np.flatnonzero(light), light.shape)), -self.light_doubt)


def sharpened(seen: np.ndarray) -> np.ndarray:
    """``(windows, classes, ...)`` probabilities with their logit doubled: the fine stage then keeps to a decision."""
    total = seen.sum(1, keepdims=True)
    return seen * total / (total**2 + (1 - total) ** 2)


def _logits(probability: np.ndarray) -> np.ndarray:
    return special.logit(probability.clip(*special.expit([-LIMIT, LIMIT])))


def _verdicts(judge: nn.Module, portraits: Portrait, device: torch.device) -> np.ndarray:
    wide, close, facts = (part.to(device) for part in portraits)
    mirrored = (torch.cat([pictures.flip(axes) for axes in FLIPS]) for pictures in (wide, close))
    logits = judge(*mirrored, facts.repeat(len(FLIPS), 1)).detach().float().view(len(FLIPS), -1).mean(0)
    if logits.isnan().any():
        raise FloatingPointError("the judge gave NaN")
    return logits.clamp(-LIMIT, LIMIT).cpu().numpy()


def _rim(
    cells: np.ndarray, change: np.ndarray, taken: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The free cells next to ``cells``, each with the mean change of those that it touches."""
    padded = np.add(shape, 2)
    steps = np.array([padded[1] * padded[2], padded[2], 1])
    free = np.pad(np.ones(shape, bool), 1).ravel()
    free[(taken + 1) @ steps] = False
    around = ((cells + 1) @ steps)[:, None] + AROUND @ steps
    sources, directions = np.nonzero(free[around])
    rim, places, counts = np.unique(around[sources, directions], return_inverse=True, return_counts=True)
    return np.column_stack(np.unravel_index(rim, padded.tolist())) - 1, np.bincount(places, change[sources]) / counts


def _shift(seen: np.ndarray, cells: np.ndarray, change: np.ndarray | float) -> None:
    """Add to the logit of all classes together. Their shares of it stay."""
    at = (slice(None), *cells.T)
    classes = seen[at] + 1e-9
    seen[at] = classes / classes.sum(0) * special.expit(_logits(classes.sum(0)) + change)
