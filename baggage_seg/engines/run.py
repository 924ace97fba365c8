"""What every training run has: settings, an output folder, and splits that are read only when used."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from baggage_seg import ranks
from baggage_seg.data.documents import Document, UserPath, UserText
from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.engines.checkpoint_file import read_checkpoint
from baggage_seg.engines.overrides import running_config
from baggage_seg.engines.provenance import Provenance, recorded_settings, versions
from baggage_seg.engines.run_folder import RunFolder, another_run
from baggage_seg.engines.stateful import Stateful
from baggage_seg.errors import InputError
from baggage_seg.networks import checked_device
from baggage_seg.pipeline.folds import MOST_FOLDS
from baggage_seg.pipeline.model_folder import (
    SHIPPED_NAME,
    WEIGHTS_FILE,
    is_classifier,
    is_demo,
    is_model,
    named_folder,
)

FROM_SCRATCH = "none"


def _shipped_by_name(name: Any) -> Any:
    return named_folder(name) if name == SHIPPED_NAME else name


class RunSettings(Document):
    """The bundle's README explains each."""

    bundle_root: UserPath
    dataset_dir: UserPath | None
    output_dir: UserPath | None
    overwrite: bool
    minutes: PositiveFloat | None
    steps: PositiveInt | None
    epochs: PositiveInt | None
    started: float | None
    learning_rate: PositiveFloat | None
    decay: bool
    val_interval: PositiveInt | Literal["epoch"] | None
    val_smoothing: PositiveInt
    final_test: bool
    seed: NonNegativeInt
    device: UserText
    plan_changes: dict[str, Any]
    checkpoint_seconds: NonNegativeFloat = 60
    patience: PositiveInt | None = None
    init_from: Literal["none"] | Annotated[UserPath, BeforeValidator(_shipped_by_name)] | None = None
    folds: int | None = Field(default=None, ge=2, le=MOST_FOLDS)
    fold: NonNegativeInt | None = None
    distributed: bool = False

    @model_validator(mode="after")
    def _fold_of_folds(self) -> RunSettings:
        if (self.fold is None) != (self.folds is None) or (self.fold or 0) >= (self.folds or 1):
            raise ValueError("folds and fold go together, and fold counts from 0 to one less than folds")
        return self


class Split(Sequence[Any]):
    """The items of a split. Nothing is prepared until they are used, so a config can be inspected for free."""

    def __init__(self, run: Run, name: str) -> None:
        self._run, self._name = run, name

    @cached_property
    def _items(self) -> Any:
        return self._run.items(self._name)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]


class Run:
    """Without a dataset, it is ``simulated``. It then writes to ``runs/`` under ``demo_name``.

    Checkpoints keep the handlers in ``stateful``. ``over`` is set once the last step is done.
    """

    demo_name = "demo"
    kept_files = (PLAN_FILE, WEIGHTS_FILE.as_posix())

    def __init__(self, given: RunSettings) -> None:
        self.settings, self.started = given, given.started or time.time()
        if ranks.launched() and not given.distributed:
            raise InputError("torchrun", "started several ranks", "Add the bundle's distributed.json to --config_file")
        ranks.join(given.device)
        self.device, self.simulated = checked_device(given.device), given.dataset_dir is None
        name = self.demo_name if self.simulated else given.bundle_root.resolve().name
        self._place = RunFolder(given.output_dir or Path("runs", name), given.folds, given.fold)
        self.folder, self.cleanup = self._place.path, ExitStack()
        self.stateful: dict[str, Stateful] = {}
        self.over, self.models_written = False, 0
        if given.dataset_dir is not None and not given.dataset_dir.exists():
            raise InputError(given.dataset_dir, "does not exist", "Check the path of the dataset")
        self.recorded = recorded_settings(running_config()) | {"init_from": self._source_digest()}

    @property
    def source(self) -> Path | None:
        """The model whose weights training starts from."""
        return source if isinstance(source := self.settings.init_from, Path) else None

    def items(self, split: str) -> Any:
        raise NotImplementedError

    def split_names(self) -> dict[str, list[str]]:
        raise NotImplementedError

    def _fingerprint(self) -> str:
        raise NotImplementedError

    @cached_property
    def fingerprint(self) -> str:
        return self._fingerprint()

    def split(self, name: str) -> Split:
        return Split(self, name)

    def check_bundle(self) -> None:
        if not (self.settings.bundle_root / "configs" / "inference.json").is_file():
            raise InputError(
                self.settings.bundle_root, "is no bundle", "Set bundle_root to the folder that holds configs/"
            )

    def is_done(self) -> bool:
        """Whether its folder holds the finished model of these very settings and data."""
        ranks.once(lambda: self._place.check_root(overwrite=self.settings.overwrite))
        record = ranks.once(lambda: self._place.finished_with(self.recorded))
        return record is not None and record.data == self.fingerprint

    def take_checkpoint(self) -> dict[str, Any] | None:
        """The checkpoint to carry on from, if there is one."""
        state = read_checkpoint(self.folder) if self._resumes else None
        if state and state["data"] != self.fingerprint:
            if not self.settings.overwrite:
                raise self.another_run("other data")
            state = None
        ranks.once(self._place.begin)
        return state

    def another_run(self, difference: str) -> InputError:
        return another_run(self.folder, difference)

    def diverged(self, step: int, what: str) -> InputError:
        cause = f"training stopped at step {step}, because {what} is not finite; the last checkpoint is kept"
        return InputError(self.folder, cause, "Check the scans' values, and run again with a lower learning_rate")

    def provenance(self) -> Provenance:
        seed, settings = self.settings.seed, self.recorded
        return Provenance(
            seed=seed,
            data=self.fingerprint,
            ranks=ranks.size(),
            settings=settings,
            versions=versions(),
            has_dataset=not self.simulated,
        )

    def finish(self) -> None:
        ranks.once(self._place.finish)

    def close(self) -> None:
        self.cleanup.close()

    def _source_digest(self) -> str | None:
        if not isinstance(source := self.settings.init_from, Path):
            return source
        is_classifier(source)  # refuses what is no model
        if source.resolve() == self.folder.resolve():
            raise InputError(source, "would be replaced by the model that starts from it", "Choose another folder")
        return hashlib.sha256((source / WEIGHTS_FILE).read_bytes()).hexdigest()[:32]

    @cached_property
    def _resumes(self) -> bool:
        """Its first use claims the folder."""
        given = self.settings
        a_demo_again = given.output_dir is None and self.simulated and is_model(self.folder)
        overwrite = given.overwrite or (a_demo_again and is_demo(self.folder))
        return ranks.once(lambda: self._place.claim(self.recorded, self.cleanup, overwrite=overwrite))

    def _claim_folder(self) -> None:
        _ = self._resumes
