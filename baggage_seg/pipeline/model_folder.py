"""A model on disk: ``plan.json`` and ``models/model.pt``. Reading one runs none of its code."""

import hashlib
import io
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from pydantic import ConfigDict, Field, field_validator
from torch import nn
from torch.utils import _pytree as pytree

from baggage_seg.data.documents import Document
from baggage_seg.data.plan import PLAN_FILE, Plan
from baggage_seg.errors import InputError
from baggage_seg.io import atomic_path
from baggage_seg.networks import NETWORKS
from baggage_seg.networks.int8 import from_int8, to_int8
from baggage_seg.pipeline.calibration import Calibration, Tradeoff

WEIGHTS_FILE = Path("models", "model.pt")
SCORES_FILE, FOLDS_FILE, PROVENANCE_FILE = "scores.json", "folds.json", "provenance.json"
MODEL_PARTS = (PLAN_FILE, "configs", "docs", "models")
SHIPPED_NAME, SHIPPED = "demo", Path(__file__).parents[1] / "demo_model"


class NetworkSpec(Document):
    name: str
    arguments: dict[str, Any]

    @field_validator("name")
    @classmethod
    def _listed(cls, name: str) -> str:
        if name not in NETWORKS:
            raise ValueError(f"{name} is none of the networks that a model can hold ({', '.join(NETWORKS)})")
        return name

    @field_validator("arguments")
    @classmethod
    def _modest(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        numbers = [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, int)]
        if sum(map(abs, numbers)) > 2**14:
            raise ValueError("they describe an absurdly large network")
        return arguments

    @classmethod
    def of(cls, network: nn.Module) -> NetworkSpec:
        return cls.checked(
            {"name": type(network).__name__, "arguments": getattr(network, "arguments", {})}, "network_def"
        )


class ModelPlan(Plan):
    """``simulated`` is true of a model that has seen only simulated bags. Validation sets the last two.

    ``looks`` is the most second looks that a suspect gets. A box model has a ``box_margin``, in voxels.
    """

    network: NetworkSpec
    simulated: bool = False
    looks: int = Field(default=0, ge=0, le=8)
    box_margin: int | None = Field(default=None, ge=0, le=512)
    calibration: Calibration | None = None
    tradeoff: Tradeoff | None = None


class _Task(Document):
    model_config = ConfigDict(extra="ignore")
    task: str | None = None
    simulated: bool = False


class _Origin(Document):
    model_config = ConfigDict(extra="ignore")
    has_dataset: bool = False


def is_model(folder: Path) -> bool:
    return (folder / WEIGHTS_FILE).is_file()


def snapshot_file(step: int) -> Path:
    return WEIGHTS_FILE.with_name(f"snapshot_{step:09d}.pt")


def snapshots_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / WEIGHTS_FILE.parent).glob("snapshot_*.pt"))


def check_free(folder: Path, *, overwrite: bool) -> None:
    """Make sure that a model written to the folder harms nothing."""
    if is_model(folder) or (folder / FOLDS_FILE).is_file():
        if not overwrite:
            raise InputError(folder, "holds a model already", "Choose another folder, or pass --overwrite")
    elif taken := [name for name in MODEL_PARTS if (folder / name).exists()]:
        raise InputError(folder, f"is no model, but holds {taken[0]}", "Choose a new folder for the model")


def is_simulated(folder: Path) -> bool:
    return _Task.read(folder / PLAN_FILE).simulated


def is_demo(folder: Path) -> bool:
    """Whether a model saw only simulated data that was made for its run, and no dataset of the user's."""
    provenance = folder / PROVENANCE_FILE
    return is_simulated(folder) and not (provenance.is_file() and _Origin.read(provenance).has_dataset)


def check_only_a_demo(folder: Path) -> None:
    """Make sure that a model in the folder is one that may be replaced unasked."""
    if is_model(folder) and not is_demo(folder):
        raise InputError(folder, "holds a model that was trained on your own scans", "Choose another folder with --out")


def write_tensors(tensors: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
    torch.save(tensors, buffer)
    with atomic_path(path, durable=True) as temporary:
        temporary.write_bytes(buffer.getvalue())


def write_weights(network: nn.Module, folder: Path, file: Path = WEIGHTS_FILE, *, int8: bool = False) -> None:
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    write_tensors(to_int8(weights) if int8 else weights, folder / file)


def named_folder(name: str | PathLike[str]) -> Path:
    """The text ``demo`` names the shipped model, unless the user has a model in a folder of that name."""
    return SHIPPED if name == SHIPPED_NAME and not is_model(Path(name)) else Path(name)


def is_classifier(folder: Path) -> bool:
    """Whether a model's folder holds a classifier of shapes, and no segmentation model."""
    if not is_model(folder):
        cause = f"is no trained model (it has no {WEIGHTS_FILE.as_posix()})" if folder.exists() else "does not exist"
        raise InputError(folder, cause, "Give a folder that `baggage-seg train` wrote")
    return _Task.read(folder / PLAN_FILE).task is not None


def read_plan(folder: Path) -> ModelPlan:
    if is_classifier(folder):
        raise InputError(
            folder, "is a classifier of shapes, and segments nothing", "Use it with classify, or as --names"
        )
    return ModelPlan.read(folder / PLAN_FILE)


def read_weights(folder: Path, file: Path = WEIGHTS_FILE) -> dict[str, torch.Tensor]:
    path = folder / file
    try:
        weights = from_int8(torch.load(path, map_location="cpu", weights_only=True))
        finite = all(tensor.isfinite().all() for tensor in weights.values())
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(path, "is damaged, or holds more than weights", "Copy the model again, or retrain") from error
    if not finite:
        raise InputError(path, "holds weights that are not finite", "Train the model again")
    return weights


def read_network(folder: Path, plan: Any, network: nn.Module | None = None, file: Path = WEIGHTS_FILE) -> nn.Module:
    """Load the weights into ``network``, or into the one that the plan names."""
    path, weights = folder / file, read_weights(folder, file)
    try:
        if network is None:
            with torch.device("meta"):  # nothing is allocated that the file does not hold
                network = NETWORKS[plan.network.name](**plan.network.arguments)
        network.load_state_dict(weights, assign=True)
    except (TypeError, ValueError, RuntimeError, LookupError) as error:
        raise InputError(path, f"does not fit the network in {PLAN_FILE}", "Restore the model's own files") from error
    return network.float()  # the shipped weights are stored in half precision


def digest(folder: Path, plan: Document) -> str:
    return hashlib.sha256(plan.model_dump_json().encode() + (folder / WEIGHTS_FILE).read_bytes()).hexdigest()[:32]


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    plan: ModelPlan
    network: nn.Module

    @classmethod
    def read(cls, name: str | PathLike[str], network: nn.Module | None = None) -> SavedModel:
        folder = named_folder(name)
        plan = read_plan(folder)
        return cls(folder, plan, read_network(folder, plan, network))

    def limit_for(self, rate: float) -> float:
        """The limit of confidence for a detection rate."""
        tradeoff = self.plan.tradeoff
        if not 0 < rate <= 1:
            raise InputError("detection rate", f"{rate:g} is no share", "Give it like 0.95")
        if tradeoff is None:
            raise InputError(self.folder, "has no detection rates from validation", "Give --min-confidence, or retrain")
        if rate > tradeoff.best_rate:
            cause = f"detected only {tradeoff.best_rate:g} of its validation objects at any limit"
            raise InputError(self.folder, cause, "Ask for that rate or less, or train for longer")
        return tradeoff.limit_for(rate)
