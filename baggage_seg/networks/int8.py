"""Weights in a quarter of the bytes: whole numbers, with a scale for each output channel."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

SCALE = ":scale"


def to_int8(weights: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    packed = dict(weights)
    for name, weight in weights.items():
        if weight.ndim > 1:
            scale = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12) / 127
            packed[name], packed[name + SCALE] = (weight / scale).round().to(torch.int8), scale
    return packed


def from_int8(weights: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Weights that were not packed stay as they are."""
    plain = {name: weight for name, weight in weights.items() if not name.endswith(SCALE)}
    return plain | {name: weight * weights[name + SCALE] for name, weight in plain.items() if name + SCALE in weights}


def dequantize_on_load(network: nn.Module) -> None:
    """Make ``load_state_dict`` accept the result of ``to_int8``, as well as float weights.

    ``monai.bundle.load`` passes on only the keys of ``state_dict()``, so that has unit scales until the first load.
    """
    unit_scales_hook = network.register_state_dict_post_hook(_add_unit_scales)
    network.register_load_state_dict_pre_hook(partial(_apply_scales, unit_scales_hook))


def _add_unit_scales(network: nn.Module, state: dict[str, torch.Tensor], *_: Any) -> None:
    state |= {name: torch.ones_like(scale) for name, scale in to_int8(state).items() if name.endswith(SCALE)}


def _apply_scales(
    unit_scales_hook: RemovableHandle, network: nn.Module, state: dict[str, torch.Tensor], *_: Any
) -> None:
    weights = from_int8(state)
    state.clear()
    state |= weights
    unit_scales_hook.remove()
