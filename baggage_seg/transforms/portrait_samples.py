"""Training samples for the judge: the portraits of labelled things, each changed anew."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from baggage_seg.transforms.donors import Donors
from baggage_seg.transforms.portraits import FACE, SIDE, SIDE_SLICE, SLICES, Portrait

THREATS = 0.4  # of the samples
LARGE_CELLS = 2000
CHANGE_OF = {True: 0.3, False: 0.2}  # in size and density: new threats differ more than new belongings
TURN, SHEAR, SHIFT, WARP = 0.25, 0.15, 0.08, 0.7  # radians, a share, a share of half the picture, pixels
SHARPEN, CROWDED, NOISE = 0.3, 0.5, 0.06


@dataclass(frozen=True, eq=False)
class LabelledThing:
    """``share`` of its ``cells`` are labelled."""

    portrait: Portrait
    cells: int
    share: float

    @property
    def is_threat(self) -> bool:
        return self.share > 0.5

    @property
    def weight(self) -> float:
        """Small things are many, and matter little."""
        return (min(self.cells, LARGE_CELLS) / LARGE_CELLS) ** 0.6

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.portrait)


def draw_portraits(gallery: Donors[LabelledThing], count: int, rng: np.random.RandomState) -> dict[str, torch.Tensor]:
    """``portrayed`` holds each one's index in the gallery, and ``portrait_labels`` its labelled share."""
    indices = []
    for threat in (rng.rand(count) < THREATS).tolist():
        index = gallery.draw(rng, threat=threat)
        indices.append(gallery.draw(rng, threat=not threat) if index is None else index)
    things = [gallery.objects[index] for index in indices if index is not None]
    change = torch.tensor([1 + CHANGE_OF[thing.is_threat] for thing in things])[:, None]
    wide, close, facts = Portrait.stack([thing.portrait for thing in things])
    dice = _Dice(rng, len(things))
    return {
        "wide": _crowded(_changed_wide(wide, change, dice), rng),
        "close": _changed_close(close, dice),
        "facts": facts * torch.cat([change ** dice(1), 1.1 ** dice(1)], 1),
        "portrait_labels": torch.tensor([thing.share for thing in things]),
        "portrayed": torch.tensor(indices),
    }


@dataclass(frozen=True)
class _Dice:
    """Numbers from -1 to 1, in a shape for each portrait."""

    rng: np.random.RandomState
    count: int

    def __call__(self, *shape: int) -> torch.Tensor:
        return torch.from_numpy(self.rng.uniform(-1, 1, (self.count, *shape))).float()

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.from_numpy(self.rng.standard_normal((self.count, *shape))).float()


def _grid(like: torch.Tensor, angle: torch.Tensor, scales: torch.Tensor, shift: torch.Tensor) -> torch.Tensor:
    """``angle`` holds one for each of the two axes. Where they differ, they shear."""
    (cos, other_cos), (sin, other_sin) = angle.cos().T, angle.sin().T
    matrix = torch.stack([cos, -other_sin, sin, other_cos], 1).view(-1, 2, 2) * scales[:, None]
    sides = torch.tensor(like.shape[:1:-1])
    return F.affine_grid(torch.cat([matrix * sides / sides[:, None], shift], 2), list(like.shape), align_corners=False)


def _changed_wide(wide: torch.Tensor, change: torch.Tensor, dice: _Dice) -> torch.Tensor:
    scales = change ** ((dice(1) + dice(2)) / 2) * dice(2).sign()
    grid = _grid(wide, dice(1) * TURN + dice(1) * torch.tensor([0, SHEAR]), scales, dice(2, 1) * SHIFT)
    warp = F.interpolate(dice.normal(2, 4, 5), wide.shape[2:], mode="bilinear", align_corners=True).movedim(1, -1)
    wide = F.grid_sample(wide, grid + warp * (2 * WARP / torch.tensor(wide.shape[:1:-1])), align_corners=False)
    wide += SHARPEN * (wide - F.avg_pool2d(wide, 3, 1, 1))  # undoes the average blur of interpolation
    wide[:, : SIDE + 1] *= 1.2 ** dice(1, 1, 1) * 1.15 ** dice(SIDE + 1, 1, 1)
    turned, sides = dice() > 0, [SIDE, SIDE_SLICE]
    wide[turned, SLICES] = wide[turned, SLICES].flip(1)
    wide[:, sides] = torch.where(dice(1, 1, 1) > 0, wide[:, sides].flip(2), wide[:, sides])
    return wide


def _crowded(wide: torch.Tensor, rng: np.random.RandomState) -> torch.Tensor:
    """Give some things another's neighbours too, so that neighbours cannot be learnt by heart."""
    free = F.max_pool2d(wide[:, FACE].sum(1, keepdim=True), 5, 1, 2) < 0.05
    shifts = (1, *(rng.randint(-side // 3, side // 3) for side in wide.shape[2:]))
    neighbours = (wide[:, SLICES] * free).roll(shifts, (0, 2, 3)) * free
    chosen = torch.from_numpy(rng.rand(len(wide), 1, 1, 1) < CROWDED)
    wide[:, SLICES] = torch.maximum(wide[:, SLICES], neighbours * chosen)
    return wide


def _changed_close(close: torch.Tensor, dice: _Dice) -> torch.Tensor:
    grid = _grid(close, (dice(1) * np.pi).expand(-1, 2), 1.3 ** dice(2) * dice(2).sign(), dice(2, 1) * 0.2)
    close = F.grid_sample(close, grid, padding_mode="reflection", align_corners=False) * 1.2 ** dice(1, 1, 1)
    return close + dice.normal(*close.shape[1:]) * NOISE * dice(1, 1, 1)
