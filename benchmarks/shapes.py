"""The wide ResNet paper's two suggestions, and the speed of reading meshes.

python benchmarks/shapes.py int8 MODEL DATA        # size, speed and test accuracy of 8-bit weights
python benchmarks/shapes.py grids [--data FOLDER]  # accuracy by grid size, by default on simulated objects
python benchmarks/shapes.py meshes MESH...         # meshes a second

Run it on an otherwise idle machine.
"""

import argparse
import json
import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from baggage_seg import load_classifier
from baggage_seg.data.shape_files import ShapeFile, read_files, read_shape_set
from baggage_seg.engines import train
from baggage_seg.io.shapes import Framing
from baggage_seg.pipeline.classifier import Classifier, ClassifierPlan
from baggage_seg.pipeline.model_folder import WEIGHTS_FILE, read_network, write_weights


def timed(classifier: Classifier, grids: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    classifier.predict(grids[:32])  # warms up
    began = time.perf_counter()
    right = np.array([prediction.label for prediction in classifier.predict(grids)]) == labels
    return {"accuracy": round(right.mean(), 4), "shapes_a_second": round(len(grids) / (time.perf_counter() - began))}


def int8(given: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    test, packed = read_shape_set(given.data).test, shutil.copytree(given.model, scratch / "int8")
    write_weights(read_network(given.model, ClassifierPlan.of(given.model)), packed, int8=True)
    return {
        name: timed(load_classifier(folder, device="cpu"), test.grids, test.labels)
        | {"megabytes": round((folder / WEIGHTS_FILE).stat().st_size / 1e6, 2)}
        for name, folder in (("float", given.model), ("int8", packed))
    }


def grids(given: argparse.Namespace, scratch: Path) -> dict[int, Any]:
    rows = {}
    for grid in given.grids:
        settings = {"grid": grid, "steps": given.steps, "k": given.k, "simulated_objects": given.objects}
        began, folder = time.perf_counter(), train(given.data, scratch / str(grid), bundle="wide_resnet", **settings)
        test = json.loads((folder / "scores.json").read_bytes())["test"]
        rows[grid] = {
            "shapes": test["shapes"],
            "accuracy": test["accuracy"],
            "seconds": round(time.perf_counter() - began),
        }
    return rows


def meshes(given: argparse.Namespace, _: Path) -> dict[str, Any]:
    files = [ShapeFile(path, "", "", "") for path in islice(cycle(given.files), given.count)]
    read_files(files[:1], Framing())  # imports
    began, (shapes, _problems) = time.perf_counter(), read_files(files, Framing())
    size = np.mean([file.path.stat().st_size for file in files])
    return {"meshes_a_second": round(len(shapes) / (time.perf_counter() - began)), "mean_kilobytes": round(size / 1e3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(required=True)
    packing, sizes, reading = (parts.add_parser(part.__name__) for part in (int8, grids, meshes))
    packing.set_defaults(run=int8), sizes.set_defaults(run=grids), reading.set_defaults(run=meshes)
    packing.add_argument("model", type=Path)
    packing.add_argument("data", type=Path)
    sizes.add_argument("--data", type=Path, help="a folder of classes of meshes")
    sizes.add_argument("--grids", type=int, nargs="+", default=[30, 48])
    sizes.add_argument("--steps", type=int, default=300)
    sizes.add_argument("--objects", type=int, default=1000)
    sizes.add_argument("--k", type=int, default=4)
    reading.add_argument("files", type=Path, nargs="+")
    reading.add_argument("--count", type=int, default=500)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({"threads": torch.get_num_threads(), **given.run(given, Path(scratch))}, indent=2))


if __name__ == "__main__":
    main()
