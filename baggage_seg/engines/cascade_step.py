"""The instance cascade's training step: the forward pass of inference on a crop, and a loss for each stage."""

from typing import Any

import torch
from monai.engines import PrepareBatch
from monai.inferers import Inferer
from torch import nn
from torch.nn import functional as F

from baggage_seg.engines.stages import (
    compute_dice_loss,
    compute_entropy,
    compute_window_loss,
    raise_fractions,
    sample_context,
)
from baggage_seg.networks import InstanceCascade, mixed_precision
from baggage_seg.networks.instance_cascade import CandidatePrediction
from baggage_seg.networks.precision import BatchNorm

INPUTS = ("windows", "window_points")
CONTACT_WEIGHT = 3.0  # a missed contact merges two objects, while a false one seldom splits an object


class PrepareCascade(PrepareBatch):
    """Splits a batch of ``InstanceCropSampler`` into what ``CascadeInferer`` and ``CascadeLoss`` take."""

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        batch = {key: value.to(device, non_blocking=non_blocking) for key, value in batchdata.items()}
        image, inputs = batch.pop("image"), tuple(batch.pop(key) for key in INPUTS)
        return image, batch, inputs, {}


class CascadeInferer(Inferer):
    """Returns the ``CoarsePrediction`` under ``coarse``, and the logits of the windows under ``fine``.

    Args:
        views: The instances that are classified in each crop.
        freeze_norms: Keep the batch norms' statistics, as fine-tuning with batches of one or two crops must.
    """

    def __init__(self, views: int, freeze_norms: bool = False) -> None:
        self.views, self.freeze_norms = views, freeze_norms

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        assert isinstance(network, InstanceCascade)
        for module in network.modules() if self.freeze_norms else ():
            if isinstance(module, BatchNorm):
                module.eval()
        windows, rims = args
        with mixed_precision(inputs.device):
            prediction = network.predict_coarse(inputs, self.views)
            fine = network.refine(windows.flatten(0, 1), sample_context(prediction.logits, rims))
        return {"coarse": prediction, "fine": fine.float()}


def _compute_weighted_mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1e-6)


class CascadeLoss(nn.Module):
    """The sum of the stages' losses. A target that a scan lacks, such as a stored case's instances, has no weight.

    ``terms`` holds the latest value of each summand.
    """

    def __init__(self, coarse_entropy_weight: float = 10.0) -> None:
        super().__init__()
        self.coarse_entropy_weight = coarse_entropy_weight
        self.terms: dict[str, torch.Tensor] = {}

    def forward(self, predictions: dict[str, Any], targets: dict[str, torch.Tensor]) -> torch.Tensor:
        prediction, fractions = predictions["coarse"], raise_fractions(targets["label"])
        has_classes, has_instances = targets["has_classes"].float(), targets["has_instances"].float()
        coarse, grouping = prediction.coarse_logits, targets["grouping"].float()
        entropy = _compute_weighted_mean(compute_entropy(coarse, fractions), has_classes[:, None])
        grouping_entropy = F.binary_cross_entropy_with_logits(prediction.grouping_logits, grouping, reduction="none")
        grouping_entropy = grouping_entropy * (1 + CONTACT_WEIGHT * (grouping[:, :1] - grouping))
        window_losses = compute_window_loss(predictions["fine"], targets["window_labels"], has_classes)
        terms = {
            "coarse": self.coarse_entropy_weight * entropy + compute_dice_loss(coarse, fractions, has_classes),
            "grouping": self.coarse_entropy_weight
            * _compute_weighted_mean(grouping_entropy.flatten(1).mean(1), has_instances),
            "fine": _compute_weighted_mean(window_losses, has_classes),
        } | _compute_candidate_losses(prediction.candidates, fractions, targets)
        self.terms = {name: term.detach() for name, term in terms.items()}
        return torch.stack(list(terms.values())).sum()


def _compute_candidate_losses(
    candidates: CandidatePrediction, fractions: torch.Tensor, targets: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    instances, frames, type_count = candidates.instances, candidates.frames, candidates.type_logits.shape[1]
    view_count = len(instances.sizes)
    # A repeated view has no voxels of its own, and so no weight.
    sizes = instances.ids.bincount(minlength=view_count)
    weights = sizes.clamp(max=1000).sqrt()
    has_classes = targets["has_classes"].repeat_interleave(view_count // len(fractions))
    voxel_fractions, view_fractions = instances.gather(fractions), frames.sample(fractions)
    is_object = instances.gather(targets["grouping"])[:, :1] | ~targets["has_instances"][instances.voxels[:, :1]]
    object_fractions = instances.compute_means(is_object.float()).clamp(min=1e-6)
    instance_fractions = instances.compute_means(voxel_fractions * is_object) / object_fractions
    types = instances.gather(targets["types"]) == torch.arange(type_count, device=fractions.device)
    type_fractions = instances.compute_means((types & is_object).float()) / object_fractions
    type_entropy = F.cross_entropy(candidates.type_logits, type_fractions, reduction="none")
    class_weights = weights * has_classes
    view_entropy = compute_entropy(candidates.view_logits, view_fractions).mean(1)
    class_entropy = compute_entropy(candidates.class_logits[..., None], instance_fractions[..., None])[:, 0]
    fused_entropy = compute_entropy(candidates.fused_logits[..., None], voxel_fractions[..., None])[:, 0]
    return {
        "views": 5 * _compute_weighted_mean(view_entropy, class_weights)
        + compute_dice_loss(candidates.view_logits, view_fractions, (class_weights > 0).float()),
        "classes": _compute_weighted_mean(class_entropy, class_weights),
        "types": _compute_weighted_mean(type_entropy, weights * (type_fractions.sum(1) > 0)) / 2,
        "fusion": _compute_weighted_mean(fused_entropy, (class_weights / sizes.clamp(min=1))[instances.ids]),
    }
