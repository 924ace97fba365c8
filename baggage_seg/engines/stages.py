"""One training step's forward pass and loss, for networks with a shared coarse level and for plain ones."""

from collections.abc import Callable
from typing import Any

import torch
from monai.engines import PrepareBatch
from monai.inferers import Inferer
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks import SharedCoarse, class_probabilities, mixed_precision
from baggage_seg.transforms.portraits import Portrait

SHARE_GAIN = 3.0  # a cell that an object fills to a third counts as the object's, so thin parts are not lost
STAGE_INPUTS = ("windows", "window_points", *Portrait._fields)
TARGETS = ("label", "window_labels", "probes", "inserted", "portrait_labels")
DOUBT = 0.01  # the judge is never asked to be surer than this


class PrepareStages(PrepareBatch):
    """Splits a batch into what ``StagesInferer`` and the loss take."""

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        batch = {k: v.to(device, non_blocking=non_blocking) for k, v in batchdata.items() if torch.is_tensor(v)}
        points = {"points": batch["points"]} if "points" in batch else {}
        if "windows" not in batch:
            return batch["image"], batch["label"], (), points
        targets = {key: batch[key] for key in TARGETS if key in batch}
        return batch["image"], targets, tuple(batch[key] for key in STAGE_INPUTS if key in batch), points


class StagesInferer(Inferer):
    """The network's logits in mixed precision; for ``SharedCoarse``, those of each of its stages, by name."""

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> Any:
        with mixed_precision(inputs.device):
            if not isinstance(network, SharedCoarse):
                return network(inputs, **kwargs).float()
            coarse = network.coarse(inputs).float()
        windows, rims, *portraits = args
        context = sample_context(coarse.detach(), rims)
        with mixed_precision(inputs.device):
            points = kwargs["points"].flatten(0, 1) if "points" in kwargs else None
            logits = {"coarse": coarse, "fine": network.refine(windows.flatten(0, 1), context, points).float()}
            if portraits and network.judge is not None:
                logits["judge"] = network.judge(*(p.flatten(0, 1) for p in portraits)).float().view(len(inputs), -1)
        return logits


def sample_context(logits: torch.Tensor, rims: torch.Tensor) -> torch.Tensor:
    """The class probabilities of coarse ``logits`` around each window, at ``(batch, windows, z, y, x, 3)`` points."""
    context = F.grid_sample(class_probabilities(logits), rims.flatten(1, 2), padding_mode="border", align_corners=False)
    return context.unflatten(2, rims.shape[1:3]).transpose(1, 2).flatten(0, 1)


def raise_fractions(fractions: torch.Tensor) -> torch.Tensor:
    """The coarse stage's targets: each class's fraction of a coarse voxel times ``SHARE_GAIN``, with a sum up to 1."""
    return fractions * SHARE_GAIN / (fractions.sum(1, keepdim=True) * SHARE_GAIN).clamp(min=1)


def compute_entropy(logits: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Of each cell, as ``(batch, cells)``."""
    if logits.shape[1] == 1:
        return F.binary_cross_entropy_with_logits(logits, shares, reduction="none").flatten(1)
    return F.cross_entropy(logits, torch.cat([1 - shares.sum(1, keepdim=True), shares], 1), reduction="none").flatten(1)


def compute_dice_loss(logits: torch.Tensor, shares: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
    """Over the whole batch, whose items may have ``weights``."""
    probabilities, axes = class_probabilities(logits), (0, 2, 3, 4)
    if weights is not None:
        probabilities, shares = (values * weights.view(-1, 1, 1, 1, 1) for values in (probabilities, shares))
    smooth = 1e-3 * shares[:, 0].numel()
    dice = (2 * (probabilities * shares).sum(axes) + smooth) / (probabilities.sum(axes) + shares.sum(axes) + smooth)
    return 1 - dice.mean()


def _plain_loss(logits: torch.Tensor, shares: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
    return compute_entropy(logits, shares).mean(1) + compute_dice_loss(logits, shares, weights)


def compute_window_loss(
    logits: torch.Tensor, numbers: torch.Tensor, weights: torch.Tensor | None = None
) -> torch.Tensor:
    """The fine stage's loss for each crop. ``numbers`` holds the classes as ``(batch, windows, 1, ...)``."""
    shares = _one_hot(numbers.flatten(0, 1), max(logits.shape[1] - 1, 1))
    window_weights = None if weights is None else weights.repeat_interleave(numbers.shape[1])
    return _plain_loss(logits, shares, window_weights).view(len(numbers), -1).mean(1)


def _one_hot(numbers: torch.Tensor, classes: int) -> torch.Tensor:
    return (numbers == torch.arange(1, classes + 1, device=numbers.device).view(-1, 1, 1, 1)).float()


class EntropyLoss(nn.Module):
    """Cross-entropy with class numbers, binary for one channel, one value for each scan."""

    def forward(self, logits: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        return compute_entropy(logits, _one_hot(numbers, max(logits.shape[1] - 1, 1))).mean(1)


class StagesLoss(nn.Module):
    """Cross-entropy plus the batch's Dice loss for each stage, one value for each scan.

    Objects fill about a hundredth of a coarse crop, so its cross-entropy is weighted up. It counts again at the
    inserted objects, equally for each, so that a padlock or a box of cartridges weighs as much as a rifle.
    """

    def __init__(self, coarse_entropy_weight: float = 10.0, object_weight: float = 2.0) -> None:
        super().__init__()
        self.coarse_entropy_weight, self.object_weight = coarse_entropy_weight, object_weight

    def forward(self, logits: Any, targets: Any) -> torch.Tensor:
        if torch.is_tensor(logits):
            return _plain_loss(logits, targets)
        coarse, fine, shares, numbers = logits["coarse"], logits["fine"], targets["label"], targets["window_labels"]
        shares, windows = raise_fractions(shares), compute_window_loss(fine, numbers)
        entropy = compute_entropy(coarse, shares)
        loss = self.coarse_entropy_weight * entropy.mean(1) + compute_dice_loss(coarse, shares) + windows
        if "judge" in logits:
            wanted = targets["portrait_labels"].clamp(DOUBT, 1 - DOUBT)
            loss = loss + F.binary_cross_entropy_with_logits(logits["judge"], wanted, reduction="none").mean(1)
        if "inserted" not in targets:
            return loss
        probes, placed = targets["probes"], targets["inserted"] >= 0
        objects = entropy.gather(1, probes.flatten(1)).view(probes.shape).mean(2) * placed
        return loss + self.object_weight * objects.sum(1) / placed.sum(1).float().mean().clamp(min=1)
