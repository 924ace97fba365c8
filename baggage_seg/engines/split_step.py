"""A training step whose batch is split between threads."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from monai.engines import IterationEvents
from torch import nn
from torch.utils import _pytree as pytree

from baggage_seg.errors import InputError
from baggage_seg.threads import limit_this_thread


class SplitStep:
    """An ``iteration_update`` for ``SupervisedTrainer`` that runs ``parts`` of each batch side by side.

    On a CPU, cores that share each small operation mostly wait for one another, above all when one of them is also
    cutting the next batch. Parts meet only once a step. Each has batch norm statistics of its own; the network keeps
    those of the first.
    """

    def __init__(self, parts: int) -> None:
        if not isinstance(parts, int) or parts < 1:
            raise InputError("parts", f"{parts!r} is no number of parts", "Give 1 or more")
        self.parts = parts
        self._networks: list[nn.Module] = []

    def __call__(self, engine: Any, batchdata: dict[str, Any]) -> dict[str, Any]:
        if not self._networks:
            self._start(engine.network)
        tensors = {key: value.chunk(self.parts) for key, value in batchdata.items() if torch.is_tensor(value)}
        parts = [dict(zip(tensors, values, strict=True)) for values in zip(*tensors.values(), strict=True)]
        networks = self._networks[: len(parts)]
        outputs = list(self._threads.map(partial(_backward, engine, len(batchdata["image"])), networks, parts))
        for parameter, *copies in zip(*(network.parameters() for network in networks), strict=True):
            for other in copies if parameter.grad is not None else ():  # a judge that was shown nothing has none
                parameter.grad += other.grad  # type: ignore[operator]
        engine.fire_event(IterationEvents.BACKWARD_COMPLETED)
        engine.optimizer.step()
        output = pytree.tree_map(
            lambda *values: torch.cat(values) if torch.is_tensor(values[0]) else values[0], *outputs
        )
        return output | {"loss": output["loss"].sum()}

    def _start(self, network: nn.Module) -> None:
        self._networks = [network, *(copy.deepcopy(network) for _ in range(self.parts - 1))]
        for other in self._networks[1:]:
            for theirs, ours in zip(other.parameters(), network.parameters(), strict=True):
                theirs.data = ours.data  # one set of weights, with gradients of its own
        cores = torch.get_num_threads()
        self._threads = ThreadPoolExecutor(
            min(self.parts, cores), "step", limit_this_thread, (max(cores // self.parts, 1),)
        )


def _backward(engine: Any, batch_size: int, network: nn.Module, part: dict[str, Any]) -> dict[str, Any]:
    inputs, targets, *extra = engine.prepare_batch(part, engine.state.device)
    args, kwargs = extra or ((), {})
    network.train().zero_grad()
    logits = engine.inferer(inputs, network, *args, **kwargs)
    loss = engine.loss_function(logits, targets).mean() * (len(inputs) / batch_size)
    loss.backward()
    return pytree.tree_map_only(torch.Tensor, torch.detach, {"pred": logits, "label": targets, "loss": loss[None]})
