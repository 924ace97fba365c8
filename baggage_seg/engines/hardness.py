"""Tell the sampler what the network gets wrong, so that it draws more of it."""

from typing import Any

import torch
from ignite.engine import Engine, Events

from baggage_seg.networks import class_probabilities


class ReportLosses:
    """Reports each scan's loss to the hardness queue. The trainer's loss must keep the batch axis."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._report)

    @torch.no_grad()
    def _report(self, engine: Any) -> None:
        scans, output = engine.state.batch["scans"], engine.state.output
        losses = engine.loss_function(output["pred"], output["label"])
        engine.data_loader.report(scans, losses.reshape(len(scans), -1).mean(1).tolist())


class MineHardObjects:
    """Reports the mean error on each inserted or portrayed object to the library that it came from."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._report)

    @torch.no_grad()
    def _report(self, engine: Any) -> None:
        batch, output, libraries = engine.state.batch, engine.state.output["pred"], engine.data_loader.libraries
        stages = output if isinstance(output, dict) else {"coarse": output}
        if "judge" in stages:
            errors = (stages["judge"].sigmoid().cpu() - batch["portrait_labels"]).abs()
            libraries["gallery"].report(batch["portrayed"].numpy().ravel(), errors.numpy().ravel())
        if "inserted" not in batch:
            return
        logits, probes = stages["coarse"], batch["probes"]

        def probed(values: torch.Tensor) -> torch.Tensor:
            cells = probes.flatten(1)[:, None].expand(-1, values.shape[1], -1).to(values.device)
            return values.flatten(2).gather(2, cells)

        seen, labelled = class_probabilities(probed(logits)).sum(1).cpu(), probed(batch["label"]).sum(1) > 0.1
        errors, placed = (seen - labelled.float()).abs().view(probes.shape).mean(2), batch["inserted"] >= 0
        libraries["donors"].report(batch["inserted"][placed].numpy(), errors[placed].numpy())
