"""The two papers' experiments, on any dataset."""

from baggage_seg.experiments.runner import run_experiments
from baggage_seg.experiments.sweep import run_sweep

__all__ = ["run_experiments", "run_sweep"]
