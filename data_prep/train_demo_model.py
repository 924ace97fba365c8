"""Train a model on simulated bags from random scanners, calibrate it, and put it into the package.

python data_prep/train_demo_model.py --from demo --average --minutes 60
python data_prep/train_demo_model.py --cascade --minutes 600 --out MODEL

The first trains the shipped network on stored bags. The second pretrains the instance cascade on a stream of bags,
which stay in memory. Run the same command again to resume; WORK holds the checkpoint and the stored bags.
"""

import argparse
import json
import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.data.scanner_range import ScannerRange
from baggage_seg.data.store import Store
from baggage_seg.engines import WholeScanEvaluator, train
from baggage_seg.engines.checkpoint_file import CHECKPOINT_FILE
from baggage_seg.engines.starting_point import CASCADE_PLAN
from baggage_seg.errors import InputError, run_program
from baggage_seg.io import write_json
from baggage_seg.networks import default_device
from baggage_seg.pipeline.model_folder import (
    SCORES_FILE,
    SHIPPED,
    SavedModel,
    check_only_a_demo,
    named_folder,
    read_weights,
    write_weights,
)
from baggage_seg.pipeline.naming import NAMER_FOLDER
from baggage_seg.pipeline.simulation import simulate_store

CALIBRATION_SEED = 7  # the demo's bag and the benchmarks' have others
MIN_CONFIDENCE = 0.3  # where a calibrated alarm pays if a miss costs three false ones; a few dozen bags tell no better
# Crops that hold a whole bag, and a queue that takes up to 24 GB of GPU memory.
GPU_SETTINGS = {"views": 10, "queue_scans": 1000, "queue_bytes": 2**35}
GPU_CROP = [112, 56, 96]


def get_bags(directory: Path, count: int, shape: list[int], **options: Any) -> Store:
    with suppress(InputError):  # missing or unfinished
        if len((store := Store(directory)).index.shapes) == count:
            return store
    return simulate_store(directory, count=count, shape=shape, scanners=ScannerRange(), **options)


def get_stream_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    on_gpu = arguments.device != "cpu"
    torch.backends.cudnn.benchmark = True  # every training step has the same tensor shapes
    return (GPU_SETTINGS if on_gpu else {}) | {
        "data": None,
        "simulated_fraction": 1,
        "simulated_bags": 2,
        "simulated_shape": arguments.size[::-1],
        "plan_changes": {"augmentation": {"sharp": 0.25, "zoom": 0.22}} | ({"crop": GPU_CROP} if on_gpu else {}),
    }


def get_store_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {"seed": arguments.seed, "validation": 0, "more_weapons": 2}
    return {
        "data": get_bags(arguments.work / "bags", arguments.training_bags, arguments.size[::-1], **options).folder,
        "queue_bytes": 2**32,
        "library_bytes": 2**32,
        "portraits": 16,  # there are more instances to learn from than in most datasets
        "plan_changes": {"intensity": {"scanners": {}}},
    }


def pretrain(arguments: argparse.Namespace) -> Path:
    directory = arguments.work / "model"
    if (directory / SCORES_FILE).exists() and not (directory / CHECKPOINT_FILE).exists():
        return directory
    return train(
        out=directory,
        init_from=arguments.source,
        minutes=arguments.minutes,
        steps=arguments.steps,
        learning_rate=arguments.learning_rate or (0.008 if arguments.cascade else 0.01),
        seed=arguments.seed,
        device=arguments.device,
        instance_cascade=arguments.cascade,
        val_interval=10**9,  # only at the end, since `calibrate` scores far more bags
        **(get_stream_settings(arguments) if arguments.cascade else get_store_settings(arguments)),
    )


def calibrate(trained: Path, source: Path | None, bags: Store, output_directory: Path, device: str) -> None:
    """Write the model in half precision, with the calibration that ``bags`` give.

    With a ``source``, its weights are averaged with the trained ones, which keeps what a short run forgets.
    """
    torch.backends.cudnn.benchmark = False
    model = SavedModel.read(trained)
    if source:
        earlier, weights = read_weights(source), model.network.state_dict()
        model.network.load_state_dict({name: (earlier[name] + tensor) / 2 for name, tensor in weights.items()})
    defaults = {"calibration": None, "min_confidence": MIN_CONFIDENCE, "simulated": True}
    defaults |= {"crop": CASCADE_PLAN.crop} if model.plan.object_types else {}
    plan = model.plan.model_copy(update=defaults)
    evaluator = WholeScanEvaluator(device, bags.cases("validation"), model.network.half().float(), plan)
    evaluator.run()
    plan.model_copy(update=evaluator.decision).write(output_directory / PLAN_FILE)
    write_weights(model.network.half(), output_directory)
    if plan.object_types:  # a namer would replace the cascade's own types
        shutil.rmtree(output_directory / NAMER_FOLDER, ignore_errors=True)
    steps = json.loads((trained / SCORES_FILE).read_bytes())["steps"]
    write_json({"steps": steps, "validation": evaluator.state.metrics}, output_directory / SCORES_FILE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--work", type=Path, default=Path("runs/pretraining"))
    parser.add_argument("--minutes", type=float, default=600)
    parser.add_argument("--steps", type=int, help="stop after this many steps, if the minutes last")
    parser.add_argument("--from", dest="source", default="none", metavar="MODEL", help="continue from these weights")
    parser.add_argument("--average", action="store_true", help="average the result with the weights of --from")
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--cascade", action="store_true", help="pretrain the instance cascade on a stream of bags")
    parser.add_argument("--training-bags", type=int, default=256, help="bags to store, without --cascade")
    parser.add_argument("--seed", type=int, default=1000, help="give each continuation another, for other bags")
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--bags", type=int, default=120, help="bags for calibration; 0 leaves the model in WORK")
    parser.add_argument("--size", type=int, nargs=3, default=(448, 288, 592), metavar=("X", "Y", "Z"))
    arguments = parser.parse_args()
    if arguments.average and arguments.source == "none":
        parser.error("--average needs --from")
    check_only_a_demo(arguments.out)
    trained = pretrain(arguments)
    if arguments.bags:
        bags = get_bags(
            arguments.work / "calibration", arguments.bags, arguments.size[::-1], seed=CALIBRATION_SEED, validation=1
        )
        calibrate(
            trained,
            named_folder(arguments.source) if arguments.average else None,
            bags,
            arguments.out,
            arguments.device,
        )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("baggage_seg").setLevel(logging.INFO)
    run_program(main)
