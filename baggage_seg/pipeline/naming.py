"""Say what kind of thing each found object is. It changes no mask, confidence or verdict."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from baggage_seg.data.plan import Plan
from baggage_seg.errors import InputError
from baggage_seg.inferers.object_types import ObjectTypes
from baggage_seg.pipeline.classifier import Classifier, Prediction
from baggage_seg.transforms.object_grids import SampledObject, group_numbers, sampling_stride
from baggage_seg.transforms.resampling import Reframing
from baggage_seg.transforms.runs import Runs

NAMER_FOLDER = "namer"
LARGE_MM3, CRUMB_REACH = 15_000, 4  # a rifle cartridge has 6,000; samples


def _samples(runs: Runs, stride: np.ndarray) -> np.ndarray:
    """The voxels on the lattice, or one other for a speck that lies between its points."""
    voxels = np.column_stack(runs[(runs.planes % stride[0] == 0) & (runs.rows % stride[1] == 0)].voxels())
    voxels = voxels[voxels[:, 2] % stride[2] == 0]
    return voxels if len(voxels) else np.column_stack([runs.planes[:1], runs.rows[:1], runs.starts[:1]])


def look_up_types(
    types: ObjectTypes, frame: Reframing, plan: Plan, objects: Sequence[Runs]
) -> list[tuple[str | None, float | None]]:
    """Each object's most probable type from an instance cascade, or None where it overlaps no classified instance."""
    predictions: list[tuple[str | None, float | None]] = []
    for runs in objects:
        probabilities = types.look_up(frame.transform_indices(_samples(runs, np.full(3, 2))) // plan.factor)
        if probabilities is None:
            predictions.append((None, None))
        else:
            predictions.append((plan.object_types[probabilities.argmax()], round(float(probabilities.max()), 4)))
    return predictions


def _owners(cells: list[np.ndarray], large: np.ndarray) -> np.ndarray:
    """The thing that each object belongs to. Small ones that lie close are one, and crumbs join a large neighbour."""
    owners, small = np.arange(len(cells)), np.flatnonzero(~large)
    if len(small):
        firsts = np.cumsum([0, *(len(cells[n]) for n in small[:-1])])
        owners[small] = len(cells) + group_numbers(np.concatenate([cells[n] for n in small]), near=True)[firsts]
    alone = [n for n in small if np.count_nonzero(owners == owners[n]) < 3]
    if alone and large.any():
        sources = np.concatenate([np.full(len(cells[n][::4]), n) for n in np.flatnonzero(large)])
        tree = KDTree(np.concatenate([cells[n][::4] for n in np.flatnonzero(large)]))
        for n in alone:
            distances, nearest = tree.query(cells[n])
            if distances.min() <= CRUMB_REACH:
                owners[n] = sources[nearest[distances.argmin()]]
    return np.unique_inverse(owners)[1]


class Namer:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    @classmethod
    def load(cls, folder: Path, device: str | torch.device | None) -> Namer:
        classifier = Classifier.load(folder, device=device)
        if not classifier.plan.from_scans:
            raise InputError(folder, "was not trained on objects from scans", "Train it on a prepared dataset of scans")
        return cls(classifier)

    def __call__(
        self, scan: np.ndarray, air: float, spacing: Sequence[float], objects: Sequence[Runs]
    ) -> list[Prediction]:
        if not objects:
            return []
        stride, side = sampling_stride(spacing), self.classifier.plan.grid
        samples = [_samples(runs, stride) for runs in objects]
        large = np.array([runs.lengths.sum() for runs in objects]) * np.prod(spacing) >= LARGE_MM3
        owners, grids = _owners([own // stride for own in samples], large), []
        for thing in range(owners.max() + 1):
            voxels = np.concatenate([samples[n] for n in np.flatnonzero(owners == thing)])
            heights = scan[tuple(voxels.T)].astype(np.float32) - air
            grids.append(SampledObject(voxels // stride, heights, (stride * spacing).tolist()).grid(side))
        kinds = self.classifier.predict(np.stack(grids))
        return [kinds[thing] for thing in owners]
