"""Point ``network_def`` in a model's configs at the trained network.

``monai.bundle.load`` builds ``network_def`` from train.json or inference.json, and skips weights that do not fit it.
"""

import json
import re
from pathlib import Path
from typing import Any

from baggage_seg.io import write_json
from baggage_seg.pipeline.model_folder import NetworkSpec

Config = dict[str, Any]


def bind_configs(model_directory: Path, network: NetworkSpec, *, int8: bool) -> None:
    """Rewrite the configs in ``model_directory``. Doing so again changes nothing."""
    for name, bind in (("inference.json", _bind_inference_config), ("train.json", _bind_train_config)):
        if (path := model_directory / "configs" / name).is_file():
            write_json(bind(json.loads(path.read_bytes()), network, int8=int8), path)


def _get_factory_config(network: NetworkSpec, int8: bool) -> Config:
    return {"_target_": "baggage_seg.networks.factory.build_network", **network.model_dump(), "int8": int8}


def _bind_inference_config(config: Config, network: NetworkSpec, *, int8: bool) -> Config:
    constructor = {"_target_": f"baggage_seg.networks.{network.name}", **network.arguments}
    return config | {"network_def": _get_factory_config(network, int8) if int8 else constructor}


def _bind_train_config(config: Config, network: NetworkSpec, *, int8: bool) -> Config:
    """The result trains exactly as ``config`` does, which may itself be a stored one."""
    if "trained_network" not in config.get("train", {}):
        config = _defer_job(_separate_new_network(config))
    return config | {"train": config["train"] | {"trained_network": _get_factory_config(network, int8)}}


def _separate_new_network(config: Config) -> Config:
    """Training takes ``train::new_network``: the recipe's network for the new data, or an override of ``network_def``.

    Both entries are under ``train``, which a run's recorded settings leave out.
    """
    config = json.loads(re.sub(r"@network_def\b", "@train::new_network", json.dumps(config)))
    train, recipe = config.setdefault("train", {}), config.get("network_def")
    if not (isinstance(recipe, str) and recipe.startswith("$")):
        train["recipe_network"], recipe = recipe, "$@train::recipe_network"
    train["new_network"] = f"$({recipe[1:]}) if @network_def is @train::trained_network else @network_def"
    return config | {"network_def": "@train::trained_network"}


def _defer_job(config: Config) -> Config:
    """``monai.bundle.load`` runs ``initialize``, which must neither reseed torch nor join the caller's ranks."""
    if not all(isinstance(config.get(key), list) for key in ("initialize", "training")):
        return config
    deferred = [step for step in config["initialize"] if "@job" in str(step)]
    remaining = [step for step in config["initialize"] if step not in deferred]
    return config | {"initialize": remaining, "training": deferred + config["training"]}
