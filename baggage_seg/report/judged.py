"""What the reports need to know of a judged scan."""

from dataclasses import dataclass

import cc3d
import numpy as np

from baggage_seg.io import Volume
from baggage_seg.report.verdict import Finding
from baggage_seg.transforms.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Judged:
    """``densities`` brings the scan's values to 0 for air and about 1 for steel, if it is the CT of a bag."""

    scan: Volume
    mask: np.ndarray
    objects: list[Finding]
    densities: Scaling | None


def own_voxels(mask: np.ndarray, finding: Finding) -> np.ndarray:
    """Which voxels of an object's box are its own, and no neighbour's."""
    parts = cc3d.connected_components(mask[finding.box] == finding.value, connectivity=26)
    facts = cc3d.statistics(parts)
    whole = tuple(slice(0, side) for side in parts.shape)
    own = (n for n, box in enumerate(facts["bounding_boxes"]) if n and tuple(box) == whole)
    return parts == min(own, key=lambda n: abs(int(facts["voxel_counts"][n]) - finding.voxels))
