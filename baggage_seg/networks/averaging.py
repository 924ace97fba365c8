"""Several networks, or several mirror images of the input, as one network."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from baggage_seg.networks.global_onet import GlobalLatent
from baggage_seg.networks.instance_cascade import CoarsePrediction, InstanceModel
from baggage_seg.networks.shared_coarse import SharedCoarse

MIRRORS = ((), (2, 3), (2, 4), (3, 4))  # each axis is flipped in half of them


class Rescaled(nn.Module):
    """Gives a network ``gain * x + shift`` in its first ``channels``: the values on the scale it was trained on."""

    def __init__(self, network: nn.Module, gain: float, shift: float, channels: int) -> None:
        super().__init__()
        self.network, self.gain, self.shift, self.channels = network, gain, shift, channels

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(torch.cat([x[:, : self.channels] * self.gain + self.shift, x[:, self.channels :]], dim=1))


class Averaged(nn.Module):
    """The mean logits of the members, each on every mirror image if ``mirror`` is set."""

    def __init__(self, members: Sequence[nn.Module], *, mirror: bool = False) -> None:
        super().__init__()
        self.members, self.flips = nn.ModuleList(members), MIRRORS if mirror else MIRRORS[:1]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        total = sum(member(x.flip(axes)).flip(axes).float() for member in self.members for axes in self.flips)
        return torch.div(total, len(self.members) * len(self.flips))


class Jury(nn.Module):
    """The mean logit of several judges, each of which is told densities times its own gain."""

    def __init__(self, judges: Sequence[nn.Module], gains: Sequence[float]) -> None:
        super().__init__()
        self.judges, self.gains = nn.ModuleList(judges), gains

    def forward(self, wide: torch.Tensor, close: torch.Tensor, facts: torch.Tensor) -> torch.Tensor:
        told = (facts * facts.new_tensor([gain, 1]) for gain in self.gains)
        return torch.stack([judge(wide, close, own) for judge, own in zip(self.judges, told, strict=True)]).mean(0)


class AveragedLatents(GlobalLatent):
    """The mean logits of occupancy networks, each decoding its own latent."""

    def __init__(self, members: Sequence[GlobalLatent], scales: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.scales, self.size, self.factor, self.cell = scales, members[0].size, members[0].factor, members[0].cell

    def encode(self, pooled: torch.Tensor) -> list[Any]:
        return [m.encode(pooled * gain + shift) for m, (gain, shift) in zip(self.members, self.scales, strict=True)]

    def decode(self, latent: list[Any], points: torch.Tensor) -> torch.Tensor:
        return torch.stack([m.decode(own, points).float() for m, own in zip(self.members, latent, strict=True)]).mean(0)


class AveragedCascades(InstanceModel):
    """The mean fused logits of instance cascades, each on every mirror image if ``mirror`` is set.

    The instances and their types are those of the first member on the unmirrored scan.
    """

    def __init__(
        self, members: Sequence[InstanceModel], gains: Sequence[float], coarse: Averaged, fine: Averaged
    ) -> None:
        super().__init__(coarse, fine, factor=members[0].factor, multiple=members[0].multiple)
        self.members: Any = nn.ModuleList(members)
        self.gains, self.flips = gains, coarse.flips

    def predict_coarse(self, image: torch.Tensor) -> CoarsePrediction:
        predictions = [
            (member.predict_coarse(image.flip(axes) * gain), axes)
            for member, gain in zip(self.members, self.gains, strict=True)
            for axes in self.flips
        ]
        logits = torch.stack([prediction.logits.flip(axes) for prediction, axes in predictions]).mean(0)
        return predictions[0][0]._replace(logits=logits)


def averaged(
    networks: Sequence[nn.Module], scales: Sequence[tuple[float, float]], *, levels: int, mirror: bool
) -> nn.Module:
    """One network of the members' kind. With a shared coarse level, each stage is averaged by itself.

    ``scales`` holds each member's gain and shift, and ``levels`` is the channels that a plain network takes.
    """

    def joined(members: Sequence[nn.Module], channels: int) -> Averaged:
        return Averaged(
            [Rescaled(m, *scale, channels) for m, scale in zip(members, scales, strict=True)], mirror=mirror
        )

    if whole := [network for network in networks if isinstance(network, GlobalLatent)]:
        return AveragedLatents(whole, scales)
    staged = [network for network in networks if isinstance(network, SharedCoarse)]
    if not staged:
        return joined(networks, levels)
    coarse, fine = joined([n.coarse for n in staged], 1), joined([n.fine for n in staged], 1)
    if cascades := [network for network in staged if isinstance(network, InstanceModel)]:
        return AveragedCascades(cascades, [gain for gain, _ in scales], coarse, fine)
    mean = copy.deepcopy(staged[0])
    mean.multiple = tuple(max(sides) for sides in zip(*(network.multiple for network in staged), strict=True))
    mean.coarse, mean.fine = coarse, fine
    gains = {n.judge: gain for n, (gain, _) in zip(staged, scales, strict=True) if n.judge is not None}
    mean.judge = Jury(list(gains), list(gains.values())) if gains else None
    return mean
