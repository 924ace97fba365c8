"""Plain torch modules."""

from baggage_seg.networks.depth_views import DepthViewNet
from baggage_seg.networks.global_onet import GlobalLatent, SuperResolutionONet
from baggage_seg.networks.hilo_cnn import HiLoCNN
from baggage_seg.networks.hilo_onet import HiLoONet
from baggage_seg.networks.instance_cascade import InstanceCascade
from baggage_seg.networks.judge import Judge
from baggage_seg.networks.local_onets import HiLoLocalONet, LocalONet
from baggage_seg.networks.logits import channels_for, class_probabilities, decide
from baggage_seg.networks.precision import channels_last, checked_device, default_device, frozen, mixed_precision
from baggage_seg.networks.registry import NETWORKS
from baggage_seg.networks.shared_coarse import HiLoUNet, SharedCoarse
from baggage_seg.networks.strided_resnet import StridedResNet
from baggage_seg.networks.unet import ResidualUNet
from baggage_seg.networks.wide_resnet import WideResNet

__all__ = [
    "NETWORKS",
    "DepthViewNet",
    "GlobalLatent",
    "HiLoCNN",
    "HiLoLocalONet",
    "HiLoONet",
    "HiLoUNet",
    "InstanceCascade",
    "Judge",
    "LocalONet",
    "ResidualUNet",
    "SharedCoarse",
    "StridedResNet",
    "SuperResolutionONet",
    "WideResNet",
    "channels_for",
    "channels_last",
    "checked_device",
    "class_probabilities",
    "decide",
    "default_device",
    "frozen",
    "mixed_precision",
]
