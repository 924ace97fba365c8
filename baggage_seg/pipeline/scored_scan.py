"""One mask file scored against its label files, with what its result says of it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt

from baggage_seg.data.cases import Case
from baggage_seg.data.class_values import LabelClasses
from baggage_seg.data.documents import Document
from baggage_seg.data.label_files import read_label_file, remap_values
from baggage_seg.data.placing import place_labels
from baggage_seg.errors import InputError
from baggage_seg.io import Volume, read_volume, scan_name
from baggage_seg.metrics import score_scan
from baggage_seg.metrics.confidence import Claim, RatedScan
from baggage_seg.metrics.sampled import sampled_iou
from baggage_seg.pipeline.jobs import MASK, read_result


class _Lenient(Document):
    model_config = ConfigDict(extra="ignore")


class _Box(_Lenient):
    min: tuple[int, int, int]
    max: tuple[int, int, int]


class _Object(_Lenient):
    value: int
    name: str | None = None
    confidence: float = Field(ge=0, le=1)
    box_voxels: _Box

    def claim(self, mapping: dict[int, int], *, binary: bool) -> Claim:
        box = tuple(slice(a, b + 1) for a, b in zip(self.box_voxels.min, self.box_voxels.max, strict=True))
        return Claim(1 if binary else mapping.get(self.value, self.value), box[::-1], self.confidence)


class _Result(_Lenient):
    scan: Path | None = None
    objects: tuple[_Object, ...] = ()
    box_margin: NonNegativeInt = 0
    min_confidence: float | None = None


def result_path(mask: Path) -> Path:
    return mask.parent / f"{scan_name(mask).removesuffix(MASK)}.json"


@dataclass(frozen=True)
class ScanFiles:
    """The files of one scan's mask and of its label. Each mapping takes their values to the scored ones."""

    mask: Case
    label: Case
    mask_mapping: dict[int, int] = field(default_factory=dict)
    label_mapping: dict[int, int] = field(default_factory=dict)

    def read(self) -> tuple[Volume, np.ndarray, dict[int, str], dict[int, str]]:
        """The mask and the label in the scored values, then the names that each one's files give their own values."""
        first, *others = self.mask.labels
        volume, mask_names = read_label_file(first, *self.mask.label_classes[:1])
        mask, grid = volume.array, volume.grid
        if others:
            mask, mask_names = place_labels(self.mask.labels, grid, scan=first, label_classes=self.mask.label_classes)
        label, names = place_labels(self.label.labels, grid, scan=first, label_classes=self.label.label_classes)
        remapped = replace(volume, array=remap_values(mask, self.mask_mapping))
        return remapped, remap_values(label, self.label_mapping), mask_names, names


def _read_segmentation_names(mask: Path) -> dict[int, str]:
    """The names in the Slicer segmentation that lies beside ``NAME_mask``."""
    path = result_path(mask).with_suffix(".seg.nrrd")
    return read_label_file(path)[1] if path != mask and path.is_file() else {}


@dataclass(frozen=True)
class ScoredScan:
    """``images`` are the places where the scan itself may be. ``min_confidence`` is the limit that segment used.

    ``mask_classes`` and ``label_classes`` describe the files, if ``files`` has no mappings.
    """

    files: ScanFiles
    images: tuple[Path, ...]
    rated: RatedScan
    min_confidence: float | None
    sampled_iou: float | None
    mask_classes: LabelClasses
    label_classes: LabelClasses

    @classmethod
    def of(cls, files: ScanFiles, image: Path | None, points: int | None = None) -> ScoredScan:
        mask = files.mask.labels[0]
        record: dict[str, Any] = read_result(result_path(mask)) or {}
        result = _Result.checked(record, result_path(mask))
        volume, label, mask_names, label_names = files.read()
        listed_names = {found.value: found.name for found in result.objects if found.name}
        mask_names = mask_names or (listed_names if record else _read_segmentation_names(mask))
        score = score_scan(volume.array, label, box_margin=result.box_margin)
        mask_classes = LabelClasses(mask, {v for v, overlap in score.classes.items() if overlap.predicted}, mask_names)
        label_values = {value for value, overlap in score.classes.items() if overlap.labelled}
        label_classes = LabelClasses((*files.label.labels, mask)[0], label_values, label_names)
        if binary := set(score.classes) in ({255}, {1, 255}):  # 0/255 means the same as 0/1
            score = score_scan(np.minimum(volume.array, 1), np.minimum(label, 1), box_margin=result.box_margin)
        rated = RatedScan.of(score, [found.claim(files.mask_mapping, binary=binary) for found in result.objects])
        sampled = sampled_iou(volume.array, label, points) if points else None
        images = tuple(filter(None, (image, result.scan)))
        return cls(files, images, rated, result.min_confidence, sampled, mask_classes, label_classes)

    def image(self, shape: tuple[int, ...]) -> np.ndarray | None:
        for path in self.images:
            with suppress(InputError):
                if (array := read_volume(path).array).shape == shape:
                    return array
        return None
