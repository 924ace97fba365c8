"""A user's meshes as designs, drawn beside the simulator's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming
from baggage_seg.io.meshes import MESH_SUFFIXES, read_mesh, voxelise
from baggage_seg.simulate.case import LARGEST_CASE, WALL, largest_case
from baggage_seg.simulate.catalogues import Catalogue
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import Solid, sampled

SHORTEST = 25  # mm: few weapons are longer in inches, or shorter in millimetres
FOLDERS = ("threats", "harmless")


@dataclass(frozen=True, eq=False)
class MeshDesign:
    """``sides`` are in mm, longest first."""

    path: Path
    sides: np.ndarray
    solid: Solid

    def __call__(self, s: Sketch) -> None:
        s.add(s.pick("steel", "steel", "steel", "brass", "alloy"), self.solid)


@dataclass(frozen=True)
class Meshes:
    """What `load_meshes` found, ready for any number of bags."""

    threats: tuple[MeshDesign, ...] = ()
    harmless: tuple[MeshDesign, ...] = ()

    def check_fit(self, shape: Sequence[int]) -> None:
        for design in self.threats + self.harmless:
            _check_fit(design.path, design.sides, largest_case(shape))


def load_meshes(folder: str | Path | Meshes | None) -> Meshes:
    """Read and voxelise the meshes, in millimetres, under ``threats/`` and ``harmless/`` in ``folder``."""
    if folder is None or isinstance(folder, Meshes):
        return folder or Meshes()
    folder, found = Path(folder), {name: list[Path]() for name in FOLDERS}
    remedy = f"Put {', '.join(MESH_SUFFIXES)} files into threats/ or harmless/"
    with blaming(folder):
        if not folder.is_dir():
            raise InputError(folder, "is not a folder" if folder.exists() else "does not exist", "Check the path")
        for child in sorted(folder.iterdir()):
            if child.name.lower() in FOLDERS and child.is_dir():
                paths = sorted(filter(_is_mesh, child.rglob("*")))
                if not paths:
                    raise InputError(child, "holds no meshes", f"{remedy}, or remove the folder")
                found[child.name.lower()] += paths
            elif _is_mesh(child):
                raise InputError(child, "is neither in threats/ nor in harmless/", "Move it into one of them")
    if not any(found.values()):
        raise InputError(folder, "holds neither threats/ nor harmless/", remedy)
    return Meshes(*(tuple(map(_design, found[name])) for name in FOLDERS))


def with_meshes(catalogue: Catalogue, designs: Sequence[MeshDesign]) -> Catalogue:
    """Four meshes or more make up half of the draws. Fewer get less, or every bag would look alike."""
    return {**catalogue, **dict.fromkeys(designs, sum(catalogue.values()) / max(len(designs), 4))}


def _is_mesh(path: Path) -> bool:
    return path.suffix.lower() in MESH_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _design(path: Path) -> MeshDesign:
    triangles = read_mesh(path)
    sides = np.ptp(triangles, axis=(0, 1))
    order = np.argsort(-sides)
    if sides.max() < SHORTEST:
        unit, factor = ("metres", 1000) if sides.max() < 1 else ("inches", 25.4)
        cause = f"is only {sides.max():.3g} long, which suggests {unit}"
        raise InputError(path, cause, f"Scale it to millimetres (by {factor}), to a length of {SHORTEST} or more")
    _check_fit(path, sides[order], LARGEST_CASE)
    mask = voxelise(triangles[..., order])
    if sides.min() < 0.1 or not mask.any():
        raise InputError(path, "encloses no volume", "Export a solid, not a flat surface or lines")
    inside, outside = (ndimage.distance_transform_cdt(side).clip(0, 100) for side in (mask, ~mask))
    return MeshDesign(path, sides[order], sampled((outside - inside + mask).astype(np.int8)))


def _check_fit(path: Path, sides: np.ndarray, case: Sequence[float] | np.ndarray) -> None:
    room = np.sort(case)[::-1] - 2 * WALL - 4
    if (sides > room).any():
        size, space = (" x ".join(f"{side:.0f}" for side in box) for box in (sides, room))
        cause = f"measures {size} mm, and does not fit the {space} mm in the largest case"
        raise InputError(path, cause, "Check that it is in millimetres, and that the bags are large enough")
