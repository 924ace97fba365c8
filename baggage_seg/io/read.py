"""One function for every format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import COPY_AGAIN, blaming, checked_values
from baggage_seg.io.find import find_scans, list_folder
from baggage_seg.io.formats import format_module, format_of
from baggage_seg.io.unsupported import build_unsupported_error
from baggage_seg.io.volume import Volume


def read_volume(path: str | Path) -> Volume:
    """Read and check the whole of a scan: a file, or a folder of its slices or sections."""
    path = Path(path)
    with blaming(path):
        volume = _read_folder(path) if path.is_dir() else _read_file(path)
        return replace(volume, array=checked_values(path, volume.array))


def read_label(path: str | Path) -> Volume:
    """Read a label map as uint8. Its values must be whole numbers from 0 to 255, and are kept as they are."""
    volume = read_volume(path)
    array = volume.array
    if array.dtype == np.uint8:
        return volume
    low, high = array.min(), array.max()
    if low < 0 or high > 255:
        cause = f"holds values from {low:g} to {high:g}, like a scan and not a label"
        raise InputError(path, cause, "Give a label with 0 for background and 1 to 255 for objects")
    label = array.astype(np.uint8)
    if array.dtype.kind == "f":
        for whole, plane in zip(label, array, strict=True):
            if (fractions := plane[plane != whole]).size:
                cause = f"holds fractions such as {fractions[0]!s}, not class numbers"
                raise InputError(path, cause, "Threshold it, or resample labels by nearest neighbour")
    return replace(volume, array=label)


def _read_file(path: Path) -> Volume:
    if not path.exists():
        raise InputError(path, "does not exist", "Check the path")
    if not path.stat().st_size:
        raise InputError(path, "is empty", COPY_AGAIN)
    if name := format_of(path):
        return format_module(name).read(path)
    raise build_unsupported_error(path)


def _read_folder(folder: Path) -> Volume:
    contents = list_folder(folder)
    if contents.slices:
        return format_module(contents.slice_format).read_series(folder, contents.slices)
    scans = find_scans(folder)
    remedy = f"Give a scan in it, such as {scans[0]}" if scans else "Give a scan's file, or the folder of its slices"
    raise InputError(folder, "is a folder with no DICOM or TIFF series of its own, nor a stack of images", remedy)
