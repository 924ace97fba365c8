"""From a scanner's values to a network's."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """``clip((value - offset) / scale, -limit, limit)``. ``padding`` is the raw value outside the scan."""

    offset: float = 0.0
    scale: float = 1.0
    padding: float = 0.0
    limit: float | None = None

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        scaled = np.array(values, np.float32)
        scaled -= self.offset
        scaled /= self.scale
        return scaled if self.limit is None else scaled.clip(-self.limit, self.limit, out=scaled)
