"""A loaded model and the jobs that it does."""

from baggage_seg.pipeline.model import Model
from baggage_seg.pipeline.planned_inferer import planned_inferer
from baggage_seg.pipeline.segmentation import Segmentation

__all__ = ["Model", "Segmentation", "planned_inferer"]
