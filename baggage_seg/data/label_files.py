"""Read one label file as annotation tools save it, with the class names that it states."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from baggage_seg.data.label_tables import find_slicer_table, read_slicer_table
from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, class_names, read_label, read_volume
from baggage_seg.io.checks import MAX_VOXELS, blaming
from baggage_seg.io.mitk import parse_mitk_names
from baggage_seg.io.names import known_suffix
from baggage_seg.io.slicer import merge_layers
from baggage_seg.transforms.regions import occupied_boxes

OFFSET_KEY = "DomainFirst"  # the scanner export's voxel offset of a cropped label, as "x y z"
BACKGROUND_NAMES = {"background", "exterior", "unlabeled", "unlabelled"}
MIN_ROUNDING_TOLERANCE, MAX_ROUNDING_TOLERANCE = 0.01, 0.25


def read_label_file(path: Path, class_name: str | None = None) -> tuple[Volume, dict[int, str]]:
    """Return the uint8 label and the name of each of its values; no names if the file states none.

    ``class_name`` comes from the file's path, and names the value of a binary mask that states no name itself.
    """
    label = _read_voxels(path)
    if OFFSET_KEY in label.header:
        return replace(label, array=(label.array != 0).view(np.uint8)), {}
    with blaming(path):
        names = class_names(label) or parse_mitk_names(label.header)
    if not names and (table := find_slicer_table(path)):
        names = read_slicer_table(table)
    if not (names or class_name):
        return label, {}
    values = find_values(label.array)
    if class_name and not names and len(values) < 2:
        names = {min(values, default=1): class_name}
    if names and (undeclared := sorted(values - names.keys())):
        cause = f"holds the values {undeclared}, but names only {sorted(names)}"
        raise InputError(path, cause, "Name those segments, or erase their voxels")
    background = {value: 0 for value, name in names.items() if name.strip().casefold() in BACKGROUND_NAMES}
    names = {value: name.strip() for value, name in names.items() if value not in background and 0 < value < 256}
    return replace(label, array=remap_values(label.array, background)), names


def find_values(label: np.ndarray) -> set[int]:
    """The non-zero values of a uint8 array."""
    return {value for box in occupied_boxes(label) for value in np.unique(label[box]).tolist()} - {0}


def remap_values(label: np.ndarray, mapping: Mapping[int, int]) -> np.ndarray:
    """Return a copy with each non-zero key of ``mapping`` replaced by its value, or ``label`` if none changes."""
    if all(old == new for old, new in mapping.items()):
        return label
    table = np.array([mapping.get(value, value) for value in range(256)], np.uint8)
    remapped = np.zeros(label.shape, np.uint8)
    for box in occupied_boxes(label):
        remapped[box] = table[label[box]]
    return remapped


def _read_voxels(path: Path) -> Volume:
    try:
        return read_label(path)
    except InputError:
        if (thin_label := _read_thin_segmentation(path)) is not None:
            return thin_label
        volume = read_volume(path)
        if OFFSET_KEY in volume.header:  # the export may mark an object with any value
            return volume
        if (rounded := _round_quantised_values(volume.array)) is None:
            raise
        return replace(volume, array=rounded)


def _round_quantised_values(array: np.ndarray) -> np.ndarray | None:
    """The array as uint8, or None if a value is further from a label value than quantisation explains.

    nibabel stores a float label under an integer header with a slope that spans the type's range. For 8 bits, that
    moves a value by up to ``maximum / 510``.
    """
    maximum = float(array.max())
    if array.dtype.kind != "f" or array.min() < -0.5 or not 0.5 < maximum < 255.5:
        return None
    tolerance = min(MIN_ROUNDING_TOLERANCE + maximum / 510, MAX_ROUNDING_TOLERANCE)
    rounded = np.empty(array.shape, np.uint8)
    for target, plane in zip(rounded, array, strict=True):
        target[...] = np.rint(plane)
        if np.abs(plane - target).max() > tolerance:
            return None
    return rounded


def _read_thin_segmentation(path: Path) -> Volume | None:
    """Read a 3D NRRD that is one voxel thick, which the scan readers refuse as 2D. None for any other file.

    Slicer crops a segmentation to its segments, and saves an empty one as a single voxel.
    """
    if not known_suffix(path).endswith(".nrrd"):
        return None
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) != 3 or min(size) != 1 or np.prod(size, dtype=float) * reader.GetNumberOfComponents() > MAX_VOXELS:
            return None
        image = reader.Execute()
    except RuntimeError, TypeError:
        return None
    layers = sitk.GetArrayFromImage(image).reshape(*size[::-1], -1)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    if (layers != layers.astype(np.uint8)).any() or (layers.shape[-1] > 1 and "Segment0_ID" not in header):
        return None
    grid = Grid(size, image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    with blaming(path):
        return merge_layers(path, layers.astype(np.uint8), grid, header)
