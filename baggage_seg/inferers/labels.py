"""What an inferer finds in one scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from baggage_seg.inferers.object_types import ObjectTypes
from baggage_seg.transforms.regions import Box

SKIPPED_LOGIT = -20.0


@dataclass(frozen=True, eq=False)
class Labels:
    """Each voxel's class, and the probability (0 to 255) that it is no background. Both are 0 outside ``box``.

    ``windows`` and ``queries`` count the windows visited and the points asked.
    """

    mask: np.ndarray
    confidence: np.ndarray
    box: Box
    windows: int = 0
    queries: int = 0
    types: ObjectTypes | None = None


def background(batch: int, channels: int, shape: Sequence[int], device: torch.device) -> torch.Tensor:
    """The logits of what no network looked at."""
    logits = torch.full((batch, channels, *shape), SKIPPED_LOGIT, device=device)
    if channels > 1:
        logits[:, 0] = 0
    return logits
