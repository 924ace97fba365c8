"""The default network and sampler that follow from a plan."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import nn

from baggage_seg.data.documents import Document
from baggage_seg.data.plan import Plan
from baggage_seg.errors import InputError
from baggage_seg.networks import HiLoLocalONet, HiLoUNet, InstanceCascade, LocalONet, ResidualUNet, channels_for
from baggage_seg.networks.global_onet import LEAST_SIDE, SuperResolutionONet
from baggage_seg.transforms import PointDraw, PoseRange, RandGuidedCropd
from baggage_seg.transforms.insertion import Insertion

STEP_CELLS = 2 * 64 * 40 * 64
TUMBLE = 0.2
MOST_WORKERS = 14
PieceSide = Annotated[int, Field(ge=LEAST_SIDE, le=256)]


def _strides(sides: Sequence[int], spacing: Sequence[float], count: int) -> list[list[int]]:
    """Halve each axis that divides evenly, keeps four cells, and is not already much coarser than the finest."""
    size, step, strides = np.array(sides), np.array(spacing, float), []
    for _ in range(count):
        stride = np.where((size % 2 == 0) & (size >= 8) & (step < 2 * step.min()), 2, 1)
        strides.append(stride.tolist())
        size, step = size // stride, step * stride
    return strides


def _ends(plan: Plan) -> dict[str, Any]:
    return {"out_channels": channels_for(len(plan.classes)), "knee": plan.intensity.knee}


def _guide(plan: Plan) -> dict[str, Any]:
    """The arguments of the shared coarse level."""
    if plan.levels > 2 or np.mod(plan.window, plan.cell).any():
        cause = "the default network takes one or two levels, and a window that is a multiple of the factor"
        raise InputError("plan", cause, "Correct the plan, or train the paper's network")
    strides = _strides(plan.crop, plan.cell_spacing, 3)
    return {
        "factor": plan.cell,
        "coarse": {"in_channels": 1, "channels": (32, 64, 96), "strides": strides, "depths": (1, 3, 4), **_ends(plan)},
        "judge": {"wide": (32, 48, 64, 80), "close": (16, 32)} if plan.judges_things else None,
    }


def _window_unet(plan: Plan) -> dict[str, Any]:
    strides = _strides(plan.window, plan.spacing, 2)
    return {
        "in_channels": 1 + len(plan.classes),
        "channels": [16, 32],
        "strides": strides,
        "depths": [0, 2],
        **_ends(plan),
    }


def _build_instance_cascade(plan: Plan) -> InstanceCascade:
    coarse = {"channels": [32, 64, 128], "strides": [[2, 2, 2]] * 3, "depths": [2, 3, 5]}
    classifier = {"channels": [32, 48, 96, 128], "strides": [[2, 2, 2]] * 4, "depths": [1, 2, 3, 2], "width": 192}
    return InstanceCascade(
        factor=plan.factor,
        coarse={"in_channels": 1, **coarse, **_ends(plan)},
        fine=_window_unet(plan),
        classifier={"type_count": len(plan.object_types), **classifier, **_ends(plan)},
        view=(16, 40, 56),
        fusion_width=32,
    )


def default_network(plan: Plan) -> nn.Module:
    """The instance cascade for baggage, one U-Net for scans that fit a window, and otherwise ``HiLoUNet``."""
    if plan.object_types:
        return _build_instance_cascade(plan)
    if plan.levels == 1:
        strides = _strides(np.gcd(plan.crop, plan.window).tolist(), plan.spacing, 3)
        return ResidualUNet(in_channels=1, channels=(32, 64, 96), strides=strides, depths=(2, 2, 2), **_ends(plan))
    return HiLoUNet(fine=_window_unet(plan), **_guide(plan))


def default_hilo_onet(plan: Plan) -> HiLoLocalONet:
    encoder = _window_unet(plan)
    fine = {"out_channels": encoder.pop("out_channels"), "encoder": encoder, "width": 16, "blocks": 1}
    return HiLoLocalONet(fine=fine, **_guide(plan))


def default_onet(plan: Plan, *, pooled_labels: bool = False) -> LocalONet:
    fine = {"classes": len(plan.classes), "width": 48, "blocks": 2, **_ends(plan)}
    return LocalONet(fine=fine, pooled_labels=pooled_labels, **_guide(plan))


class _Variant(Document):
    concatenate: bool
    conditional: bool
    wide: bool
    pooled_labels: bool
    size: tuple[PieceSide, PieceSide, PieceSide]


def paper_onet(plan: Plan, **settings: Any) -> SuperResolutionONet:
    """From a bundle's settings, where ``false`` may be text."""
    variant = _Variant.checked(settings, "the bundle's settings")
    if not (variant.concatenate or variant.conditional):
        raise InputError("concatenate and conditional", "are both off, so the decoder would see no scan", "Set one")
    return SuperResolutionONet(**variant.model_dump(), out_channels=channels_for(len(plan.classes)))


def default_sampler(
    plan: Plan, *, windows: int = 3, portraits: int = 8, points: PointDraw | None = None
) -> RandGuidedCropd:
    if not isinstance(portraits, int) or portraits < 1:
        raise InputError("portraits", f"{portraits!r} is no number of portraits", "Give 1 or more")
    changes = plan.augmentation
    poses = PoseRange(changes.degrees, changes.zoom, changes.mirror, plan.cell_spacing)
    tumbling, flat = replace(poses, tumble=TUMBLE), plan.lays_flat
    return RandGuidedCropd(
        plan.crop,
        factor=plan.cell,
        window=plan.window,
        windows=windows if plan.levels > 1 else int(points is not None),
        poses=poses,
        gain=changes.gain,
        shift=changes.shift,
        warp=changes.warp,
        sharp=changes.sharp,
        insertions=changes.insertions,
        # New threats differ from the known ones more than new belongings do, and must be noticed in any pose.
        threats=Insertion(
            replace(tumbling, zoom=changes.insertion_zoom), density=0.3, light_end=0.25, flat=0.35 * flat
        ),
        harmless=Insertion(tumbling, density=0.15, light_end=0.1, flat=0.5 * flat),
        floor=plan.intensity.solid or 0.0,
        portraits=portraits * plan.judges_things,
        points=points,
    )


def default_parts(plan: Plan, device: str | torch.device) -> int:
    """The parts of a batch that run side by side."""
    return 2 if plan.levels > 1 and torch.device(device).type == "cpu" else 1


def default_batch_size(plan: Plan, device: str | torch.device = "cpu") -> int:
    """A GPU takes a larger batch in the same time."""
    times = default_parts(plan, device) if torch.device(device).type == "cpu" else 4
    if plan.object_types:
        return 2 if torch.device(device).type == "cpu" else 8
    return min(max(STEP_CELLS // math.prod(plan.crop), 2), 16) * times


def default_workers(device: str | torch.device) -> int:
    """None on a CPU, where they would take cores from the network."""
    return 0 if torch.device(device).type == "cpu" else min(max((os.cpu_count() or 1) - 2, 0), MOST_WORKERS)
