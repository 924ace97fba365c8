"""What a model was made from. A run carries on only from a checkpoint that was made from the same."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, Literal

from baggage_seg import __version__
from baggage_seg.data.documents import Document

LIBRARIES = ("torch", "monai", "pytorch-ignite", "numpy")
# Places, which the fingerprint stands for, and what says only how a run is carried out.
UNRECORDED = {"bundle_root", "dataset_dir", "output_dir", "groups", "init_from", "job", "overwrite", "started"}
UNRECORDED |= {"device", "workers", "checkpoint_seconds", "_meta_", "imports", "initialize", "finalize", "run"}
UNRECORDED |= {"train", "validate", "training"}
MAY_CHANGE = {"learning_rate"}  # a run that diverged carries on with a lower one


def recorded_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """A component stands by its class, and a setting that the config works out for itself as None."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict) and "_target_" in value:
            return value["_target_"]
        return None if isinstance(value, str) and value.startswith(("$", "@", "%")) else value

    settings = {name: plain(value) for name, value in config.items() if name not in UNRECORDED}
    return json.loads(json.dumps(settings, default=lambda value: type(value).__name__))


def other_settings(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """In words, those of the earlier ones that differ."""
    differing = [name for name in earlier if name in now and earlier[name] != now[name] and name not in MAY_CHANGE]
    return ", ".join(f"{name} {'unset' if earlier[name] is None else earlier[name]}" for name in differing)


class Provenance(Document):
    """``data`` is the dataset's fingerprint. Without ``has_dataset``, the run simulated its own."""

    format_version: Literal[1] = 1
    seed: int
    data: str
    ranks: int
    settings: dict[str, Any]
    versions: dict[str, str]
    has_dataset: bool = False


def versions() -> dict[str, str]:
    return {"baggage_seg": __version__, "python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
