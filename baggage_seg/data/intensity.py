"""How a scan's values are brought onto a model's scale, and when they cannot be."""

import math
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from baggage_seg.data.documents import Document
from baggage_seg.data.intensity_limits import IntensityLimits
from baggage_seg.data.scanner_range import ScannerRange
from baggage_seg.errors import InputError
from baggage_seg.transforms.cutouts import CORE
from baggage_seg.transforms.levels import Levels, measure_levels
from baggage_seg.transforms.missing_slices import DefectKind, SliceDefect
from baggage_seg.transforms.scaling import Scaling

LIMIT = 6.0  # bone and gas may lie hundreds of soft-tissue contrasts away
SCALE_REMEDY = "Give the scan in the scanner's own units, or train a model on scans like it"


class Intensity(Document):
    """All values but ``air`` are heights above a scan's own air. The defaults suit the HiLo paper's scanner.

    ``kind`` is one of:

    - ``dense``: CT whose objects are denser than most things. ``(value - air) / scale``.
    - ``soft``: CT whose objects are not. ``(value - air - centre) / scale``, clipped.
    - ``zscore``: no fixed scale, as in MR. Each scan gets mean 0 and deviation 1.
    - ``fixed``: the paper's. ``value / scale`` with the air moved to ``air``, and zero padding.
    """

    kind: Literal["dense", "soft", "zscore", "fixed"] = "dense"
    air: float = 1030.0
    scale: PositiveFloat = 15000.0
    centre: float = 0.0
    material: NonNegativeFloat = 250.0
    faintest_object: float = 7500.0
    noise: tuple[NonNegativeFloat, NonNegativeFloat] = (4.0, 20.0)
    peak: tuple[NonNegativeFloat, NonNegativeFloat] = (1000.0, 30000.0)
    scanners: ScannerRange | None = None  # set for a model that was trained on randomised scanners
    accepted_defects: tuple[DefectKind, ...] = ()  # those that were common among the training scans

    @property
    def knee(self) -> float | None:
        """Where the network's logarithmic channel bends, on its own scale."""
        return max(self.material / self.scale, 0.01) if self.kind == "dense" else None

    @property
    def floor(self) -> float | None:
        """No object was anywhere near this faint, on the network's scale."""
        return 0.1 * self.faintest_object / self.scale if self.kind == "dense" else None

    @property
    def solid(self) -> float | None:
        """Above this are things and below it is packing, on the network's scale."""
        return 0.075 if self.kind == "dense" else None

    @property
    def core(self) -> float:
        """Handles and housings lie below this, and metal above, on the network's scale."""
        return CORE * (self.solid or 0.0)

    @property
    def object_level(self) -> float:
        """The intensity that an object reaches. The scale is a median, so one misplaced label cannot lower it."""
        return max(self.faintest_object, self.scale / 2 if self.kind == "dense" else 0)

    def saturates_below_objects(self, levels: Levels) -> bool:
        """Whether a model without a range of scanners saw only denser objects than this scan can show."""
        is_checked = self.kind != "zscore" and not self.scanners and self.noise[0] > 0
        return is_checked and levels.saturation is not None and levels.saturation < 0.9 * self.object_level

    def scaling(self, levels: Levels) -> Scaling:
        if self.kind == "zscore":
            return Scaling(levels.mean, levels.deviation or 1.0, padding=levels.mean)
        if self.kind == "fixed":
            return Scaling(levels.air - self.air, self.scale, padding=levels.air - self.air)
        if self.kind == "soft":
            return Scaling(levels.air + self.centre, self.scale, padding=levels.air, limit=LIMIT)
        return Scaling(levels.air, self.scale, padding=levels.air)

    def air_of(self, scaling: Scaling) -> float:
        """The raw value of air in the CT scan that got this scaling."""
        return scaling.padding + self.air * (self.kind == "fixed")

    def densities(self, scaling: Scaling) -> Scaling | None:
        """From the raw values of the scan that got this scaling to 0 for air and about 1 for steel, if it is a bag."""
        scale = {"dense": self.scale, "fixed": Intensity().scale}.get(self.kind)
        return Scaling(self.air_of(scaling), scale) if scale else None

    def scaling_of(self, scan: np.ndarray, source: object) -> Scaling:
        """Measure a scan, and reject it for its values alone. ``Model`` runs the whole validation."""
        levels = measure_levels(scan)
        if cause := self.outlier(levels):
            raise InputError(source, f"cannot be judged: {cause}", SCALE_REMEDY)
        return self.scaling(levels)

    def outlier(self, levels: Levels) -> str | None:
        """Why a model with this plan rejects a scan, if it does. ``prepare`` rejects the same scans."""
        for defect in levels.slice_defects or ():
            if self.rejects_defect(defect):
                return defect.describe()
        return self.find_intensity_error(levels)

    def rejects_defect(self, defect: SliceDefect) -> bool:
        """Other defects may be padding or tiling, so they only prevent the verdict ``clear``."""
        certain = ("blank", "repeated") if self.kind == "zscore" else ("blank", "repeated", "truncated")
        return defect.kind in certain and defect.kind not in self.accepted_defects

    def find_intensity_error(self, levels: Levels) -> str | None:
        """Return why the model could not see an object among these values, or None."""
        if self.kind == "zscore":
            return "its values are all but constant" if levels.deviation == 0 or levels.is_constant else None
        if self.scanners:
            return self.scanners.find_intensity_error(levels)
        limits = IntensityLimits(
            material=self.material,
            object_level=self.object_level,
            min_saturation=0.5 * self.object_level if self.noise[0] else 0.0,
            max_noise=5 * self.noise[1] or math.inf,
            noise=self.noise,
            peak=self.peak,
        )
        return limits.find_error(levels)
