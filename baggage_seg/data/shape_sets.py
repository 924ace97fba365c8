"""Labelled shapes in memory, and as ``.npz`` files with ``X_train``, ``y_train``, ``X_test`` and ``y_test``."""

import hashlib
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from baggage_seg.data.folds import fold_numbers
from baggage_seg.errors import InputError
from baggage_seg.io import atomic_path
from baggage_seg.io.checks import blaming
from baggage_seg.io.shapes import Framing, as_shades, framed

FORMAT_VERSION, MOST_BYTES = 1, 2**34
SPLITS = ("train", "test")
REMEDY = "Give X_train, y_train, X_test and y_test, with one 3D grid and one label for each shape"


@dataclass(frozen=True, eq=False)
class Shapes:
    """``(n, grid, grid, grid)`` uint8 ``grids``, with a name and a label as text for each."""

    grids: np.ndarray
    names: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[np.ndarray, str, str]], grid: int) -> Shapes:
        grids = np.array([row[0] for row in rows], np.uint8).reshape(-1, grid, grid, grid)
        return cls(grids, np.array([row[1] for row in rows], str), np.array([row[2] for row in rows], str))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, chosen: np.ndarray | slice) -> Shapes:
        return Shapes(self.grids[chosen], self.names[chosen], self.labels[chosen])

    def labelled(self) -> Shapes:
        return self[self.labels != ""]

    def cut(self, share: float, seed: int) -> tuple[Shapes, Shapes]:
        """The rest, and that share of each class. Views of one shape, as in ``chair_0182_1``, stay together."""
        groups, rng, held = self._groups(), np.random.default_rng(seed), np.zeros(len(self), bool)
        for label in np.unique(self.labels):
            own = rng.permutation(np.unique(groups[self.labels == label]))
            held |= (self.labels == label) & np.isin(groups, own[: min(max(round(share * len(own)), 1), len(own) - 1)])
        return self[~held], self[held]

    def fold(self, number: int, count: int) -> tuple[Shapes, Shapes]:
        """The rest, and that fold."""
        held = fold_numbers(self._groups().tolist(), self.labels.tolist(), count) == number
        return self[~held], self[held]

    def _groups(self) -> np.ndarray:
        return np.array([re.sub(r"(_\d+)_\d+$", r"\1", name) for name in self.names])


@dataclass(frozen=True, eq=False)
class ShapeSet:
    """``from_scans`` says that the shapes are objects which were cut out of scans."""

    train: Shapes
    test: Shapes
    from_scans: bool = False

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for shapes in (self.train, self.test):
            digest.update(shapes.grids.ravel().data)
            digest.update(ascii([shapes.names.tolist(), shapes.labels.tolist()]).encode())
        return digest.hexdigest()[:32]

    def write(self, path: Path) -> None:
        classes = np.union1d(self.train.labels, self.test.labels)
        arrays = {"format_version": FORMAT_VERSION, "classes": classes, "from_scans": self.from_scans}
        for split, shapes in zip(SPLITS, (self.train, self.test), strict=True):
            numbers = np.searchsorted(classes, shapes.labels)
            arrays |= {f"X_{split}": shapes.grids, f"y_{split}": numbers, f"names_{split}": shapes.names}
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def read(cls, path: Path, framing: Framing | None = None) -> ShapeSet:
        """Without a ``framing``, the file's own grid is kept. A split that the file lacks is empty."""
        with blaming(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                    raise InputError(path, f"unpacks to over {MOST_BYTES >> 30} GB", "Save it as uint8, or coarser")
            with np.load(path) as file:
                arrays = {key.lower(): file[key] for key in file}
            if (version := arrays.get("format_version", 1)) != FORMAT_VERSION:
                raise InputError(path, f"has format version {version}, unknown to this release", "Upgrade baggage_seg")
            if not (present := [split for split in SPLITS if len(arrays.get(f"x_{split}", ()))]):
                raise InputError(path, "holds neither X_train nor X_test", REMEDY)
            framing = framing or Framing.of(max(arrays[f"x_{present[0]}"].shape[1:]))
            splits = [_split(path, arrays, s, framing) if s in present else Shapes.of([], framing.grid) for s in SPLITS]
        return cls(splits[0], splits[1], bool(arrays.get("from_scans", False)))


def _split(path: Path, arrays: dict[str, np.ndarray], split: str, framing: Framing) -> Shapes:
    grids = arrays[f"x_{split}"]
    count, sides = len(grids), [side for side in grids.shape[1:] if side > 1]
    names = arrays.get(f"names_{split}", np.array([f"{split}_{n:05d}" for n in range(count)])).astype(str)
    labels = (
        _labels(path, arrays[f"y_{split}"], arrays.get("classes")) if f"y_{split}" in arrays else np.full(count, "")
    )
    if len(sides) != 3 or not count == len(names) == len(labels):
        raise InputError(path, f"has X_{split} of shape {grids.shape} with {len(labels)} labels", REMEDY)
    if len(np.unique(names)) < count:
        raise InputError(path, f"has a name twice in names_{split}", "Make them unique, or leave them out")
    if sides == [framing.grid] * 3:
        return Shapes(as_shades(path, grids).reshape(count, *sides), names, labels)
    return Shapes(
        np.stack([framed(f"{path}, {n}", grid, framing) for n, grid in zip(names, grids, strict=True)]), names, labels
    )


def _labels(path: Path, given: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """From text, numbers or one-hot rows."""
    given = given.reshape(len(given), -1)
    if given.dtype.kind in "SU":
        return given[:, 0].astype(str)
    numbers = given.argmax(1) if given.shape[1] > 1 else given[:, 0]
    if (numbers % 1).any() or (classes is not None and not 0 <= numbers.min() <= numbers.max() < len(classes)):
        raise InputError(path, "has labels that are no class numbers", "Count the classes from 0")
    return (numbers.astype(int) if classes is None else classes[numbers.astype(int)]).astype(str)
