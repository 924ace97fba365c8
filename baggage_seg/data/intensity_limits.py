"""The intensity statistics that a CT model accepts."""

from dataclasses import dataclass

from baggage_seg.transforms.levels import Levels


@dataclass(frozen=True)
class IntensityLimits:
    """Intensities are air-subtracted.

    Args:
        material: The median intensity of material in training.
        object_level: The intensity that an object reaches.
        min_saturation: The lowest intensity at which a scan may be clipped.
        max_noise: The most noise that a scan may have.
        noise: The (min, max) noise of typical scans.
        peak: The (min, max) peak of typical scans.
    """

    material: float
    object_level: float
    min_saturation: float
    max_noise: float
    noise: tuple[float, float]
    peak: tuple[float, float]

    def find_error(self, levels: Levels) -> str | None:
        """Return why a scan is outside the limits, or None. No check depends on a few voxels."""
        top, noise = levels.top, levels.noise
        reach = f"its values reach {top:.4g} above air"
        if max(top, 5 * noise) < min(self.material / 10, self.peak[0] / 2):
            return f"its values reach only {top:.4g} above air, where light materials have {self.material:.4g}"
        if top > 4 * self.peak[1] or (top > 2 * self.peak[1] and noise > 2 * self.noise[1]):
            return f"{reach}, far more than in training"
        if top < 8 * noise and noise > 1.5 * self.noise[1]:
            return f"it holds only noise of {noise:.3g}, and no material"
        if levels.unclamped_noise > self.max_noise:
            return f"its noise of {levels.unclamped_noise:.3g} exceeds the model's limit of {self.max_noise:.3g}"
        if levels.air_share < 0.5 and noise > max(10 * self.noise[1], self.material):
            return "it has no air to set its values by"
        if levels.saturation is not None and levels.saturation < self.min_saturation:
            return (
                f"its values are cut off at {levels.saturation:.4g} above air, "
                f"below the model's limit of {self.min_saturation:.4g}"
            )
        # Nothing is as dense as an object in a soft bag, but also in a scan that lost its scale.
        if top < self.object_level and (symptom := self._find_lost_scale(levels)):
            return f"{reach} {symptom}"
        return None

    def _find_lost_scale(self, levels: Levels) -> str | None:
        if levels.noise < self.noise[0] / 2.5:
            return "and its air is much smoother than in training, so they seem scaled down"
        if (levels.robust_depth or 0) > max(2 * levels.top, 4 * self.material):
            return "but lie far below it too, so they seem inverted"
        if self.material > self.object_level / 2:  # training saw mostly objects, so light materials are unknown
            return None
        if 8 * levels.noise < levels.top < 0.6 * self.material:
            return f"where light materials have {self.material:.4g}, so they seem scaled down"
        if levels.bulk is not None and levels.bulk < min(0.6 * self.material, levels.top / 5):
            return f"but most of its material stays below {levels.bulk:.3g}, so they seem scaled down"
        return None
