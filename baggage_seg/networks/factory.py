"""Build a network from a plan's name and arguments. Stored bundle configs name this module."""

from typing import Any

import torch
from torch import nn

from baggage_seg.networks.int8 import dequantize_on_load
from baggage_seg.networks.registry import NETWORKS


def build_network(name: str, arguments: dict[str, Any], *, int8: bool = False) -> nn.Module:
    """A network to load stored weights into. It leaves torch's random state unchanged."""
    with torch.random.fork_rng(devices=[]):
        network = NETWORKS[name](**arguments)
    if int8:
        dequantize_on_load(network)
    return network
