"""Our readers behind MONAI's ``LoadImage``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.config import PathLike
from monai.data import ImageReader
from monai.utils import MetaKeys, SpaceKeys, ensure_tuple

from baggage_seg.errors import InputError
from baggage_seg.io.geometry import RAS_TO_LPS, grid_difference
from baggage_seg.io.modality import MODALITY_KEY
from baggage_seg.io.read import read_volume


class ScanReader(ImageReader):
    """Reads every format of ``read_volume`` as MONAI expects it: (x, y, z) voxels and a RAS affine.

    Several files on one grid are stacked as channels.

    Example:
        >>> from monai.transforms import LoadImage
        >>> load = LoadImage(reader=ScanReader())
    """

    def verify_suffix(self, filename: Sequence[PathLike] | PathLike) -> bool:
        return True  # Folders and DICOM files have no suffix, and `get_data` says why it refuses a file.

    def read(self, data: Sequence[PathLike] | PathLike, **kwargs: Any) -> list[Path]:
        # If this method raised, LoadImage would hand the refused file to its own, laxer readers.
        return [Path(path) for path in ensure_tuple(data)]

    def get_data(self, img: list[Path]) -> tuple[np.ndarray, dict]:
        volumes = [read_volume(path) for path in img]
        first, single = volumes[0], len(img) == 1
        for path, volume in zip(img, volumes, strict=True):
            if difference := grid_difference(volume.grid, first.grid):
                raise InputError(path, f"is not on the grid of {img[0]}: {difference}", "Load them one by one")
        affine = RAS_TO_LPS @ first.grid.affine
        meta = {
            **first.header,
            **({MODALITY_KEY: first.modality} if first.modality else {}),
            MetaKeys.AFFINE: affine,
            MetaKeys.ORIGINAL_AFFINE: affine.copy(),
            MetaKeys.SPACE: SpaceKeys.RAS,
            MetaKeys.SPATIAL_SHAPE: np.array(first.grid.size),
            MetaKeys.ORIGINAL_CHANNEL_DIM: float("nan") if single else 0,
        }
        return first.array.T if single else np.stack([volume.array.T for volume in volumes]), meta
