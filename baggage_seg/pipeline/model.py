"""A trained model, ready to judge scans."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn

from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.data.store import StoredCase
from baggage_seg.errors import InputError
from baggage_seg.inferers import sift_objects
from baggage_seg.inferers.sliding_pyramid import SlidingPyramidInferer
from baggage_seg.io import Grid, Volume, as_volume
from baggage_seg.io.mapped import mapping_files
from baggage_seg.metrics.boxes import PAPER_MARGIN
from baggage_seg.networks import channels_for, checked_device, frozen
from baggage_seg.pipeline.ensemble import join, rated_alike
from baggage_seg.pipeline.folds import with_folds
from baggage_seg.pipeline.model_folder import (
    SHIPPED,
    SHIPPED_NAME,
    ModelPlan,
    SavedModel,
    digest,
    is_model,
    named_folder,
)
from baggage_seg.pipeline.naming import NAMER_FOLDER, Namer, look_up_types
from baggage_seg.pipeline.planned_inferer import ScanInferer, planned_inferer
from baggage_seg.pipeline.scan_validation import ScanValidation, find_detection_failure, validate_scan
from baggage_seg.pipeline.segmentation import Segmentation
from baggage_seg.report.verdict import Finding, voxel_volume
from baggage_seg.transforms.padding import replace_padding
from baggage_seg.transforms.regions import Box, occupied_boxes, widened
from baggage_seg.transforms.resampling import Reframing
from baggage_seg.transforms.scaling import Scaling

logger = logging.getLogger(__name__)


class Model:
    """``identity`` changes whenever the weights, the plan or the options do. ``first_stage`` is a box model."""

    def __init__(
        self,
        plan: ModelPlan,
        network: nn.Module,
        *,
        device: str | torch.device | None = None,
        inferer: ScanInferer | None = None,
        first_stage: Model | None = None,
        namer: Namer | None = None,
        identity: str = "",
        name: str = "",
        digest: str = "",
    ) -> None:
        self.plan, self.device, self.identity = plan, checked_device(device), identity
        self.network = frozen(network, self.device)
        self.inferer = inferer or planned_inferer(plan)
        self.first_stage, self.namer, self.name, self.digest = first_stage, namer, name, digest
        self.detection_failure: InputError | None = None  # set if the model detected nothing in validation

    @classmethod
    def load(
        cls,
        *folders: str | PathLike[str],
        device: str | torch.device | None = None,
        mirror: bool = False,
        min_confidence: float | None = None,
        detection_rate: float | None = None,
        boxes: str | PathLike[str] | None = None,
        names: str | PathLike[str] | None = None,
        network: nn.Module | None = None,
        inferer: ScanInferer | None = None,
    ) -> Model:
        """See ``baggage_seg.load``. ``network`` and ``inferer`` replace those that follow from one model's plan."""
        members = [SavedModel.read(folder, network) for folder in with_folds(folders)]
        plan, network = join(members, mirror=mirror)
        if detection_rate is not None:
            if min_confidence is not None:
                raise InputError("detection rate", "was given beside a least confidence", "Give one of the two")
            min_confidence = round(fmean(member.limit_for(detection_rate) for member in rated_alike(members)), 4)
        if min_confidence is not None:
            if not 0 <= min_confidence <= 1:
                raise InputError("min confidence", f"{min_confidence:g} is no probability", "Give it like 0.5")
            plan = plan.model_copy(update={"min_confidence": min_confidence})
        first = None if boxes is None else cls.load(boxes, device=device)
        if names is None and is_model(beside := named_folder(folders[0]) / NAMER_FOLDER):
            names = beside
        namer = None if names is None else Namer.load(Path(names), device)
        parts = [digest(member.folder, member.plan) for member in members]
        name = "+".join(SHIPPED_NAME if m.folder == SHIPPED else m.folder.resolve().name for m in members)
        provenance: dict[str, Any] = {"name": name, "digest": "+".join(parts)}
        parts += [digest(Path(names), namer.classifier.plan)] if namer and names else []
        identity = f"{parts} {mirror} {plan.min_confidence} {first and first.identity}"
        model = cls(
            plan,
            network,
            device=device,
            inferer=inferer,
            first_stage=first,
            namer=namer,
            identity=identity,
            **provenance,
        )
        failures = (find_detection_failure(member, plan.min_confidence or 0.0) for member in members)
        model.detection_failure = next(filter(None, failures), None)
        if first and first.plan.box_margin is None:
            raise InputError(boxes, "is no box model", "Give one that `baggage-seg train --bundle onet_box` wrote")
        if first and not isinstance(model.inferer, SlidingPyramidInferer):
            raise InputError(members[0].folder, "has no windows for boxes to choose", "Leave out --boxes")
        if not model._fits_plan():
            cause = "does not fit its network in window, levels or classes"
            raise InputError(members[0].folder / PLAN_FILE, cause, "Undo the edit, or train again with it")
        if any(member.folder == SHIPPED for member in members):
            logger.warning("The demo model has seen only simulated bags. Do not screen real ones with it.")
        return model

    @torch.no_grad()
    def _fits_plan(self) -> bool:
        try:
            logits = self.inferer(torch.zeros(1, 1, 1, 1, 1, device=self.device), self.network)
        except ValueError, RuntimeError:
            return False
        return logits.shape[1] == channels_for(len(self.plan.classes))

    def segment(self, scan: Any, *, spacing: tuple[float, ...] | None = None, dense: bool = False) -> Segmentation:
        """Judge a path, a (z, y, x) array, a ``MetaTensor``, or a SimpleITK or ITK image.

        Args:
            spacing: (x, y, z) millimetres, in place of the scan's own. An array is taken to have the model's. So
                is a file that states none, but it is then not called clear.
            dense: Visit every window or ask every voxel, not only those that a first stage picks.

        Raises:
            InputError: If the scan cannot be read or judged. It is then never called clear.
        """
        name = scan if isinstance(scan, str | PathLike) else f"the {type(scan).__name__}"
        with mapping_files():
            volume = as_volume(scan, spacing=spacing)
            is_array = not isinstance(scan, str | PathLike | Volume)
            return replace(self.segment_volume(volume, name, dense=dense, is_array=is_array), source=scan)

    def segment_volume(
        self, volume: Volume, name: object, *, dense: bool = False, is_array: bool = False
    ) -> Segmentation:
        """For a scan that is read already. Errors call it ``name``. An array needs no spacing to be called clear."""
        began = time.perf_counter()
        found = self._segment(volume, name, dense, is_array)
        return replace(found, seconds=time.perf_counter() - began, source=volume)

    def validate(self, volume: Volume, name: object, *, is_array: bool = False) -> ScanValidation:
        """The one validation stage: what rejects the scan, and what prevents the verdict ``clear``."""
        return validate_scan(self.plan, volume, name, is_array=is_array, model_error=self.detection_failure)

    def _segment(self, volume: Volume, name: object, dense: bool, is_array: bool) -> Segmentation:
        plan, validation = self.plan, self.validate(volume, name, is_array=is_array)
        if validation.rejections:
            raise validation.rejections[0].detached()
        grid, frame, levels = validation.grid, validation.frame, validation.levels
        scaling = plan.intensity.scaling(levels)
        if levels.padding is not None and plan.intensity.kind != "zscore":
            volume = replace(volume, array=replace_padding(volume.array, levels.padding, levels.air))
        inferer = self.inferer.exhaustive() if dense else self.inferer
        if self.first_stage and not dense and isinstance(inferer, SlidingPyramidInferer):
            inferer = inferer.within(self.first_stage._boxes(replace(volume, grid=grid), name, frame, is_array))
        naming = self.namer and partial(self.namer, volume.array, plan.intensity.air_of(scaling), grid.spacing[::-1])
        try:
            found = self.judge(frame.image(volume.array), scaling, grid, frame, inferer, naming)
        except FloatingPointError as error:
            raise InputError(name, f"cannot be judged: {error}", "Check the scan's values and the model") from error
        if not found.objects and validation.clear_blockers:
            raise validation.clear_blockers[0].detached()
        return found

    def _boxes(self, volume: Volume, name: object, frame: Reframing, is_array: bool) -> list[Box]:
        """What this box model finds, in another model's frame."""
        found = frame.labels(self._segment(volume, name, dense=False, is_array=is_array).array)
        margin = max(self.plan.box_margin or 0, PAPER_MARGIN)
        return [widened(box, margin, found.shape) for box in occupied_boxes(found)]

    def judge_case(self, case: StoredCase, box: Box | None = None) -> Segmentation:
        """Segment a prepared case, or only a box cut out of it."""
        image, scaling = case.array("image")[box or ...], self.plan.intensity.scaling(case.record().levels)
        grid = Grid(image.shape[::-1], case.layout.spacing[::-1])
        frame = Reframing.of(grid, self.plan.spacing)
        return self.judge(frame.image(image), scaling, grid, frame, self.inferer)

    def judge(
        self,
        image: np.ndarray,
        scaling: Scaling,
        grid: Grid,
        frame: Reframing,
        inferer: ScanInferer,
        naming: Callable[..., Sequence[tuple[str | None, float | None]]] | None = None,
    ) -> Segmentation:
        """Segment an image that ``frame`` brought from ``grid`` onto the model's axes and spacing."""
        plan = self.plan
        labels = inferer.labels(image, self.network, scaling=scaling, device=self.device)
        mask, confidence, within = frame.back(labels.mask, labels.confidence, labels.box)
        limit, calibration, voxel = plan.min_confidence or 0.0, plan.calibration, voxel_volume(grid)
        kept, rejected = sift_objects(
            mask,
            confidence,
            min_voxels=plan.min_volume / voxel,
            min_confidence=limit,
            calibrate=(lambda means, sizes: calibration(means, sizes * voxel)) if calibration else None,
            within=within,
        )
        objects = [
            Finding.on(
                grid,
                part.box,
                name=plan.classes[part.value - 1].name,
                value=plan.classes[part.value - 1].values[0],
                voxels=part.voxels,
                confidence=part.confidence,
            )
            for part in kept
        ]
        if not naming and labels.types:
            naming = partial(look_up_types, labels.types, frame, plan)
        for n, (kind, probability) in enumerate(naming([part.runs for part in kept]) if naming else ()):
            objects[n] = replace(objects[n], kind=kind, kind_probability=probability)
        mask = plan.to_mask_values(mask)
        return Segmentation(
            mask,
            grid,
            objects,
            rejected,
            labels.windows,
            limit,
            shades=Volume(confidence, grid, occupied=within),
            classes={entry.values[0]: entry.name for entry in plan.classes},
            simulated=plan.simulated,
            densities=plan.intensity.densities(scaling),
            queries=labels.queries,
            box_margin=plan.box_margin,
            model_name=self.name,
            model_digest=self.digest,
        )
