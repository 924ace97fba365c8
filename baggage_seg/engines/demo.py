"""The main job from nothing: judge a new simulated bag at full size, and draw it."""

import shutil
from pathlib import Path
from typing import Any

from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.engines.model_writer import start_bundle
from baggage_seg.engines.workflow import bundle_folder, train
from baggage_seg.io import read_label, write_volume
from baggage_seg.metrics import score_scan
from baggage_seg.pipeline import Model
from baggage_seg.pipeline.batch import Batch, headline
from baggage_seg.pipeline.jobs import Job
from baggage_seg.pipeline.model_folder import SHIPPED, SavedModel, check_free, check_only_a_demo, write_weights
from baggage_seg.pipeline.naming import NAMER_FOLDER
from baggage_seg.report.pictures import draw_scan, save_figure
from baggage_seg.simulate import simulate_bag

UNSEEN_SEED = (1, 9)  # an example: the first handgun that the shipped model outlines well. No training uses it


def copy_shipped_model(out: Path) -> Path:
    check_free(out, overwrite=True)
    shipped = SavedModel.read(SHIPPED)
    start_bundle(out, bundle_folder("hilo_cnn"), shipped.plan)
    shipped.plan.write(out / PLAN_FILE)
    write_weights(shipped.network, out)
    shutil.copytree(SHIPPED / NAMER_FOLDER, out / NAMER_FOLDER, dirs_exist_ok=True)
    return out


def run_demo(out: Path, **settings: Any) -> str:
    """The model goes in ``out``, and the bag with its results in ``out/example``. Returns a few lines about them.

    The model is the shipped one, or with training ``settings`` such as ``minutes`` a new one.
    """
    check_only_a_demo(out)
    if any(value is not None for value in settings.values()):
        train(None, out, overwrite=True, **settings)
    else:
        copy_shipped_model(out)
    bag, job = simulate_bag(UNSEEN_SEED, weapons=1), Job(out / "example" / "bag.mha", out / "example", "bag")
    write_volume(bag.volume, job.scan, compress=False)
    batch = Batch(Model.load(out))
    result = batch(job)
    if batch.problems:
        raise batch.problems[0]
    mask, picture = read_label(job.mask_path).array, job.out / "bag.png"
    save_figure(draw_scan(bag.image, mask, title=f"A simulated bag: {result['verdict']}", label=bag.label), picture)
    iou = score_scan(mask, bag.label).whole.iou
    return f"{headline(job, result)}, IoU {iou:.2f}\nMask:    {job.mask_path}\nPicture: {picture}"
