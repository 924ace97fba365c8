"""What MONAI's bundle runner lacks: errors for mistyped overrides, and one-line messages for bad input."""

import difflib
import inspect
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from baggage_seg.errors import InputError, input_error_behind

GROUPS = ("train", "validate")


def _running_workflow() -> ConfigWorkflow | None:
    """MONAI hands a config's expressions no way to the whole config, so it is taken from the call stack."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def running_config() -> dict[str, Any]:
    """With its overlays and overrides; empty outside a workflow."""
    workflow = _running_workflow()
    return workflow.parser.get() if workflow else {}


def own_root() -> str:
    """The folder of the bundle that is running, or the working directory outside a workflow."""
    workflow = _running_workflow()
    return str(workflow.config_root_path.parent) if workflow else "."


def _entries(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if key in GROUPS and isinstance(value, dict):
            yield from ((f"{key}::{inner}", entry) for inner, entry in value.items())
        else:
            yield key, value


def _print_input_errors() -> None:
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if problem := input_error_behind(error):
            print(f"error: {problem}", file=sys.stderr)
        else:
            earlier(kind, error, traceback)

    sys.excepthook = hook


def check_overrides() -> None:
    """Refuse any setting that the bundle does not define and that nothing refers to."""
    _print_input_errors()
    if (workflow := _running_workflow()) is None:
        return
    config = workflow.parser.get()
    used = {
        name.replace("#", "::") for name in re.findall(r"[@%]((?:\w|::|#)+)", json.dumps(config, default=_type_name))
    }
    used |= {"_meta_", "imports", "run", "save_execute_config", workflow.init_id, workflow.run_id, workflow.final_id}
    files = Path(workflow.config_root_path).glob("*.json")
    shipped = [entry for file in files for entry in _entries(ConfigParser.load_config_file(file))]
    for key, value in _entries(config):
        is_component = isinstance(value, dict) and any(key == name for name, _ in shipped)
        if not (is_component or (key, value) in shipped or any(f"{name}::".startswith(f"{key}::") for name in used)):
            similar = difflib.get_close_matches(key, used, n=1)
            remedy = f"Use --{similar[0]}, if that is meant" if similar else "See the bundle's README for its settings"
            raise InputError(f"--{key}", "is no setting of this config", remedy)


def _type_name(value: object) -> str:
    return type(value).__name__
