"""The range of scanners that a model was trained on, and therefore accepts."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat, PositiveFloat

from baggage_seg.data.documents import Document
from baggage_seg.data.intensity_limits import IntensityLimits
from baggage_seg.transforms.levels import Levels

SPACING_TOLERANCE, SATURATION_TOLERANCE, NOISE_TOLERANCE = 1.05, 0.97, 1.25
# Air-subtracted intensities at gains of 1.
METAL_GAIN_START, LIGHT_MATERIAL, TYPICAL_STEEL, MAX_PEAK = 2000.0, 250.0, 15000.0, 30000.0
MIN_AIR_SHARE = 0.1


class ScannerRange(Document):
    """Pairs are (min, max). Intensities are air-subtracted, in the units in which water is 1,000 at a gain of 1.

    Args:
        spacing: Voxel size in millimetres, along each axis.
        gain: The factor on all intensities.
        metal_gain: A further factor on the part of an intensity above 2,000. At 1, steel is 7,000 to 24,000.
        min_saturation: The lowest intensity at which the scanner may clip.
        max_noise: The standard deviation of air.
    """

    spacing: tuple[PositiveFloat, PositiveFloat] = (0.8, 3.0)
    gain: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.4)
    metal_gain: tuple[PositiveFloat, PositiveFloat] = (0.35, 1.5)
    min_saturation: PositiveFloat = 3000.0
    max_noise: NonNegativeFloat = 60.0

    def find_intensity_error(self, levels: Levels) -> str | None:
        """Return why no scanner in the range gives these values, or None."""
        min_steel = self.gain[0] * (METAL_GAIN_START + self.metal_gain[0] * (TYPICAL_STEEL - METAL_GAIN_START))
        limits = IntensityLimits(
            material=LIGHT_MATERIAL,
            object_level=min_steel,
            min_saturation=SATURATION_TOLERANCE * self.min_saturation,
            max_noise=NOISE_TOLERANCE * self.max_noise,
            noise=(0.0, self.max_noise / 2),
            peak=(1000.0, self.gain[1] * MAX_PEAK / 2),
        )
        return limits.find_error(levels)

    def find_spacing_error(self, spacing: Sequence[float]) -> str | None:
        """Finer voxels than the range's are accepted, because resampling makes them coarser."""
        if max(spacing) <= SPACING_TOLERANCE * self.spacing[1]:
            return None
        return f"its voxels of up to {max(spacing):.3g} mm are coarser than the model's limit of {self.spacing[1]:g} mm"


def is_within_range(scanners: ScannerRange, levels: Levels, spacing: Sequence[float]) -> bool:
    """Whether a scan with these ``levels`` and this ``spacing`` in millimetres is CT from a scanner in the range."""
    has_air = levels.air_share >= MIN_AIR_SHARE
    return has_air and not (scanners.find_spacing_error(spacing) or scanners.find_intensity_error(levels))
