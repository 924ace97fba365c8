"""Keep one network on several ranks."""

from typing import Any

import torch
from ignite.engine import Engine
from monai.engines import IterationEvents

from baggage_seg import ranks
from baggage_seg.engines.run import Run


class AverageRanks:
    """Averages the gradients and the batch norms' statistics before each step, in one exchange.

    ``DistributedDataParallel`` would miss both: our inferer calls a network's stages, and not its ``forward``.
    """

    def __init__(self, run: Run) -> None:
        self.run = run

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._average)
        torch.manual_seed(ranks.own_seed(self.run.settings.seed))  # the first weights are drawn; dropout is to differ

    @torch.no_grad()
    def _average(self, engine: Any) -> None:
        if ranks.size() == 1:
            return
        weights = list(engine.network.parameters())
        used = torch.tensor([weight.grad is not None for weight in weights], device=self.run.device).float()
        for weight in weights:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        parts = [used, *(w.grad for w in weights), *(b for b in engine.network.buffers() if b.is_floating_point())]
        means = ranks.summed(torch.cat([part.flatten() for part in parts])) / ranks.size()
        for part, mean in zip(parts, means.split([part.numel() for part in parts]), strict=True):
            part.copy_(mean.view(part.shape))
        for weight, share in zip(weights, used.tolist(), strict=True):
            weight.grad = weight.grad if share else None
