"""A training run on scans."""

import logging
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from baggage_seg import ranks
from baggage_seg.data.documents import UserText
from baggage_seg.data.plan import PLAN_FILE, Plan
from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.data.store import INDEX_FILE, Index, Layout, Store, StoredCase, is_store
from baggage_seg.engines.checkpoint_file import CHECKPOINT_FILE, read_checkpoint
from baggage_seg.engines.run import Run, RunSettings
from baggage_seg.engines.starting_point import CASCADE_PLAN, MIN_BAG_LENGTH, is_baggage, make_cascade_plan
from baggage_seg.errors import InputError
from baggage_seg.pipeline.calibration import Calibration
from baggage_seg.pipeline.model_folder import SHIPPED, ModelPlan, is_classifier, is_simulated, read_plan
from baggage_seg.pipeline.simulation import simulate_store

logger = logging.getLogger(__name__)
LEARNING_RATE, CASCADE_LEARNING_RATE, FINE_TUNING_RATE = 0.015, 0.008, 0.0005
MIN_CALIBRATION_SCANS = 30  # with fewer validation scans, a fine-tuned cascade keeps its source's operating point


class Settings(RunSettings):
    unlabelled_clean: bool
    groups: UserText | None
    simulated_bags: PositiveInt
    simulated_shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    instance_cascade: bool | None = False


class TrainingRun(Run):
    """Raw data is prepared into a hidden folder inside the model's, which is removed when the model is finished."""

    settings: Settings

    def __init__(self, **settings: Any) -> None:
        super().__init__(Settings.checked(settings, "the bundle's settings"))

    @property
    def _measured(self) -> Plan:
        return Plan() if self.simulated else self.store.plan

    @cached_property
    def uses_cascade(self) -> bool:
        """Whether the network is the instance cascade: by default, if training starts from one."""
        given = self.settings
        if given.instance_cascade is False or self.recorded.get("network_def"):  # recorded if it names a class
            return False
        if given.instance_cascade:
            return True
        if (self.folder / CHECKPOINT_FILE).exists() and self._resumes and (checkpoint := read_checkpoint(self.folder)):
            return any(name.startswith("fusion.") for name in checkpoint["network"])
        if source := super().source:
            return not is_classifier(source) and bool(read_plan(source).object_types)
        if given.init_from or not read_plan(SHIPPED).object_types:
            return False
        return max(given.simulated_shape) >= MIN_BAG_LENGTH if self.simulated else is_baggage(self.store)

    @property
    def source(self) -> Path | None:
        return SHIPPED if self.settings.init_from is None and self.uses_cascade else super().source

    @cached_property
    def pretrained_plan(self) -> ModelPlan | None:
        """The plan of the instance cascade that this run fine-tunes."""
        plan = read_plan(self.source) if self.uses_cascade and self.source else None
        return plan if plan and plan.object_types else None

    @property
    def learning_rate(self) -> float:
        default = FINE_TUNING_RATE if self.pretrained_plan else CASCADE_LEARNING_RATE
        return self.settings.learning_rate or (default if self.uses_cascade else LEARNING_RATE)

    @property
    def inherited_calibration(self) -> Calibration | None:
        source = self.pretrained_plan
        if source and (self.simulated or len(self.split("validation")) < MIN_CALIBRATION_SCANS):
            return source.calibration
        return None

    @property
    def sees_only_simulated_bags(self) -> bool:
        return (self.simulated or self.store.is_simulated) and (self.source is None or is_simulated(self.source))

    @cached_property
    def _unchanged_plan(self) -> Plan:
        if not self.uses_cascade:
            return self._measured
        if (kind := self._measured.intensity.kind) != "dense":
            cause = f"was trained on CT of dense objects, but the dataset's intensity is of the kind {kind}"
            raise InputError(self.source, cause, "Train without --from")
        source = self.pretrained_plan
        plan = make_cascade_plan(
            self._measured, source or CASCADE_PLAN, [] if self.simulated else self.store.cases("train")
        )
        if source and self.inherited_calibration and plan.min_confidence is None:
            return plan.model_copy(update={"min_confidence": source.min_confidence})
        return plan

    @cached_property
    def plan(self) -> Plan:
        return self._unchanged_plan.changed(self.settings.plan_changes)

    @property
    def store(self) -> Store:
        self._claim_folder()
        return self._store

    @cached_property
    def _store(self) -> Store:
        given, scratch = self.settings, self._place.prepared
        if given.dataset_dir is not None and is_store(given.dataset_dir):
            if given.groups or given.unlabelled_clean:
                raise InputError(given.dataset_dir, "is prepared and split already", "Give such options to prepare")
            return Store(given.dataset_dir)
        if given.dataset_dir is not None:
            if (self.folder / CHECKPOINT_FILE).exists() and not given.overwrite and is_store(scratch / "scans"):
                earlier = Index.read(scratch / "scans" / INDEX_FILE)
                if earlier.layout and earlier.format_version < 3:  # preparing again could change its classes or splits
                    return Store(scratch / "scans")
            options = Preparation(unlabelled_clean=given.unlabelled_clean, groups=given.groups, seed=given.seed)
            return prepare(given.dataset_dir, scratch / "scans", options)
        logger.warning(
            "No dataset_dir was given: training on %d simulated bags. The model will be unfit for real ones.",
            given.simulated_bags,
        )
        folder = scratch / "_".join(map(str, ("bags", given.simulated_bags, given.seed, *given.simulated_shape)))
        with suppress(InputError):  # an earlier start may have made them all
            return ranks.once(lambda: Store(folder))
        return simulate_store(folder, count=given.simulated_bags, seed=given.seed, shape=given.simulated_shape)

    def items(self, split: str) -> list[StoredCase]:
        return self.store.named(self._splits[split])

    def split_names(self) -> dict[str, list[str]]:
        return self._splits

    @cached_property
    def _splits(self) -> dict[str, list[str]]:
        given = self.settings
        return self.store.fold(given.fold or 0, given.folds) if given.folds else self.store.index.splits

    def _fingerprint(self) -> str:
        return self._store.fingerprint()

    def check_changes(self, *, pooled: bool) -> None:
        """``plan_changes`` may not touch what the stored cases depend on. The paper's pyramids need no pooled level."""
        wanted, stored = Layout.of(self.plan), Layout.of(self._unchanged_plan)
        if (wanted.spacing, wanted.classes) != (stored.spacing, stored.classes) or (pooled and wanted != stored):
            remedy = f"Run prepare, edit its {PLAN_FILE} and prepare again"
            raise InputError(
                "plan_changes", "cannot change the spacing, classes, levels or factor of stored data", remedy
            )
