"""TIFF stacks: one file of many pages, or a folder of numbered slices."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming, checked_array_size, damaged, multichannel, truncated
from baggage_seg.io.geometry import grid_from_axes
from baggage_seg.io.rescale import rescaled
from baggage_seg.io.stacks import ONE_STACK, sort_slices
from baggage_seg.io.units import parse_length_unit
from baggage_seg.io.volume import Grid, Volume

tifffile.logger().addHandler(logging.NullHandler())  # What it would print, we raise.


def read(path: Path) -> Volume:
    with _open(path) as tiff:
        parts = tiff.series
        if len(parts) > 1 and any(part.ndim != 2 or _layout(part) != _layout(parts[0]) for part in parts):
            raise InputError(path, f"holds {len(parts)} separate images", ONE_STACK)
        shape = parts[0].shape if len(parts) == 1 else (len(parts), *parts[0].shape)
        if len(shape) == 2:
            cause = f"is a single 2D image ({shape[1]} x {shape[0]})"
            raise InputError(path, cause, "Give a multi-page TIFF, or the folder that holds all the slices")
        grid = _grid(path, tiff, checked_array_size(path, shape))
        for part in parts:
            _check_whole(path, part)
        array = np.empty(grid.shape, parts[0].dtype)
        for part, target in zip(parts, array.reshape(len(parts), *parts[0].shape), strict=True):
            part.asarray(out=target, maxworkers=1)
        return Volume(_calibrate(array, tiff.imagej_metadata), grid)


def read_series(folder: Path, paths: list[Path]) -> Volume:
    paths = sort_slices(folder, paths)
    with _open(paths[0]) as tiff:
        shape, dtype = layout = _layout(tiff.series[0])
        grid = _grid(folder, tiff, checked_array_size(folder, (len(paths), *shape)))
        _check_whole(paths[0], tiff.series[0])
        imagej = tiff.imagej_metadata
    array = np.empty(grid.shape, dtype)
    for path, plane in zip(paths, array, strict=True):
        with _open(path) as tiff:
            if _layout(tiff.series[0]) != layout:
                raise InputError(path, f"differs from {paths[0].name} in size or type", ONE_STACK)
            _check_whole(path, tiff.series[0])
            tiff.series[0].asarray(out=plane.reshape(shape), maxworkers=1)
    return Volume(_calibrate(array, imagej), grid)


def is_slice(path: Path) -> bool:
    with _open(path, colour=True) as tiff:
        return len(tiff.pages) == 1 and math.prod(tiff.series[0].shape) == tiff.pages.first.size


@contextmanager
def _open(path: Path, *, colour: bool = False) -> Iterator[tifffile.TiffFile]:
    with blaming(path), tifffile.TiffFile(path) as tiff:
        # tifffile stops quietly at the first page it cannot reach.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        if not tiff.pages or link != bytes(tiff.tiff.offsetsize):
            raise truncated(path, f"its pages break off after {len(tiff.pages)}")
        if (tiff.imagej_metadata or {}).get("images", 0) * tiff.pages.first.size > sum(s.size for s in tiff.series):
            raise truncated(path, "it holds fewer slices than its ImageJ header says")
        if not colour and (samples := tiff.pages.first.samplesperpixel) > 1:
            raise multichannel(path, samples)
        yield tiff


def _layout(part: tifffile.TiffPageSeries) -> tuple[tuple[int, ...], np.dtype]:
    return part.shape, part.dtype


def _check_whole(path: Path, part: tifffile.TiffPageSeries) -> None:
    """tifffile would fill whatever is missing with zeros."""
    size = path.stat().st_size
    if part.keyframe.compression == tifffile.COMPRESSION.NONE and part.size * part.keyframe.bitspersample > 8 * size:
        raise truncated(path, f"its header needs {part.nbytes:,} bytes of voxels, and the file has {size:,}")
    for number, page in enumerate(part, 1):
        if page is None or len(page.dataoffsets) < math.prod(page.chunked) or not all(page.databytecounts):
            raise damaged(path, f"page {number} is missing or incomplete")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > size:
            raise truncated(path, f"page {number} ends early")


def _grid(source: Path, tiff: tifffile.TiffFile, size: tuple[int, ...]) -> Grid:
    """Only ImageJ and OME state a distance between slices; a plain TIFF's resolution is meant for printers."""
    imagej = tiff.imagej_metadata or {}
    if "unit" in imagej:
        units = [str(imagej.get(key, imagej["unit"])) for key in ("unit", "yunit", "zunit")]
        steps = [*np.reciprocal(tiff.pages.first.resolution), imagej.get("spacing", np.nan)]
        if "spacing" not in imagej and imagej.get("images", 1) > 1 and steps[:2] == [1, 1]:
            steps[2] = 1  # ImageJ omits a stack's depth of 1. Beside other steps, that is only its default.
    elif tiff.ome_metadata and (pixels := ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")) is not None:
        units = [pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XYZ"]
        steps = [float(pixels.get(f"PhysicalSize{axis}", "nan")) for axis in "XYZ"]
    else:
        return Grid(size, has_spacing=False)
    spacing = np.array([parse_length_unit(source, unit, default=None) for unit in units], float) * steps
    if np.isnan(spacing).any():
        return Grid(size, has_spacing=False)
    return grid_from_axes(source, size, np.diag(spacing))


def _calibrate(array: np.ndarray, imagej: dict[str, Any] | None) -> np.ndarray:
    """Apply ImageJ's straight-line calibration, with which it also stores signed 16-bit values."""
    if not imagej or imagej.get("cf") != 0 or array.dtype.kind != "u":
        return array
    return rescaled(array, imagej.get("c1", 1), imagej.get("c0", 0))
