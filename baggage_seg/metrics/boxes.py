"""Upright boxes."""

import math

from baggage_seg.transforms.regions import Box

PAPER_MARGIN = 10


def box_iou(first: Box, second: Box) -> float:
    shared = math.prod(max(min(a.stop, b.stop) - max(a.start, b.start), 0) for a, b in zip(first, second, strict=True))
    return shared / (sum(math.prod(side.stop - side.start for side in box) for box in (first, second)) - shared)
