"""A network as the separate pieces that can be traced: tensors in, a tensor out, and no choice made on their values."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple, cast

import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.networks.global_onet import GlobalLatent
from baggage_seg.networks.hilo_onet import HiLoONet
from baggage_seg.networks.instance_cascade import OVERSAMPLING, GroupingUNet, InstanceCascade
from baggage_seg.networks.judge import ALONE, FACTS, SLICES
from baggage_seg.networks.local_onets import STENCIL, LocalONet
from baggage_seg.networks.logits import class_probabilities
from baggage_seg.networks.shared_coarse import SharedCoarse
from baggage_seg.networks.unet import ResidualUNet


class Free(NamedTuple):
    """An axis that takes any multiple of ``multiple``."""

    name: str
    multiple: int = 1


Shape = tuple[int | Free, ...]
BATCH = Free("batch")


class Stage(NamedTuple):
    module: nn.Module
    inputs: dict[str, Shape]
    outputs: tuple[str, ...] = ("logits",)

    def example(self, times: int) -> tuple[torch.Tensor, ...]:
        """Random inputs, with ``times`` the least length on each free axis."""
        generator = torch.Generator().manual_seed(times)
        shapes = ([n.multiple * times if isinstance(n, Free) else n for n in shape] for shape in self.inputs.values())
        return tuple(0.01 + torch.rand(shape, generator=generator) for shape in shapes)


class _Method(nn.Module):
    def __init__(self, network: nn.Module, method: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.method(self.network, *inputs)


class _MeanCells(nn.Module):
    """Adaptive average pooling, which ONNX lacks, as a matrix product along each axis."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for side in map(int, x.shape[2:]):
            spans = [range(n * side // self.cells, -(-(n + 1) * side // self.cells)) for n in range(self.cells)]
            x = x.movedim(2, -1) @ torch.tensor([[(at in span) / len(span) for span in spans] for at in range(side)])
        return x


def _both_stages(network: SharedCoarse, image: torch.Tensor) -> torch.Tensor:
    """What ``SharedCoarse.forward`` gives, with no size fixed in the graph."""
    seen = class_probabilities(network.coarse(F.avg_pool3d(image, network.factor)))
    context = F.interpolate(seen, scale_factor=[float(f) for f in network.factor], mode="trilinear")
    if not isinstance(network, LocalONet):
        return network.fine(torch.cat([image, context], 1))
    reach, (depth, height, width) = max(STENCIL), image.shape[2:]
    padded = F.pad(image, (reach,) * 6, mode="replicate")[:, 0]
    starts = product([offset + reach for offset in STENCIL], repeat=3)
    values = torch.stack([padded[:, z : z + depth, y : y + height, x : x + width] for z, y, x in starts], -1)
    logits = network.decode(values.reshape(-1, 3, 3, 3), context.permute(0, 2, 3, 4, 1).flatten(0, 3))
    return logits.reshape(image.shape[0], depth, height, width, -1).permute(0, 4, 1, 2, 3)


def _volume(multiples: Sequence[int]) -> Shape:
    return (BATCH, 1, *map(Free, "zyx", multiples))


def _make_instance_stages(network: InstanceCascade) -> dict[str, Stage]:
    channels, type_count = network.classifier.class_head.out_features, network.classifier.type_head.out_features
    grouping = _Method(network.coarse, GroupingUNet.predict_grouping)
    views: dict[str, Shape] = {"views": (BATCH, 3, *(side * OVERSAMPLING for side in network.view))}
    return {
        "grouping": Stage(grouping, {"pooled": _volume(network.multiple)}, ("logits", "grouping_logits")),
        "classifier": Stage(network.classifier, views, ("logits", "instance_logits", "type_logits")),
        "fusion": Stage(network.fusion, {"stage_logits": (BATCH, 5, channels), "features": (BATCH, type_count + 3)}),
    }


def stages_of(
    network: Any, *, window: Sequence[int], levels: int, classes: int, portrait: Sequence[int] = ()
) -> dict[str, Stage]:
    """``model`` is the whole network, which may be changed in place.

    ``portrait`` is a wide picture's height and width, and a close one's side.
    """
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.AdaptiveAvgPool3d | nn.AdaptiveAvgPool2d):
                setattr(module, name, _MeanCells(cast(int, child.output_size)))
    if isinstance(network, GlobalLatent):
        pooled: dict[str, Shape] = {"pooled": (1, 1, *network.size)}
        encoder = Stage(_Method(network, type(network).encode), pooled, ("latent",))
        latent = encoder.module(*encoder.example(1)).shape
        decoder = Stage(_Method(network, type(network).decode), {"latent": tuple(latent), "points": (1, Free("n"), 3)})
        return {"model": Stage(network, pooled), "encoder": encoder, "decoder": decoder}
    if isinstance(network, ResidualUNet):
        return {"model": Stage(network, {"image": _volume(network.multiple)})}
    if not isinstance(network, SharedCoarse):
        return {"model": Stage(network, {"image": (1 if isinstance(network, HiLoONet) else BATCH, levels, *window)})}
    coarse = [m * f for m, f in zip(network.multiple, network.factor, strict=True)]
    fine = (3, 3, 3) if isinstance(network, LocalONet) else window
    stages = {
        "model": Stage(_Method(network, _both_stages), {"image": _volume(coarse)}),
        "coarse": Stage(network.coarse, {"pooled": _volume(network.multiple)}),
        "fine": Stage(network.fine, {"stack": (BATCH, 1 + classes, *fine)}),
    }
    if isinstance(network, InstanceCascade):
        stages |= _make_instance_stages(network)
    if network.judge is not None:
        height, width, side = portrait
        pictures: dict[str, Shape] = {"wide": (BATCH, ALONE + SLICES, height, width), "close": (BATCH, 3, side, side)}
        stages["judge"] = Stage(network.judge, pictures | {"facts": (BATCH, FACTS)})
    return stages
