"""Headerless voxels whose file name states their size and type, as in ``bag_512x512x373_uint16.raw``."""

import math
import re
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import checked_size, damaged, truncated
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.io.voxels import read_voxels

SIZE = re.compile(r"(?<![\d.])(?<!\d[x×])(\d+)[x×](\d+)[x×](\d+)(?![x×.]?\d|mm|um)")
TYPES = {
    **{name: name for name in ("float32", "float64")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (16, 32)},
    **dict.fromkeys(("uchar", "u8", "8bit"), "uint8"),
    **dict.fromkeys(("float", "f32"), "float32"),
    **dict.fromkeys(("double", "f64"), "float64"),
    **dict.fromkeys(("ushort", "unsignedshort"), "uint16"),
    "short": "int16",
}
TYPE = re.compile(rf"(?<![a-z0-9])({'|'.join(TYPES)})(?:le|be)?(?![a-z0-9])")
BIG_ENDIAN = re.compile(r"(?<![a-z])(be|msb|big[-_ ]?endian)(?![a-z])")
REMEDY = "Give the .mhd or .nhdr file that describes it, or name it like bag_512x512x373_uint16.raw (x, y, z)"


def read(path: Path) -> Volume:
    name = re.sub(r"unsigned[-_ ]", "unsigned", path.name.lower())
    sizes, types = set(SIZE.findall(name)), {TYPES[word] for word in TYPE.findall(name)}
    if len(sizes) != 1 or len(types) != 1:
        missing = "size" if len(sizes) != 1 else "type"
        raise InputError(path, f"is raw voxel data with no header, and its name states no single {missing}", REMEDY)
    grid = Grid(checked_size(path, sizes.pop()), has_spacing=False)
    dtype = np.dtype(types.pop()).newbyteorder(">" if BIG_ENDIAN.search(name) else "<")
    expected, actual = math.prod(grid.size) * dtype.itemsize, path.stat().st_size
    if actual != expected:  # Surplus bytes may be a header, which would shift every voxel.
        detail = f"its name needs {expected:,} bytes of voxels, and it has {actual:,}"
        raise (truncated if actual < expected else damaged)(path, detail)
    return Volume(read_voxels(path, grid.shape, dtype), grid)
