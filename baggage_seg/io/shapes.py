"""Files of one shape: meshes and voxel grids. Grids are uint8 from 0 to 255, on the file's own axes (x, y, z)."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming, check_real, damaged
from baggage_seg.io.meshes import MESH_SUFFIXES, read_triangles

SHAPE_SUFFIXES = (*MESH_SUFFIXES, ".binvox", ".mat", ".npy")
MOST_BYTES, MOST_SIDE = 2**30, 1024
SAMPLES_A_FACE, MOST_SAMPLES_A_FACE = 16, 600  # for each voxel face of the surface; of one side of the grid
EVEN_STEPS = 1.324717957 ** -np.array([[1], [2]])  # the R2 sequence: random points would leave holes that empty a solid


@dataclass(frozen=True)
class Framing:
    """A shape's longest side spans ``extent`` voxels, centred in a cube of ``grid``. A ``solid`` mesh is filled."""

    grid: int = 30
    extent: int = 24
    solid: bool = True

    @classmethod
    def of(cls, grid: int) -> Framing:
        """As in the usual ModelNet grids."""
        return cls(grid, round(0.8 * grid))


def as_shades(source: object, array: np.ndarray) -> np.ndarray:
    """Occupancies from 0 to 1, or from 0 to 255. Negative values mean empty."""
    check_real(source, array.dtype)
    top = array.max(initial=0)
    if not top <= 255:
        raise InputError(source, f"holds values up to {top}, which are no occupancies", "Give 0 to 1, or 0 to 255")
    shades = array if array.dtype == np.uint8 else array.clip(min=0)
    if array.dtype.kind == "f":
        return np.rint(shades * (255 if top <= 1 else 1)).astype(np.uint8)
    return shades.astype(np.uint8) * np.uint8(255 if top <= 1 else 1)


def framed(source: object, array: np.ndarray, framing: Framing, *, keep: bool = True) -> np.ndarray:
    """A grid of the right size stays as it is, under ``keep``. Any other is scaled and centred."""
    if (array := np.squeeze(array) if array.ndim > 3 else array).ndim != 3 or max(array.shape) > MOST_SIDE:
        raise InputError(source, f"has the shape {array.shape}", f"Give one 3D grid of up to {MOST_SIDE} voxels a side")
    if not (shades := as_shades(source, array)).any():
        raise InputError(source, "is empty", "Give a grid that holds a shape")
    if keep and shades.shape == (framing.grid,) * 3:
        return shades
    shades = shades[ndimage.find_objects((shades > 0).view(np.uint8))[0]]
    sides = np.rint(np.multiply(shades.shape, framing.extent / max(shades.shape))).astype(int).clip(min=1)
    for axis, side in enumerate(sides):  # the maximum, so that thin parts stay
        shades = np.maximum.reduceat(shades, np.arange(side) * shades.shape[axis] // side, axis)
    return np.pad(shades, [((framing.grid - side) // 2, (framing.grid - side + 1) // 2) for side in sides])


def mesh_grid(source: object, triangles: np.ndarray, framing: Framing) -> np.ndarray:
    """The voxels that the surface passes through. Unlike ``voxelise``, it is quick and needs no even winding."""
    corners = np.ascontiguousarray(triangles.reshape(-1, 3).T)
    low, high = corners.min(1, keepdims=True), corners.max(1, keepdims=True)
    if not (length := (high - low).max()) > 0:
        raise InputError(source, "has all its corners in one point", "Export the mesh again")
    corners = ((corners - (low + high) / 2) * ((framing.extent - 0.01) / length) + framing.grid / 2).astype(np.float32)
    first = corners[:, ::3]
    second, third = corners[:, 1::3] - first, corners[:, 2::3] - first
    # Length counts beside area, or a sliver would get no point.
    wanted = SAMPLES_A_FACE * np.linalg.norm(np.cross(second, third, axis=0), axis=0) / 2 + np.abs(second).max(0)
    wanted *= min(1, MOST_SAMPLES_A_FACE * framing.grid**2 / max(wanted.sum(), 1))
    which = np.repeat(np.arange(len(wanted)), np.diff(np.cumsum(wanted, dtype=float).astype(int), prepend=0))
    steps = EVEN_STEPS * np.arange(len(which))
    u, v = (steps - np.floor(steps)).astype(np.float32)
    u, v = np.where(u + v > 1, (1 - u, 1 - v), (u, v))
    inner = first.take(which, 1) + u * second.take(which, 1) + v * third.take(which, 1)
    surface = np.zeros((framing.grid,) * 3, bool)
    for points in (corners, inner):
        surface[tuple(points.astype(np.intp).clip(0, framing.grid - 1))] = True
    return (ndimage.binary_fill_holes(surface) if framing.solid else surface) * np.uint8(255)


def _binvox(path: Path) -> np.ndarray:
    """Runs of one value, along y, then z, then x."""
    header = re.match(rb"#binvox.*?dim (\d+) (\d+) (\d+).*?data\r?\n", content := path.read_bytes(), re.DOTALL)
    if not header or max(sides := [int(side) for side in header.groups()]) > MOST_SIDE:
        raise InputError(path, f"is no binvox grid of up to {MOST_SIDE} voxels a side", "Voxelise the shape again")
    runs = np.frombuffer(content, np.uint8, offset=header.end())
    if len(runs) % 2 or runs[1::2].sum() != math.prod(sides):
        raise damaged(path, "its runs do not fill its grid")
    return np.repeat(runs[::2] > 0, runs[1::2]).reshape(sides).transpose(0, 2, 1)


def _matlab(path: Path) -> np.ndarray:
    from scipy import io

    try:
        names = [name for name, shape, _ in io.whosmat(path) if len(shape) >= 3 and max(shape) <= MOST_SIDE]
    except NotImplementedError as error:
        raise InputError(path, "is in MATLAB's format 7.3", "Save it with the option -v7") from error
    if len(names) != 1:
        raise InputError(path, f"holds {len(names)} 3D grids", f"Save one, of up to {MOST_SIDE} voxels a side")
    return io.loadmat(path, variable_names=names)[names[0]]


def read_shape(path: Path, framing: Framing) -> np.ndarray:
    suffix = path.suffix.lower()
    with blaming(path):
        if suffix not in SHAPE_SUFFIXES:
            raise InputError(path, "is no shape file", f"Give one of {', '.join(SHAPE_SUFFIXES)}")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(path, f"is larger than {MOST_BYTES >> 30} GB", "Give a coarser mesh or grid")
        if suffix in MESH_SUFFIXES:
            return mesh_grid(path, read_triangles(path), framing)
        if suffix == ".binvox":  # it puts a shape into a corner of its grid
            return framed(path, _binvox(path), framing, keep=False)
        return framed(path, _matlab(path) if suffix == ".mat" else np.load(path), framing)
