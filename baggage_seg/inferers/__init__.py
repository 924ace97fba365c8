"""Run a network over a whole scan."""

from importlib import import_module
from typing import TYPE_CHECKING

from baggage_seg.inferers.decision import Decision
from baggage_seg.inferers.labels import Labels
from baggage_seg.inferers.mise import Extraction, mise
from baggage_seg.inferers.objects import Component, sift_objects
from baggage_seg.inferers.second_look import SecondLook
from baggage_seg.inferers.survey import Survey
from baggage_seg.inferers.windows import BoxWindows, BrightWindows, CoarseWindows, WithinBoxes, all_windows

if TYPE_CHECKING:
    from baggage_seg.inferers.occupancy import OccupancyInferer
    from baggage_seg.inferers.sliding_pyramid import SlidingPyramidInferer

__all__ = [
    "BoxWindows",
    "BrightWindows",
    "CoarseWindows",
    "Component",
    "Decision",
    "Extraction",
    "Labels",
    "OccupancyInferer",
    "SecondLook",
    "SlidingPyramidInferer",
    "Survey",
    "WithinBoxes",
    "all_windows",
    "mise",
    "sift_objects",
]


def __getattr__(name: str) -> type:
    """The two inferers, as kinds of MONAI's ``Inferer``. Their modules do without MONAI, which is slow to import."""
    modules = {"OccupancyInferer": "occupancy", "SlidingPyramidInferer": "sliding_pyramid"}
    if name not in modules:
        raise AttributeError(name)
    from monai.inferers import Inferer

    return Inferer.register(getattr(import_module(f"{__name__}.{modules[name]}"), name))
