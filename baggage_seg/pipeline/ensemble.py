"""Several models as one, and mirror averaging."""

from collections.abc import Sequence
from statistics import fmean

from torch import nn

from baggage_seg.errors import InputError
from baggage_seg.networks.averaging import averaged
from baggage_seg.pipeline.calibration import mean_calibration
from baggage_seg.pipeline.model_folder import ModelPlan, SavedModel


def _traits(plan: ModelPlan) -> dict[str, object]:
    return {
        "kind of network": plan.network.name,
        "kind of intensity": plan.intensity.kind,
        "classes": [entry.values[0] for entry in plan.classes],
        **{name: getattr(plan, name) for name in ("spacing", "window", "factor", "levels", "box_margin")},
        **{f"network's {name}": plan.network.arguments.get(name) for name in ("size", "factor", "pooled_labels")},
    }


def _scale(member: ModelPlan, first: ModelPlan) -> tuple[float, float]:
    """The gain and shift from the first model's values to a member's."""
    ours, theirs = first.intensity, member.intensity
    if ours.kind == "zscore":
        return 1.0, 0.0
    shift = {"soft": ours.centre - theirs.centre, "fixed": theirs.air - ours.air}.get(ours.kind, 0.0)
    return ours.scale / theirs.scale, shift / theirs.scale


def rated_alike(members: Sequence[SavedModel]) -> list[SavedModel]:
    """Those whose confidences mean what the ensemble's will. A judge lowers raw ones, and a calibration maps them."""
    kinds = [(getattr(member.network, "judge", None) is not None, bool(member.plan.calibration)) for member in members]
    return [member for member, kind in zip(members, kinds, strict=True) if kind == max(kinds)]


def join(members: Sequence[SavedModel], *, mirror: bool) -> tuple[ModelPlan, nn.Module]:
    """The first member's plan with the mean of the calibrations and limits, and the network that averages them."""
    plans, first = [member.plan for member in members], members[0]
    if len(members) == 1 and not mirror:
        return first.plan, first.network
    for member in members:
        for name, value in _traits(member.plan).items():
            if value != (wanted := _traits(first.plan)[name]):
                cause = f"has {name} {value}, where {first.folder} has {wanted}"
                raise InputError(member.folder, cause, "Join only models that were trained alike")
        if mirror and not member.plan.augmentation.mirror:
            raise InputError(member.folder, "was not trained on mirror images", "Leave out --mirror")
    alike = [member.plan for member in rated_alike(members)]
    calibrations = [plan.calibration for plan in alike if plan.calibration]
    changes = {
        "calibration": mean_calibration(calibrations) if calibrations else None,
        "min_confidence": round(fmean(plan.min_confidence or 0 for plan in alike), 4),
        "min_volume": min(plan.min_volume for plan in plans),
        "simulated": all(plan.simulated for plan in plans),
    }
    networks, scales = [member.network for member in members], [_scale(plan, first.plan) for plan in plans]
    return first.plan.model_copy(update=changes), averaged(networks, scales, levels=first.plan.levels, mirror=mirror)
