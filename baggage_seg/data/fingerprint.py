"""What one case tells about its dataset."""

import hashlib
import math

import numpy as np

from baggage_seg.data.documents import Document
from baggage_seg.io import Volume
from baggage_seg.transforms.levels import Levels, measure_levels
from baggage_seg.transforms.regions import occupied_boxes
from baggage_seg.transforms.resampling import Reframing

OBJECT_SAMPLE = 20_000
CONTENT_SAMPLE = 2**18
QUANTILES = (0.25, 0.5, 0.75, 0.95)


class ObjectTraits(Document):
    """The ``QUANTILES`` of labelled voxels above air, and the place, length and long axis of their largest group."""

    quantiles: list[float]
    place: list[float]
    length: float
    axis: list[float]


class Fingerprint(Document):
    """Triples are along the scanner's (z, y, x). ``spacing`` or ``modality`` is None where the file states none.

    ``content_digest`` is equal for copies of a scan, in any format.
    """

    shape: list[int]
    spacing: list[float] | None
    levels: Levels
    voxels: dict[int, int]
    class_names: dict[int, str]
    traits: ObjectTraits | None
    modality: str | None = None
    content_digest: str = ""


def sample_content(image: np.ndarray) -> np.ndarray:
    """A regular grid of at least ``CONTENT_SAMPLE`` voxels, or all of them, as float32."""
    step = max(1, math.floor((image.size / CONTENT_SAMPLE) ** (1 / 3)))
    return np.ascontiguousarray(image[::step, ::step, ::step], np.float32)


def take_fingerprint(scan: Volume, label: np.ndarray, class_names: dict[int, str]) -> Fingerprint:
    frame = Reframing.of(scan.grid)
    image, label = frame.turn(scan.array), frame.turn(label)
    levels = measure_levels(image)
    counts, values, largest = np.zeros(256, int), [], np.zeros((0, 3))
    for box in occupied_boxes(label):
        inside = label[box] > 0
        counts += np.bincount(label[box][inside], minlength=256)
        values.append(image[box][inside])
        if len(values[-1]) == max(map(len, values)):
            cells = np.flatnonzero(inside)
            cells = cells[:: max(1, len(cells) // OBJECT_SAMPLE)]
            largest = np.stack(np.unravel_index(cells, inside.shape), axis=1) + [side.start for side in box]
    traits = None
    if values:
        offsets = (largest - largest.mean(0)) * frame.native_spacing
        axis = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        traits = ObjectTraits(
            quantiles=(np.quantile(np.concatenate(values).astype(np.float32), QUANTILES) - levels.air).tolist(),
            place=(largest.mean(0) / image.shape).tolist(),
            length=float(np.ptp(offsets @ axis)),
            axis=axis.tolist(),
        )
    return Fingerprint(
        shape=list(image.shape),
        spacing=list(frame.native_spacing) if scan.grid.has_spacing else None,
        levels=levels,
        voxels={int(value): int(counts[value]) for value in np.flatnonzero(counts)},
        class_names=class_names,
        traits=traits,
        modality=scan.modality,
        content_digest=hashlib.sha256(sample_content(image).data).hexdigest()[:16],
    )
