"""Train the shipped model's namer on simulated objects alone, and put it into the package.

python data_prep/train_demo_namer.py
"""

import argparse
import logging
import shutil
import tempfile
from pathlib import Path

from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.engines import train
from baggage_seg.errors import run_program
from baggage_seg.io import atomic_path
from baggage_seg.pipeline.model_folder import SHIPPED, WEIGHTS_FILE, check_only_a_demo
from baggage_seg.pipeline.naming import NAMER_FOLDER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=SHIPPED / NAMER_FOLDER)
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--objects", type=int, default=4000)
    given = parser.parse_args()
    check_only_a_demo(given.out)
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"steps": given.steps, "simulated_objects": given.objects, "k": 6, "int8": True, "seed": 7}
        folder = train(None, scratch, bundle="wide_resnet", **settings)
        for file in (PLAN_FILE, WEIGHTS_FILE):
            with atomic_path(given.out / file) as temporary:
                shutil.copyfile(folder / file, temporary)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("baggage_seg").setLevel(logging.INFO)
    run_program(main)
