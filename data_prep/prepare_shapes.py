"""Turn a folder of meshes or grids, such as ModelNet as Princeton ships it, into one dataset file.

python data_prep/prepare_shapes.py ModelNet40 --out modelnet40.npz [--grid 30]
"""

import argparse
import logging
from pathlib import Path

from baggage_seg.data.shape_files import read_shape_set
from baggage_seg.data.shape_plan import LARGEST_GRID, SMALLEST_GRID
from baggage_seg.errors import InputError, run_program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="a folder of classes, or an .npz dataset")
    parser.add_argument("--out", type=Path, required=True, help="a new .npz file")
    parser.add_argument("--grid", type=int, help="voxels a side; by default 30, or an .npz file's own")
    given = parser.parse_args()
    if given.out.exists() or given.out.suffix.lower() != ".npz":
        raise InputError(given.out, "exists already, or does not end in .npz", "Name a new .npz file")
    if given.grid is not None and not SMALLEST_GRID <= given.grid <= LARGEST_GRID:
        raise InputError("grid", f"{given.grid} is out of range", f"Give {SMALLEST_GRID} to {LARGEST_GRID}")
    shapes = read_shape_set(given.source, given.grid)
    shapes.write(given.out)
    print(f"Wrote {len(shapes.train)} training and {len(shapes.test)} test shapes to {given.out}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    run_program(main)
