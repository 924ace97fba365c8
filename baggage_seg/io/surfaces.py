"""A mask's surface as a triangle mesh in the scanner's frame."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from baggage_seg.io.atomic import atomic_path
from baggage_seg.io.volume import Grid

if TYPE_CHECKING:
    from trimesh import Trimesh

MeshFormat = Literal["stl", "ply"]
LEVEL = 0.499  # at exactly a half, voxels that share only an edge would leave the surface open


def surface(mask: np.ndarray, grid: Grid, boxes: list[tuple[slice, ...]]) -> Trimesh:
    """Closed, facing outwards, in LPS millimetres, round the non-zero voxels in ``boxes``, which must not touch."""
    import trimesh
    from skimage.measure import marching_cubes

    parts = [trimesh.Trimesh()]
    for box in boxes:
        corners, faces, *_ = marching_cubes(np.pad(mask[box] > 0, 1), LEVEL)
        parts.append(trimesh.Trimesh((corners + [side.start - 1 for side in box])[:, ::-1], faces, process=False))
    return trimesh.util.concatenate(parts).apply_transform(grid.affine)


def write_mesh(mesh: Trimesh, path: Path) -> None:
    with atomic_path(path) as temporary:
        mesh.export(temporary)
