"""Triangle meshes: read them, and turn them into solid voxels."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".off", ".glb")
RAYS_AT_ONCE = 500_000
NUDGE = np.array([0.50137, 0.50271, 0.50419])  # off the voxels' centres, so that no ray runs along an edge


def read_triangles(path: Path) -> np.ndarray:
    """All that the file holds, as (triangle, corner, x y z)."""
    import trimesh

    suffix, remedy = path.suffix.lower(), "Export it again as STL, OBJ, PLY, OFF or GLB"
    with blaming(path):
        content = path.read_bytes()
    if suffix in (".obj", ".off") or (
        suffix == ".stl" and content.rstrip().rsplit(b"\n", 1)[-1].startswith(b"endsolid")
    ):
        content = content.decode(errors="replace").encode()  # names and comments come in any encoding
    try:
        # From memory, so that no other file that the mesh names is opened.
        loaded = trimesh.load_mesh(io.BytesIO(content), file_type=suffix[1:], process=False, skip_materials=True)
        triangles = np.asarray(loaded.triangles, float)
    except Exception as error:  # Each of trimesh's parsers fails in its own way.
        raise InputError(path, f"is damaged, or no {suffix[1:].upper()} mesh", remedy) from error
    if not len(triangles):
        raise InputError(path, "holds no triangles", remedy)
    if not np.isfinite(triangles).all():
        raise InputError(path, "has corners that are not finite numbers", remedy)
    return triangles


def read_mesh(path: Path) -> np.ndarray:
    """The triangles, wound alike where they join."""
    import trimesh

    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(read_triangles(path)))
    if not mesh.is_winding_consistent:
        trimesh.repair.fix_winding(mesh)
    return np.asarray(mesh.triangles)


def voxelise(triangles: np.ndarray, pitch: float = 1.0) -> np.ndarray:
    """The solid that ``triangles`` enclose, as a (z, y, x) mask of voxels ``pitch`` wide with an empty rim.

    Six rays leave each voxel, and it is inside if three say so. That forgives holes in the surface and parts that
    overlap. A wall thinner than a voxel becomes one voxel thick.
    """
    corners = (triangles - triangles.min((0, 1)))[..., ::-1] / pitch + NUDGE + 1
    shape = np.ceil(corners.max((0, 1))).astype(int) + 2
    votes, surface = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    for axis in range(3):
        order = [axis, *(other for other in range(3) if other != axis)]
        steps = np.zeros(shape[order], np.int16)
        for depth, row, column, sign in _crossings(corners[..., order]):
            np.add.at(steps, (np.ceil(depth).astype(int), row, column), sign)
            surface.transpose(order)[np.rint(depth).astype(int), row, column] = True
        winding = np.cumsum(steps, 0, np.int16)
        votes.transpose(order)[...] += (winding != 0).astype(np.uint8) + (winding != winding[-1])
    solid = votes >= 3
    return solid | (surface & ~ndimage.maximum_filter(solid, 3))


def _crossings(corners: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Where rays along the first axis meet triangles, and whether they go in or out."""
    low = np.ceil(corners[..., 1:].min(1)).astype(int)
    sides = np.floor(corners[..., 1:].max(1)).astype(int) + 1 - low
    counts = sides.prod(1)
    ends = np.cumsum(counts)
    for first in range(0, ends[-1], RAYS_AT_ONCE):
        rays = np.arange(first, min(first + RAYS_AT_ONCE, ends[-1]))
        which = np.searchsorted(ends, rays, side="right")
        row, column = np.divmod(rays - (ends - counts)[which], sides[which, 1]) + low[which].T
        u, v = corners[which, :, 1] - row[:, None], corners[which, :, 2] - column[:, None]
        areas = np.roll(u, -1, 1) * np.roll(v, -2, 1) - np.roll(u, -2, 1) * np.roll(v, -1, 1)
        hit = (areas > 0).all(1) | (areas < 0).all(1)
        total = areas[hit].sum(1)
        depth = (areas[hit] * corners[which[hit], :, 0]).sum(1) / total
        yield depth, row[hit], column[hit], np.sign(total).astype(np.int16)
