"""``checkpoint.pt``: all that an unfinished run needs to carry on."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from baggage_seg.errors import InputError
from baggage_seg.pipeline.model_folder import write_tensors

CHECKPOINT_FILE, FORMAT_VERSION = "checkpoint.pt", 1


def write_checkpoint(state: dict[str, Any], folder: Path) -> None:
    write_tensors(state | {"format_version": FORMAT_VERSION}, folder / CHECKPOINT_FILE)


def read_checkpoint(folder: Path) -> dict[str, Any] | None:
    if not (path := folder / CHECKPOINT_FILE).exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not look at its own checksums
            if entry := archive.testzip():
                raise zipfile.BadZipFile(entry)
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            path, "is damaged, or no checkpoint of ours", "Restore it, or delete it to begin anew"
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(path, f"has format version {version}, unknown to this release", "Upgrade baggage_seg")
    return state
