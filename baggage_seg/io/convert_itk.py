"""The voxels and geometry of SimpleITK and ITK images, whether they come from the caller or from a file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baggage_seg.io.checks import checked_size, multichannel
from baggage_seg.io.geometry import grid_from_axes
from baggage_seg.io.volume import Grid


class BorrowedArray:
    """Keeps an image alive as long as an array uses its voxels, which the libraries' own views do not."""

    def __init__(self, view: np.ndarray, image: Any) -> None:
        self.owners = view, image
        self.__array_interface__ = view.__array_interface__


def borrow_simpleitk_array(image: Any) -> np.ndarray:
    """A read-only view of the voxels of a ``SimpleITK.Image``."""
    import SimpleITK as sitk

    # The shallow copy keeps these voxels even if the caller goes on to change its image.
    return np.asarray(BorrowedArray(sitk.GetArrayViewFromImage(image), sitk.Image(image)))


def build_itk_grid(
    source: object,
    channel_count: int,
    size: Sequence[int],
    spacing: Sequence[float],
    direction: Any,
    origin: Sequence[float],
) -> Grid:
    if channel_count != 1:
        raise multichannel(source, channel_count)
    axes = np.reshape(direction, (len(size), -1)) * tuple(spacing)
    return grid_from_axes(source, checked_size(source, size), axes[:3, :3], origin[:3])
