"""A training run's hold on its output folder."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from baggage_seg.engines.checkpoint_file import CHECKPOINT_FILE, read_checkpoint
from baggage_seg.engines.provenance import Provenance, other_settings
from baggage_seg.errors import InputError
from baggage_seg.io.atomic import claim, clear_leftovers, lock_file, writing
from baggage_seg.pipeline.folds import Folds, fold_folder
from baggage_seg.pipeline.model_folder import FOLDS_FILE, PROVENANCE_FILE, SCORES_FILE, check_free, is_model

PREPARED = ".prepared"
LOCK_WAIT = 6.0  # seconds: a killed run's loaders hold its lock for five


def another_run(folder: Path, difference: str) -> InputError:
    remedy = "Give the same again to carry on, or choose another folder, or pass --overwrite to begin anew"
    return InputError(folder, f"holds an unfinished run that was begun with {difference}", remedy)


class RunFolder:
    """``root`` is what the user named, and ``path`` the model's folder: the same, or that of one of its ``folds``."""

    def __init__(self, root: Path, folds: int | None, fold: int | None) -> None:
        self.root, self.folds = root, folds
        self.path = root if fold is None else fold_folder(root, fold)
        self.prepared = root / PREPARED

    def check_root(self, *, overwrite: bool) -> None:
        if self.folds:
            if is_model(self.root):
                raise InputError(self.root, "holds a model without folds", "Choose another folder")
            check_free(self.root, overwrite=overwrite)
        elif any(self.root.glob("fold_[0-9]*")):
            raise InputError(self.root, "holds the folds of a model", "Give --folds again, or choose another folder")

    def claim(self, settings: dict[str, Any], held: ExitStack, *, overwrite: bool) -> bool:
        """Lock it, and make sure that the run harms nothing. Returns whether it holds a checkpoint to carry on."""
        self.check_root(overwrite=overwrite)
        if not (self.path / CHECKPOINT_FILE).exists():
            check_free(self.path, overwrite=overwrite)  # before the lock's file is put there
        held.enter_context(claim(self.path, "train", wait=LOCK_WAIT))
        checkpoint = read_checkpoint(self.path)
        difference = checkpoint and other_settings(checkpoint["settings"], settings)
        if checkpoint and difference and checkpoint["step"] and not overwrite:
            raise another_run(self.path, difference)
        if not checkpoint or (not checkpoint["model"] and (self.path / SCORES_FILE).exists()):  # an older model's
            check_free(self.path, overwrite=overwrite)
        for folder in (self.path, *(self.path / name for name in ("models", "configs", "docs"))):
            clear_leftovers(folder)
        return bool(checkpoint and not difference and checkpoint["step"])

    def finished_with(self, settings: dict[str, Any]) -> Provenance | None:
        """The record of the finished model in it, if that has these settings."""
        if not self._is_finished(self.path) or not (self.path / PROVENANCE_FILE).is_file():
            return None
        record = Provenance.read(self.path / PROVENANCE_FILE)
        return None if other_settings(record.settings, settings) else record

    def begin(self) -> None:
        with writing(self.root):
            (self.root / FOLDS_FILE).unlink(missing_ok=True)

    def finish(self) -> None:
        """Remove what only an unfinished run needs."""
        with writing(self.path):
            (self.path / CHECKPOINT_FILE).unlink(missing_ok=True)
        with suppress(OSError):  # Windows deletes no open file
            lock_file(self.path, "train").unlink()
        if self.folds:
            if not self._folds_are_finished():
                return
            Folds.of(self.root, self.folds).write(self.root / FOLDS_FILE)
        shutil.rmtree(self.prepared, ignore_errors=True)

    def _folds_are_finished(self) -> bool:
        """All from the same data and settings, and none left from an earlier set."""
        own = Provenance.read(self.path / PROVENANCE_FILE)
        records = [
            RunFolder(self.root, self.folds, n).finished_with(own.settings | {"fold": n})
            for n in range(self.folds or 0)
        ]
        return all(record and record.data == own.data for record in records)

    @staticmethod
    def _is_finished(folder: Path) -> bool:
        return (folder / SCORES_FILE).is_file() and not (folder / CHECKPOINT_FILE).exists()
