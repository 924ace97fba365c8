"""The plan: what was measured from a dataset and what follows from it. Users may edit it; a model keeps it."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from baggage_seg.data.documents import Document
from baggage_seg.data.intensity import Intensity
from baggage_seg.transforms.regions import occupied_boxes

PLAN_FILE = "plan.json"
MAX_RESAMPLING = 10
MAX_TUNNEL_MM = 1500.0
Side = Annotated[int, Field(ge=1, le=512)]
Sides = tuple[Side, Side, Side]


class ObjectClass(Document):
    """Label values that mean one thing. Masks get the first."""

    name: str
    values: list[Annotated[int, Field(ge=1, le=255)]] = Field(min_length=1)


class Augmentation(Document):
    """``PoseRange`` and ``RandGuidedCropd`` explain each, and ``ObjectLibrary`` explains ``mining``."""

    degrees: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (25.0, 180.0, 25.0)
    mirror: bool = True
    zoom: NonNegativeFloat = 0.2
    gain: NonNegativeFloat = 0.1
    shift: NonNegativeFloat = 0.0
    warp: NonNegativeFloat = 0.0
    sharp: float = Field(default=0.5, ge=0, le=1)
    insertions: NonNegativeInt = 10
    insertion_zoom: NonNegativeFloat = 0.3
    mining: float = Field(default=0.7, ge=0, le=4)


class ExtentLimits(Document):
    """Millimetres that a scan's sides must keep. The longest has no maximum, as a belt's scan has none."""

    min_shortest: NonNegativeFloat
    min_longest: NonNegativeFloat
    max_middle: PositiveFloat


class Plan(Document):
    """Triples are (z, y, x), lengths millimetres. The defaults suit bags as the HiLo paper's scanner gives them."""

    format_version: Annotated[Literal[1, 2, 3, 4, 5], AfterValidator(lambda _: 5)] = 5  # each adds optional keys
    axes: Literal["zyx"] = "zyx"
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)
    classes: list[ObjectClass] = Field(default=[ObjectClass(name="threat", values=[1])], min_length=1)
    intensity: Intensity = Intensity()
    window: Sides = (32, 32, 32)
    overlap: float = Field(default=0.125, ge=0, lt=1)
    factor: Sides = (4, 4, 4)
    levels: int = Field(default=2, ge=1, le=8)
    crop: Sides = (64, 40, 64)
    augmentation: Augmentation = Augmentation()
    min_volume: NonNegativeFloat = 300.0  # a .22 cartridge has about 600
    min_confidence: float | None = Field(default=None, ge=0, le=1)  # None: training sets it
    object_types: list[str] = Field(default=[])  # what an instance cascade tells apart; empty for other networks
    modality: str | None = None  # None: CT, or anything for the kind zscore
    assumes_spacing: bool = False  # whether files that state no spacing were common in training
    extent: ExtentLimits | None = None  # None: derived from the crop

    @model_validator(mode="after")
    def _each_value_once(self) -> Plan:
        values = [value for entry in self.classes for value in entry.values]
        if len(set(values)) < len(values):
            raise ValueError("a label value stands in two classes")
        return self

    @property
    def cell(self) -> tuple[int, ...]:
        """The voxels in a cell of the level that training crops come from."""
        return self.factor if self.levels > 1 else (1, 1, 1)

    @property
    def cell_spacing(self) -> list[float]:
        return np.multiply(self.spacing, self.cell).tolist()

    @property
    def extent_limits(self) -> ExtentLimits:
        """Without measured limits, the crop gives the order of magnitude: it is no larger than a typical scan."""
        side = float(np.multiply(self.crop, self.cell_spacing).max())
        derived = ExtentLimits(min_shortest=side / 16, min_longest=side / 3, max_middle=max(6 * side, MAX_TUNNEL_MM))
        return self.extent or derived

    @property
    def judges_things(self) -> bool:
        """Whether objects are dense as well as loose, so that each can be picked out and judged by itself."""
        return self.lays_flat and self.intensity.kind == "dense"

    @property
    def lays_flat(self) -> bool:
        """Whether objects are loose things that may be turned any way and mirrored, so that they can be laid flat."""
        changes = self.augmentation
        return self.levels > 1 and changes.mirror and min(changes.degrees) > 0 and max(changes.degrees) >= 90

    @property
    def numbers(self) -> range:
        """The classes, as stored labels number them."""
        return range(1, len(self.classes) + 1)

    @property
    def class_numbers(self) -> np.ndarray:
        """For each label value, its class counted from 1, or 0."""
        numbers = np.zeros(256, np.uint8)
        for number, entry in enumerate(self.classes, start=1):
            numbers[entry.values] = number
        return numbers

    def to_mask_values(self, mask: np.ndarray) -> np.ndarray:
        """Replace, in place, each class number by the class's value in masks."""
        values = np.array([0, *(entry.values[0] for entry in self.classes)], np.uint8)
        for box in occupied_boxes(mask) if (values != np.arange(len(values))).any() else ():
            mask[box] = values[mask[box]]
        return mask

    def spacing_objection(self, shape: Sequence[int], spacing: Sequence[float]) -> str | None:
        """Why a scan of this shape and spacing cannot be resampled to the plan's, if it cannot."""
        if self.intensity.scanners and (cause := self.intensity.scanners.find_spacing_error(spacing)):
            return cause
        ratios = np.divide(spacing, self.spacing)
        if ratios.min() >= 1 / MAX_RESAMPLING and ratios.max() <= MAX_RESAMPLING and (ratios * shape).prod() <= 2**32:
            return None
        theirs, ours = (" x ".join(f"{step:.3g}" for step in steps[::-1]) for steps in (spacing, self.spacing))
        return f"its spacing of {theirs} mm is too far from the plan's {ours} mm"
