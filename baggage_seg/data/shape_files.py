"""Shapes as files in folders, such as ModelNet's ``class/train|test/*.off``."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from baggage_seg.data.shape_sets import SPLITS, Shapes, ShapeSet
from baggage_seg.errors import InputError
from baggage_seg.io.shapes import SHAPE_SUFFIXES, Framing, read_shape
from baggage_seg.threads import in_processes

logger = logging.getLogger(__name__)
SPLIT_FOLDERS = {"train": "train", "training": "train", "val": "train", "validation": "train", "test": "test"}


class ShapeFile(NamedTuple):
    path: Path
    name: str
    label: str
    split: str


def find_shapes(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        above = {step.resolve() for step in (Path(parent), *Path(parent).parents)}  # a link back up would never end
        folders[:] = [
            n for n in folders if not n.startswith((".", "__MACOSX")) and Path(parent, n).resolve() not in above
        ]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    if not (shapes := sorted(path for path in found if path.suffix.lower() in SHAPE_SUFFIXES)):
        raise InputError(folder, "holds no shapes", f"Give a folder with files that end in {', '.join(SHAPE_SUFFIXES)}")
    return shapes


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem, or where that recurs, as much of its path as tells it from the others."""
    names, depth = [path.stem for path in paths], 0
    while (uses := Counter(names)) and max(uses.values()) > 1 and depth < max(len(p.absolute().parts) for p in paths):
        depth += 1
        names = ["/".join(p.absolute().parts[-depth:]) if uses[n] > 1 else n for p, n in zip(paths, names, strict=True)]
    return names


def labelled_files(folder: Path) -> list[ShapeFile]:
    """A file's class is the first folder on its way that is no split's and that not all files share."""
    paths = find_shapes(folder)
    shared, files = len(Path(os.path.commonpath([path.parent for path in paths])).parts), []
    for path, name in zip(paths, unique_names(paths), strict=True):
        classes = [part for part in path.parent.parts[shared:] if part.lower() not in SPLIT_FOLDERS]
        if not classes:
            raise InputError(
                path, "lies in no class's folder", "Sort two classes or more as CLASS/train and CLASS/test"
            )
        inner = path.parent.parts[len(folder.parts) :]
        splits = [SPLIT_FOLDERS[part.lower()] for part in inner if part.lower() in SPLIT_FOLDERS]
        files.append(ShapeFile(path, name, classes[0], splits[0] if splits else "train"))
    return files


def _read(framing: Framing, path: Path) -> np.ndarray | InputError:
    try:
        return read_shape(path, framing)
    except InputError as problem:
        return problem.detached()


def read_files(files: Sequence[ShapeFile], framing: Framing) -> tuple[Shapes, list[InputError]]:
    """On a process for each core. A broken file is left out, with its problem."""
    read = in_processes(partial(_read, framing), [file.path for file in files], few=32)
    grids = tqdm(read, "Reading", len(files), unit="shape", disable=None, delay=1)
    rows, problems = [], []
    for file, grid in zip(files, grids, strict=True):
        if isinstance(grid, InputError):
            problems.append(grid)
        else:
            rows.append((grid, file.name, file.label))
    return Shapes.of(rows, framing.grid), problems


def read_shape_set(source: Path, grid: int | None = None) -> ShapeSet:
    """From an ``.npz`` file or a folder of classes. Each broken file is named in a warning."""
    if not source.exists():
        raise InputError(source, "does not exist", "Check the path of the dataset")
    if not source.is_dir():
        return ShapeSet.read(source, Framing.of(grid) if grid else None)
    files, splits = labelled_files(source), []
    for split in SPLITS:
        shapes, problems = read_files([file for file in files if file.split == split], Framing.of(grid or Framing.grid))
        splits.append(shapes)
        for problem in problems:
            logger.warning("warning: left out %s", problem)
    if not any(map(len, splits)):
        raise InputError(source, "holds no shape that can be read", "Mend the files that are named above")
    return ShapeSet(splits[0], splits[1])
