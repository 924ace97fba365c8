"""The fixed list of networks that a model's plan may name. Nothing else is ever built from a folder."""

from collections.abc import Callable

from torch import nn

from baggage_seg.networks.depth_views import DepthViewNet
from baggage_seg.networks.global_onet import SuperResolutionONet
from baggage_seg.networks.hilo_cnn import HiLoCNN
from baggage_seg.networks.hilo_onet import HiLoONet
from baggage_seg.networks.instance_cascade import InstanceCascade
from baggage_seg.networks.local_onets import HiLoLocalONet, LocalONet
from baggage_seg.networks.shared_coarse import HiLoUNet
from baggage_seg.networks.strided_resnet import StridedResNet
from baggage_seg.networks.unet import ResidualUNet
from baggage_seg.networks.wide_resnet import WideResNet

NETWORKS: dict[str, Callable[..., nn.Module]] = {
    kind.__name__: kind
    for kind in (
        DepthViewNet,
        HiLoCNN,
        HiLoLocalONet,
        HiLoONet,
        HiLoUNet,
        InstanceCascade,
        LocalONet,
        ResidualUNet,
        StridedResNet,
        WideResNet,
        SuperResolutionONet,
    )
}
