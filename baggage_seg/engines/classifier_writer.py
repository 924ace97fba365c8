"""Write a classifier as a complete MONAI bundle folder, with snapshots of its run."""

from typing import Any

from torch import nn

from baggage_seg import ranks
from baggage_seg.data.documents import Document
from baggage_seg.engines.model_writer import write_model
from baggage_seg.engines.shape_run import ShapeRun
from baggage_seg.pipeline.classifier import ClassifierPlan
from baggage_seg.pipeline.model_folder import NetworkSpec, snapshot_file, snapshots_in, write_weights


class _Storage(Document):
    int8: bool


class ClassifierWriter:
    def __init__(self, run: ShapeRun, network: nn.Module, votes: int = 1, int8: bool = False) -> None:
        self.run, self.network = run, network
        own = {"network": NetworkSpec.of(network), "votes": votes, "simulated": run.simulated}
        self.plan = ClassifierPlan.checked(dict(run.plan) | own, "the bundle's settings")
        self.int8 = _Storage.checked({"int8": int8}, "the bundle's settings").int8
        run.check_bundle()

    def save(self, decision: dict[str, Any]) -> None:
        write_model(self.run, self.plan, self.network, int8=self.int8)

    def snapshot(self, step: int, *, keep: int) -> None:
        """Add the weights of this step, and keep the latest."""

        def write() -> None:
            write_weights(self.network, folder, snapshot_file(step), int8=self.int8)
            for old in snapshots_in(folder)[:-keep]:
                old.unlink()

        folder = self.run.folder
        if not self.run.models_written:
            self.save({})
        ranks.once(write)
        self.run.models_written += 1
