"""NumPy's ``.npy``: a (z, y, x) array with no geometry."""

from pathlib import Path

import numpy as np

from baggage_seg.io.checks import check_real, checked_array_size
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.io.voxels import read_voxels


def read(path: Path) -> Volume:
    with path.open("rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
    check_real(path, dtype)
    grid = Grid(checked_array_size(path, shape), has_spacing=False)
    array = read_voxels(path, grid.size if fortran_order else grid.shape, dtype, offset=offset)
    return Volume(array.T if fortran_order else array, grid)
