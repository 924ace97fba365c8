"""What logits mean: one channel is a sigmoid, several are a softmax whose first channel is background."""

import torch


def channels_for(classes: int) -> int:
    return 1 if classes == 1 else classes + 1


def class_probabilities(logits: torch.Tensor) -> torch.Tensor:
    """``(batch, classes, ...)`` probabilities, background left out."""
    logits = logits.float()
    return logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)[:, 1:]


def decide(logits: torch.Tensor) -> torch.Tensor:
    """The ``(batch, ...)`` uint8 class of each voxel."""
    return (logits[:, 0] > 0 if logits.shape[1] == 1 else logits.max(1).indices).to(torch.uint8)
