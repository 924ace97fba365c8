"""Stacks of PNG, BMP or JPEG slices: a directory of numbered 2D images, which state no spacing."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming, checked_array_size, multichannel
from baggage_seg.io.names import name_pattern, parse_numbers
from baggage_seg.io.stacks import ONE_STACK, sort_slices
from baggage_seg.io.volume import Grid, Volume

DECODERS = ("PNG", "BMP", "JPEG")
MIN_GREY_SLICES, MIN_COLOUR_SLICES = 3, 16
PNG_BIT_DEPTH_OFFSET = 24


def read(path: Path) -> Volume:
    raise InputError(path, "is a single 2D image", "Give a directory that holds one stack of numbered slices")


def read_series(folder: Path, paths: list[Path]) -> Volume:
    paths = sort_slices(folder, paths)
    first = _read_plane(paths[0])
    grid = Grid(checked_array_size(folder, (len(paths), *first.shape)), has_spacing=False)
    array = np.empty(grid.shape, first.dtype)
    for index, path in enumerate(paths):
        plane = _read_plane(path) if index else first
        if (plane.shape, plane.dtype) != (first.shape, first.dtype):
            raise InputError(path, f"differs from {paths[0].name} in size or type", ONE_STACK)
        array[index] = plane
    return Volume(array, grid)


def select_slices(paths: Iterable[Path], neighbours: Iterable[Path]) -> list[Path]:
    """Those of one directory's images that form stacks, without charts, photographs and previews of ``neighbours``."""
    groups = defaultdict(list)
    for path in paths:
        groups[name_pattern(path)].append(path)
    scan_numbers = {parse_numbers(path) for path in neighbours}
    slices = []
    for group in groups.values():
        is_previews = 2 * sum(parse_numbers(path) in scan_numbers for path in group) > len(group)
        if len(group) >= MIN_GREY_SLICES and not is_previews and _may_be_stack(group):
            slices += group
    return sorted(slices)


def _may_be_stack(paths: list[Path]) -> bool:
    try:
        with blaming(paths[0]), Image.open(paths[len(paths) // 2], formats=DECODERS) as image:
            if "Matplotlib" in str(image.info.get("Software")):
                return False
            return _to_grey(image) is not None or (image.format != "JPEG" and len(paths) >= MIN_COLOUR_SLICES)
    except InputError:
        return True  # Reading the stack names the damaged file.


def _read_plane(path: Path) -> np.ndarray:
    with blaming(path), path.open("rb") as file:
        with Image.open(file, formats=DECODERS) as image:
            image.verify()  # Decoding alone skips the checksums of a PNG's pixel data.
        file.seek(PNG_BIT_DEPTH_OFFSET)
        is_16_bit_png = image.format == "PNG" and file.read(1) == b"\x10"
        with Image.open(file, formats=DECODERS) as image:
            # Pillow would drop the low byte of a 16-bit image with several channels.
            plane = None if is_16_bit_png and len(image.getbands()) > 1 else _to_grey(image)
            if plane is None:
                raise multichannel(path, len(image.getbands()))
            return plane


def _to_grey(image: Image.Image) -> np.ndarray | None:
    """One value for each pixel, or None for a colour image. A colour palette gives its indices, as labels use it."""
    array = np.asarray(image.convert("L") if image.mode == "1" else image)
    if image.mode == "P":
        palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        return palette[array, 0] if (palette == palette[:, :1]).all() else array
    if array.ndim == 2:
        return array
    channels = array[..., :-1] if image.mode.endswith("A") else array
    return array[..., 0] if (channels == channels[..., :1]).all() else None
