"""Volumes to files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.atomic import atomic_path
from baggage_seg.io.formats import format_module
from baggage_seg.io.modality import MODALITY_KEY, MODALITY_KEYS, find_modality
from baggage_seg.io.names import FORMATS, known_suffix
from baggage_seg.io.volume import Volume

WRITABLE = (".mha", ".nii", ".nii.gz", ".nrrd", ".seg.nrrd")


def write_volume(volume: Volume, path: str | Path, *, compress: bool = True) -> None:
    """Write ``.mha``, ``.nii``, ``.nii.gz`` or ``.nrrd``, atomically.

    NIfTI is compressed or not by its name, and has no place for the volume's ``header``.
    """
    suffix, array = known_suffix(path), volume.array
    if suffix not in WRITABLE:
        raise InputError(path, "is not a format that can be written", "End its name in .mha, .nii, .nii.gz or .nrrd")
    if array.shape != tuple(volume.grid.shape):
        raise ValueError(f"an array of shape {array.shape} does not fit a grid of shape {volume.grid.shape}")
    if array.dtype == bool:
        array = array.view(np.uint8)
    elif array.dtype == np.float16:
        array = array.astype(np.float32)
    if FORMATS[suffix] == "nifti":
        compress = suffix == ".nii.gz"
    header = {key: " ".join(value.splitlines()) for key, value in volume.header.items()}
    if volume.modality and find_modality(header) != volume.modality:
        header = {key: value for key, value in header.items() if key.lower() not in MODALITY_KEYS}
        header[MODALITY_KEY] = volume.modality
    if suffix == ".seg.nrrd" and volume.grid.get_source_fields("nifti"):  # Only 3D Slicer opens this beside its scan.
        volume = replace(volume, grid=format_module("nifti").apply_itk_precedence(volume.grid))
    writer = format_module(FORMATS[suffix])
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        writer.write(replace(volume, array=array, header=header), file, compress=compress)
