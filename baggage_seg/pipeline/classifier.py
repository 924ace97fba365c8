"""A trained classifier of shapes, or several as one."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import nn

from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.data.shape_plan import ShapePlan
from baggage_seg.errors import InputError
from baggage_seg.io.shapes import framed, read_shape
from baggage_seg.networks import checked_device, frozen, mixed_precision
from baggage_seg.pipeline.folds import with_folds
from baggage_seg.pipeline.model_folder import WEIGHTS_FILE, NetworkSpec, is_classifier, read_network, snapshots_in
from baggage_seg.transforms.shape_poses import as_input, posed

BATCH_VOXELS, MOST_VOTES = 32 * 30**3, 96


class ClassifierPlan(ShapePlan):
    """``votes`` is the poses in which each shape is seen."""

    network: NetworkSpec
    votes: int = Field(default=1, ge=1, le=MOST_VOTES)
    simulated: bool = False

    @classmethod
    def of(cls, folder: Path) -> ClassifierPlan:
        if not is_classifier(folder):
            raise InputError(folder, "is no classifier", "Give one that `baggage-seg train --bundle wide_resnet` wrote")
        return cls.read(folder / PLAN_FILE)


class Member(NamedTuple):
    plan: ClassifierPlan
    network: nn.Module


class Prediction(NamedTuple):
    label: str
    probability: float


class Classifier:
    """Its answer is the mean probability of its members, each over the poses that it votes on."""

    def __init__(
        self, members: Sequence[Member], *, votes: int | None = None, device: str | torch.device | None = None
    ) -> None:
        if votes is not None and not 1 <= votes <= MOST_VOTES:
            raise InputError("votes", f"{votes} cannot be taken", f"Give 1 to {MOST_VOTES}")
        self.plan, self.device = members[0].plan, checked_device(device)
        self._voters = [(frozen(net, self.device), plan.pose_range.views(votes or plan.votes)) for plan, net in members]

    @classmethod
    def load(
        cls,
        *folders: str | PathLike[str],
        snapshots: bool = False,
        votes: int | None = None,
        device: str | torch.device | None = None,
        network: nn.Module | None = None,
    ) -> Classifier:
        """See ``baggage_seg.load_classifier``. ``network`` replaces the one that a single model's plan names."""
        members: list[Member] = []
        for folder in map(Path, with_folds(folders)):
            plan = ClassifierPlan.of(folder)
            for name in ("classes", "grid", "from_scans") if members else ():
                if getattr(plan, name) != getattr(members[0].plan, name):
                    raise InputError(
                        folder, f"differs from {folders[0]} in its {name}", "Join only models of one dataset"
                    )
            files = snapshots_in(folder) if snapshots else [folder / WEIGHTS_FILE]
            if not files:
                raise InputError(folder, "has no snapshots", "Train with --set snapshots=5, or leave out --snapshots")
            if plan.network.arguments.get("classes") != len(plan.classes):
                raise InputError(folder / PLAN_FILE, "does not fit its network in its classes", "Undo the edit")
            own = None if snapshots else network
            members += [Member(plan, read_network(folder, plan, own, file.relative_to(folder))) for file in files]
        return cls(members, votes=votes, device=device)

    @torch.no_grad()
    def probabilities(self, grids: np.ndarray) -> np.ndarray:
        """``(n, classes)`` for ``(n, grid, grid, grid)`` uint8 shapes from 0 to 255."""
        rows, size = np.zeros((len(grids), len(self.plan.classes))), max(BATCH_VOXELS // self.plan.grid**3, 1)
        for first in range(0, len(grids), size):
            batch = as_input(grids[first : first + size], self.device)
            for network, views in self._voters:
                for number, view in enumerate(views):
                    seen = posed(batch, view[None]) if number else batch
                    with mixed_precision(self.device):
                        rows[first : first + size] += network(seen).float().softmax(1).cpu().numpy() / len(views)
        if not np.isfinite(rows).all():
            raise InputError("the classifier", "gave NaN", "Train it again")
        return rows / len(self._voters)

    def predict(self, grids: np.ndarray) -> list[Prediction]:
        return [
            Prediction(self.plan.classes[row.argmax()], round(float(row.max()), 4)) for row in self.probabilities(grids)
        ]

    def classify(self, shape: Any) -> Prediction:
        """Name a mesh or grid file, or a 3D array."""
        framing = self.plan.framing
        grid = (
            read_shape(Path(shape), framing)
            if isinstance(shape, str | PathLike)
            else framed("the array", np.asarray(shape), framing)
        )
        return self.predict(grid[None])[0]
