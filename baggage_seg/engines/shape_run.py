"""A training run on shapes."""

import logging
from functools import cached_property
from typing import Any

from pydantic import Field, PositiveInt

from baggage_seg.data.shape_files import read_shape_set
from baggage_seg.data.shape_plan import GridSide, ShapePlan, plan_shapes
from baggage_seg.data.shape_sets import Shapes, ShapeSet
from baggage_seg.data.store import Store, is_store
from baggage_seg.engines.run import Run, RunSettings
from baggage_seg.errors import InputError
from baggage_seg.pipeline.object_sets import objects_of_store, simulated_objects, simulated_plan
from baggage_seg.transforms.object_grids import GRID

logger = logging.getLogger(__name__)


class ShapeSettings(RunSettings):
    grid: GridSide | None
    validation: float = Field(gt=0, le=0.5)
    simulated_objects: PositiveInt


class ShapeRun(Run):
    """Its data is a set of shapes, or the objects of a prepared dataset of scans, or simulated objects."""

    settings: ShapeSettings
    demo_name = "demo_namer"

    def __init__(self, **settings: Any) -> None:
        super().__init__(ShapeSettings.checked(settings, "the bundle's settings"))

    @cached_property
    def _shapes(self) -> ShapeSet:
        given = self.settings
        if given.dataset_dir is None:
            logger.warning("No dataset_dir was given: training on %d simulated objects.", given.simulated_objects)
            return simulated_objects(given.simulated_objects, seed=given.seed, grid=given.grid or GRID)
        if is_store(given.dataset_dir):
            return objects_of_store(Store(given.dataset_dir), grid=given.grid or GRID)
        return read_shape_set(given.dataset_dir, given.grid)

    @cached_property
    def _splits(self) -> dict[str, Shapes]:
        self._claim_folder()
        given, shapes, source = self.settings, self._shapes, self.settings.dataset_dir or "simulated_objects"
        # The same cut for every seed, so that the members of an ensemble share their validation shapes.
        train, validation = (
            shapes.train.fold(given.fold or 0, given.folds)
            if given.folds
            else shapes.train.cut(given.validation, seed=0)
        )
        if len(set(train.labels)) < 2 or "" in train.labels or not len(validation):
            raise InputError(
                source, "has too few labelled training shapes", "Give two classes or more, of two shapes or more"
            )
        return {"train": train, "validation": validation, "test": shapes.test.labelled()}

    @cached_property
    def plan(self) -> ShapePlan:
        given = self.settings
        if given.dataset_dir is None:
            measured = simulated_plan(given.grid or GRID)
        else:
            measured = plan_shapes(self.items("train"), given.dataset_dir, from_scans=self._shapes.from_scans)
        if fixed := {"classes", "grid", "from_scans"} & set(given.plan_changes):
            raise InputError("plan_changes", f"cannot change the data's {min(fixed)}", "Leave it out")
        return measured.changed(given.plan_changes)

    def items(self, split: str) -> Shapes:
        return self._splits[split]

    def split_names(self) -> dict[str, list[str]]:
        return {"validation": self.items("validation").names.tolist()}

    def _fingerprint(self) -> str:
        return self._shapes.fingerprint()
