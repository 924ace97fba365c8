"""Write a training run's network as a complete MONAI bundle folder."""

import json
import shutil
from pathlib import Path
from typing import Any

from torch import nn

from baggage_seg import ranks
from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.engines.run import Run
from baggage_seg.engines.stored_configs import bind_configs
from baggage_seg.engines.training_run import TrainingRun
from baggage_seg.io import atomic_path, write_json
from baggage_seg.networks import HiLoCNN, HiLoONet, SharedCoarse, channels_for
from baggage_seg.pipeline.classifier import ClassifierPlan
from baggage_seg.pipeline.model_folder import (
    PROVENANCE_FILE,
    SCORES_FILE,
    WEIGHTS_FILE,
    ModelPlan,
    NetworkSpec,
    snapshots_in,
    write_weights,
)

LOOKS = {False: 4, True: 1}  # a judge settles the doubt that mirror images otherwise must


class ModelWriter:
    """The first ``save`` writes the whole folder, and later ones replace the weights and the plan."""

    def __init__(self, run: TrainingRun, network: nn.Module, box_margin: int | None = None) -> None:
        self.run, self.network = run, network
        looks_again = run.plan.lays_flat and isinstance(network, SharedCoarse) and not run.uses_cascade
        own = {
            "network": NetworkSpec.of(network),
            "simulated": run.sees_only_simulated_bags,
            "looks": LOOKS[network.judge is not None] if looks_again else 0,
            "box_margin": box_margin,
            "calibration": run.inherited_calibration,
        }
        self.plan = ModelPlan.checked(dict(run.plan) | own, "the bundle's settings")
        run.check_changes(pooled=not isinstance(network, HiLoCNN | HiLoONet))
        run.check_bundle()

    def save(self, decision: dict[str, Any]) -> None:
        """``decision`` holds the plan's entries that validation set."""
        write_model(self.run, self.plan.model_copy(update=decision), self.network)


def write_model(run: Run, plan: ModelPlan | ClassifierPlan, network: nn.Module, *, int8: bool = False) -> None:
    def write() -> None:
        if not run.models_written:
            start_bundle(run.folder, run.settings.bundle_root, plan, int8=int8)
        else:  # a resumed run may have configs that an earlier release wrote
            bind_configs(run.folder, plan.network, int8=int8)
        run.provenance().write(run.folder / PROVENANCE_FILE)
        plan.write(run.folder / PLAN_FILE)
        write_weights(network, run.folder, int8=int8)

    ranks.once(write)
    run.models_written += 1


def _describe(plan: ModelPlan | ClassifierPlan, image: dict[str, Any], prediction: dict[str, Any]) -> None:
    if isinstance(plan, ClassifierPlan):
        names, image["spatial_shape"] = plan.classes, [plan.grid] * 3
    else:
        levels = plan.network.arguments.get("levels", 1)
        names = ["background", *(entry.name for entry in plan.classes)][-channels_for(len(plan.classes)) :]
        image.update(num_channels=levels, channel_def={str(n): f"level {n}" for n in range(levels)})
        image["spatial_shape"] = prediction["spatial_shape"] = list(plan.network.arguments.get("size", plan.window))
    # The prefix keeps a class name text: MONAI evaluates strings that start with $, @ or %.
    prediction.update(num_channels=len(names), channel_def={str(n): f"logit of {name}" for n, name in enumerate(names)})


def start_bundle(folder: Path, template: Path, plan: ModelPlan | ClassifierPlan, *, int8: bool = False) -> None:
    """Write all of a model's folder but its plan and weights."""
    for old in (folder / WEIGHTS_FILE, folder / SCORES_FILE, folder / PROVENANCE_FILE, *snapshots_in(folder)):
        old.unlink(missing_ok=True)  # older weights must never meet the new plan
    for source in [*template.glob("configs/*"), *template.glob("docs/*")]:
        with atomic_path(folder / source.relative_to(template)) as temporary:
            shutil.copyfile(source, temporary)
    bind_configs(folder, plan.network, int8=int8)
    metadata = json.loads((folder / "configs" / "metadata.json").read_bytes())
    form = metadata["network_data_format"]
    _describe(plan, form["inputs"]["image"], form["outputs"]["pred"])
    if not plan.simulated:
        metadata["data_source"] = "the user's own data"
    write_json(metadata, folder / "configs" / "metadata.json")
