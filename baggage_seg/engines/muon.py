"""The Muon optimiser (Jordan et al., 2024) for convolutions. torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch

from baggage_seg.networks import mixed_precision

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    a, b, c = NEWTON_SCHULZ
    with mixed_precision(x.device):
        for _ in range(5):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for convolutions between feature maps, and AdamW for the rest.

    Muon's steps are scaled to the size of AdamW's, so one learning rate serves both.
    """

    def __init__(
        self, params: Iterable[torch.Tensor], *, lr: float, weight_decay: float = 0.04, momentum: float = 0.9
    ) -> None:
        params = list(params)
        inner = {id(p) for p in params if p.ndim >= 4 and min(p.shape[:2]) >= 8}
        super().__init__(
            [p for p in params if id(p) not in inner], lr=lr, betas=(0.9, 0.99), weight_decay=0, fused=True
        )
        kernels = [p for p in params if id(p) in inner]
        self.add_param_group({"params": kernels, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            state = self.state[kernel]
            state.setdefault("step", 0)  # unused, but AdamW loads no state without it
            velocity = state["velocity"] = state.get("velocity", 0) * group["momentum"] + kernel.grad
            ahead = kernel.grad.add(velocity, alpha=group["momentum"]).movedim(1, -1)  # channels last: no copy below
            update = _orthogonalise(ahead.flatten(1))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.add_(update.reshape(ahead.shape).movedim(-1, 1), alpha=-group["lr"] * 0.2 * max(update.shape) ** 0.5)
            kernel.grad = None  # AdamW passes over what has no gradient
        super().step()
