"""The object types that an instance cascade predicts, and their lookup for a segmented object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from baggage_seg.networks.instance_cascade import CandidatePrediction


@dataclass(frozen=True, eq=False)
class ObjectTypes:
    """The ``(n, 3)`` coarse voxels of the classified instances, and each one's ``(n, types)`` type probabilities."""

    voxels: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def from_candidates(cls, candidates: CandidatePrediction, start: np.ndarray) -> ObjectTypes:
        """``start`` is the coarse voxel of the scan at which the network's input began."""
        probabilities = candidates.type_logits.detach().softmax(1)[candidates.instances.ids]
        return cls(candidates.instances.voxels[:, 1:].cpu().numpy() + start, probabilities.cpu().numpy())

    @classmethod
    def concatenate(cls, parts: Sequence[ObjectTypes]) -> ObjectTypes | None:
        if not parts:
            return None
        return cls(np.concatenate([p.voxels for p in parts]), np.concatenate([p.probabilities for p in parts]))

    def look_up(self, voxels: np.ndarray) -> np.ndarray | None:
        """The mean type probabilities over ``(m, 3)`` coarse voxels, or None if none of them was classified."""
        shape = np.maximum(self.voxels.max(0), voxels.max(0)) + 1
        matches = np.isin(*(np.ravel_multi_index(indices.T, shape) for indices in (self.voxels, voxels)))
        return self.probabilities[matches].mean(0) if matches.any() else None
