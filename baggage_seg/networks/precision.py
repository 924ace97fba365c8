"""Run a network in the precision and memory layout that the device is fastest with."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from baggage_seg.errors import InputError

BatchNorm = nn.BatchNorm2d | nn.BatchNorm3d


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def checked_device(name: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=name or default_device()).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device {name}", "is not available", "Choose cpu, or cuda where there is a GPU") from error


def mixed_precision(device: torch.device, *, enabled: bool = True) -> AbstractContextManager:
    """bf16 where the hardware computes in it. Emulated bf16 is slower than fp32, so other CPUs stay in fp32."""
    if enabled and device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.autocast("cuda", torch.bfloat16)
        if not torch.is_grad_enabled():  # training in fp16 would need loss scaling
            return torch.autocast("cuda", torch.float16)
    if enabled and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.autocast("cpu", torch.bfloat16)
    return nullcontext()


def joined(channels: Sequence[torch.Tensor]) -> torch.Tensor:
    """``cat`` in the type that the next layer computes in. Under bf16 that halves the memory that is moved."""
    device = channels[0].device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else channels[0].dtype
    return torch.cat([part.to(dtype) for part in channels], 1)


def channels_last(network: nn.Module, device: str | torch.device) -> nn.Module:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for weight in network.to(device).parameters():
        if weight.ndim in layouts:
            weight.data = weight.data.to(memory_format=layouts[weight.ndim])
    return network


def frozen(network: nn.Module, device: str | torch.device) -> nn.Module:
    """A copy for inference, with each batch norm folded into the convolution before it."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for stack in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for n, (first, second) in enumerate(pairwise(list(stack))):
            if isinstance(first, nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d) and isinstance(second, BatchNorm):
                stack[n] = fuse_conv_bn_eval(first, second, transpose=isinstance(first, nn.ConvTranspose3d))
                stack[n + 1] = nn.Identity()
    return channels_last(network, device)
