"""The segments of a 3D Slicer segmentation, as one label map."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.volume import Grid, Volume


def class_names(label: Volume) -> dict[int, str]:
    """The name of each value of a Slicer segmentation; empty for any other label."""
    header = label.header
    return {int(header.get(f"{key}_LabelValue", 1)): header[f"{key}_Name"] for key in _segments(header)}


def merge_layers(path: Path, layers: np.ndarray, grid: Grid, header: dict[str, str]) -> Volume:
    """Flatten (z, y, x, layer). A segment keeps its value unless an earlier one has it; then it takes a free one."""
    if layers.shape[-1] == 1:
        return Volume(layers[..., 0], grid, header)
    header, segments = dict(header), _segments(header)
    values = [int(header.get(f"{key}_LabelValue", 1)) for key in segments]
    merged = np.zeros(grid.shape, np.min_scalar_type(max(values) + len(values)))
    names: dict[int, str] = {}
    for index, (key, stored) in enumerate(zip(segments, values, strict=True)):
        value = max(*values, *names) + 1 if stored in names else stored
        names[value] = header[f"{key}_Name"]
        # Before Slicer 4.11 every segment had a layer of its own, and no field said so.
        layer = layers[..., int(header.get(f"{key}_Layer", index))]
        for target, plane in zip(merged, layer, strict=True):
            inside = plane == stored
            if other := int(target[inside].max(initial=0)):
                cause = f"is a Slicer segmentation whose segments '{names[other]}' and '{names[value]}' overlap"
                raise InputError(path, cause, "Give each voxel to one segment, or export it from Slicer as a labelmap")
            target[inside] = value
        header |= {f"{key}_Layer": "0", f"{key}_LabelValue": str(value)}
    return Volume(merged, grid, header)


def _segments(header: dict[str, str]) -> list[str]:
    numbers = sorted(int(match[1]) for key in header if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    return [f"Segment{number}" for number in numbers]
