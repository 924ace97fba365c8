"""The network for baggage: it groups the scan into instances, classifies each candidate, and fuses the results."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.grouping import Instances, group_instances
from baggage_seg.networks.instance_views import ViewFrames
from baggage_seg.networks.logits import class_probabilities
from baggage_seg.networks.shared_coarse import SharedCoarse
from baggage_seg.networks.unet import ResidualUNet, SubpixelConv3d, start_as_background

OVERSAMPLING = 2  # voxels of the classifier's input along each side of a coarse voxel
# These bound the computation. A coarse voxel that they exclude keeps the coarse stage's own logit.
MIN_PROBABILITY, MIN_CANDIDATE_SIZE, MAX_CANDIDATES = 0.03, 8, 12
EXPLORATION = 1.5  # standard deviation of the noise on the candidates' priorities in training


class GroupingUNet(ResidualUNet):
    """A coarse stage that also predicts where objects are, and where they touch no other object."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.grouping = SubpixelConv3d(arguments["channels"][0], 2, arguments["strides"][0], bias=True)

    def predict_grouping(self, pooled: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The class logits, and the ``(batch, 2, z, y, x)`` logits of foreground and of instance seeds."""
        features = self.extract_features(pooled)[0]
        assert self.head is not None
        return self.head(features), self.grouping(features)


class InstanceClassifier(nn.Module):
    """Takes ``(views, 3, ...)`` channels of intensity, instance mask and log zoom.

    Returns class logits for each coarse voxel of a view, class logits for its instance, and object-type logits.
    """

    def __init__(self, *, out_channels: int, type_count: int, width: int, **unet: Any) -> None:
        super().__init__()
        self.unet = ResidualUNet(in_channels=3, out_channels=None, **unet)
        first, *_, last = unet["channels"]
        self.voxel_head = nn.Conv3d(first, out_channels, 1)
        self.neck = nn.Sequential(nn.Linear(2 * last + first, width), nn.LayerNorm(width), nn.SiLU())
        self.class_head, self.type_head = nn.Linear(width, out_channels), nn.Linear(width, type_count)
        start_as_background(self.voxel_head.bias)

    def forward(self, views: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        features, deepest = self.unet.extract_features(views)
        mask, axes = views[:, 1:2, ::OVERSAMPLING, ::OVERSAMPLING, ::OVERSAMPLING].to(features.dtype), (2, 3, 4)
        within_mask = (features * mask).sum(axes) / (mask.sum(axes) + 1)
        embedding = self.neck(torch.cat([within_mask, deepest.mean(axes), deepest.amax(axes)], 1))
        return self.voxel_head(features), self.class_head(embedding), self.type_head(embedding)


class ScoreFusion(nn.Module):
    """A multilayer perceptron from all that is known of a coarse voxel to its class logits.

    ``logits`` is ``(n, 5, out_channels)``: the coarse stage's and the classifier's logits at the voxel, the means of
    both over its instance, and the classifier's logits for the instance. ``features`` is ``(n, type_count + 3)``: the
    type probabilities, the grouping probabilities and the log size of the instance.
    """

    def __init__(self, out_channels: int, type_count: int, width: int) -> None:
        super().__init__()
        self.logit_input, self.feature_input = nn.Linear(5 * out_channels, width), nn.Linear(type_count + 3, width)
        self.hidden = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.output = nn.Linear(width, out_channels)
        nn.init.zeros_(self.output.weight)

    def forward(self, logits: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        hidden = self.hidden(self.logit_input(logits.flatten(1).asinh()) + self.feature_input(features))
        return logits[:, :2].mean(1) + self.output(hidden)


class CandidatePrediction(NamedTuple):
    """``fused_logits`` has a row for each voxel of ``instances``, and the other tensors one for each view."""

    instances: Instances
    frames: ViewFrames
    view_logits: torch.Tensor
    class_logits: torch.Tensor
    type_logits: torch.Tensor
    fused_logits: torch.Tensor


class CoarsePrediction(NamedTuple):
    """``logits`` are ``coarse_logits`` with the fused ones on the candidates, and carry no gradient."""

    logits: torch.Tensor
    coarse_logits: torch.Tensor
    grouping_logits: torch.Tensor
    candidates: CandidatePrediction | None


class InstanceModel(SharedCoarse):
    """A network whose context for the fine stage comes from ``predict_coarse``."""

    def predict_coarse(self, image: torch.Tensor) -> CoarsePrediction:
        """``image`` is ``(batch, 1, z, y, x)``, scaled, and pooled by ``factor // OVERSAMPLING``."""
        raise NotImplementedError


class InstanceCascade(InstanceModel):
    """A coarse stage, an instance classifier, their learned fusion and a fine stage, each given by its arguments.

    Args:
        view: The size of the classifier's input in coarse voxels, from the thinnest principal axis to the longest.
    """

    coarse: GroupingUNet

    def __init__(
        self,
        *,
        factor: Sequence[int],
        coarse: Mapping[str, Any],
        fine: Mapping[str, Any],
        classifier: Mapping[str, Any],
        view: Sequence[int],
        fusion_width: int,
    ) -> None:
        first = GroupingUNet(**coarse)
        super().__init__(first, ResidualUNet(**fine), factor=factor, multiple=first.multiple)
        self.view = tuple(view)
        self.classifier = InstanceClassifier(**classifier)
        self.fusion = ScoreFusion(classifier["out_channels"], classifier["type_count"], fusion_width)
        stages = {"coarse": dict(coarse), "fine": dict(fine), "classifier": dict(classifier)}
        self.arguments = {"factor": list(factor), **stages, "view": list(view), "fusion_width": fusion_width}

    def predict_coarse(self, image: torch.Tensor, views_per_scan: int | None = None) -> CoarsePrediction:
        """Training gives ``views_per_scan``. Without it, the batch must hold one scan."""
        image = image.clamp(min=0)
        coarse, grouping = (part.float() for part in self.coarse.predict_grouping(F.avg_pool3d(image, OVERSAMPLING)))
        logits = coarse.detach().clone()
        probability = class_probabilities(logits).sum(1, keepdim=True)
        foreground, seeds = (grouping.detach() > 0).unbind(1)
        if views_per_scan:
            seeds[:, 0, 0, 0] = True  # every scan has an instance, so tensor shapes stay constant
        instances = group_instances(foreground | (probability[:, 0] > MIN_PROBABILITY), seeds)
        ids = _choose_candidates(instances, probability, views_per_scan)
        if not len(ids):
            return CoarsePrediction(logits, coarse, grouping, None)
        candidates = self._score_candidates(image, logits, grouping.detach(), instances, ids)
        batch, z, y, x = candidates.instances.voxels.T
        logits[batch, :, z, y, x] = candidates.fused_logits.detach()
        return CoarsePrediction(logits, coarse, grouping, candidates)

    def _score_candidates(
        self, image: torch.Tensor, coarse: torch.Tensor, grouping: torch.Tensor, instances: Instances, ids: torch.Tensor
    ) -> CandidatePrediction:
        frames, candidates = ViewFrames.fit(instances, ids, self.view), instances.select(ids)
        id_map = coarse.new_zeros(len(coarse), *coarse.shape[2:])
        id_map[tuple(instances.voxels.T)] = instances.ids + 1.0
        masks = (frames.sample(id_map[:, None], mode="nearest") == ids.view(-1, 1, 1, 1, 1) + 1).float()
        masks = F.interpolate(masks, scale_factor=OVERSAMPLING)
        zooms = frames.zooms.log().view(-1, 1, 1, 1, 1).expand_as(masks)
        views = torch.cat([frames.sample(image, oversampling=OVERSAMPLING), masks, zooms], 1)
        view_logits, class_logits, type_logits = (part.float() for part in self.classifier(views))
        at_voxels = torch.cat([candidates.gather(coarse), frames.sample_back(view_logits.detach(), candidates)], 1)
        of_instances = torch.cat([candidates.compute_means(at_voxels), class_logits.detach()], 1)
        logits = torch.cat([at_voxels, of_instances[candidates.ids]], 1).unflatten(1, (5, -1))
        descriptors = torch.cat([type_logits.detach().softmax(1), candidates.sizes.log()[:, None] / 8], 1)
        features = torch.cat([descriptors[candidates.ids], candidates.gather(grouping).sigmoid()], 1)
        with torch.autocast(image.device.type, enabled=False):
            fused = self.fusion(logits, features)
        return CandidatePrediction(candidates, frames, view_logits, class_logits, type_logits, fused)


def _choose_candidates(instances: Instances, probability: torch.Tensor, views_per_scan: int | None) -> torch.Tensor:
    """The ids of the instances to classify: those with a high mean ``probability``, and among them the large ones."""
    means, sizes = instances.compute_means(instances.gather(probability))[:, 0], instances.sizes
    priorities = means.clamp(1e-3, 0.3).log() + sizes.clamp(max=500).log()
    if not views_per_scan:
        order = priorities.argsort(descending=True, stable=True)
        return order[((means >= MIN_PROBABILITY) & (sizes >= MIN_CANDIDATE_SIZE))[order]][:MAX_CANDIDATES]
    # Pseudo-random in the instance's size, so that threads of a split batch share no generator.
    priorities += EXPLORATION * 12**0.5 * ((sizes * 0.6180339887) % 1 - 0.5)
    scans = torch.zeros_like(sizes).scatter_(0, instances.ids, instances.voxels[:, 0])
    order = (100 * scans - priorities).argsort(stable=True)
    counts = scans.bincount(minlength=len(probability))[:, None]
    ranks = torch.arange(views_per_scan, device=order.device) % counts
    return order[(counts.cumsum(0) - counts + ranks).flatten()]
