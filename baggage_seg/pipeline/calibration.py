"""From a network's probabilities to the chance that an object is real, and from a detection rate to a limit."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from scipy import optimize, special

from baggage_seg.data.documents import Document

# The log-odds of a typical true object, and what a unit of each feature adds to them; then how sure we are of that.
PRIOR, PRIOR_DEVIATION = np.array([3.5, 2.0, 0.3]), np.array([1.5, 1.0, 0.3])


def _features(probability: np.ndarray, volume: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(volume)), special.logit(np.clip(probability, 1e-3, 1 - 1e-3)), np.log(volume)])


class Calibration(Document):
    """``confidence = sigmoid(bias + slope * logit(mean probability) + size * ln(mm³))``."""

    bias: float
    slope: NonNegativeFloat
    size: NonNegativeFloat

    def __call__(self, probability: np.ndarray, volume: np.ndarray) -> np.ndarray:
        return special.expit(_features(probability, volume) @ (self.bias, self.slope, self.size))

    @classmethod
    def fit(
        cls, probability: np.ndarray, volume: np.ndarray, real: np.ndarray, counts: np.ndarray | float = 1.0
    ) -> Calibration | None:
        """Platt scaling with a prior, since a few scans may hold no false object. None without a real one.

        ``counts`` is how much each object counts.
        """
        if not real.any():
            return None
        features = _features(probability, volume)
        typical = np.average(features[real], axis=0, weights=volume[real]) * (0, 1, 1)
        centred = features - typical

        def cost(weights: np.ndarray) -> float:
            odds = centred @ weights
            return (counts * np.logaddexp(0, np.where(real, -odds, odds))).sum() + np.square(
                (weights - PRIOR) / PRIOR_DEVIATION
            ).sum() / 2

        weights = optimize.minimize(cost, PRIOR, bounds=[(None, None), (0.25, None), (0, None)]).x
        bias, slope, size = np.round([weights[0] - weights @ typical, *weights[1:]], 4).tolist()
        return cls(bias=bias, slope=slope, size=size)


class OperatingPoint(Document):
    min_confidence: float = Field(ge=0, le=1)
    detected: float = Field(ge=0, le=1)
    false_objects: NonNegativeFloat


class Tradeoff(Document):
    """What each limit gave on the validation scans, which held ``objects`` labelled ones. The strictest is first."""

    objects: NonNegativeInt
    points: list[OperatingPoint] = Field(min_length=1)

    @property
    def best_rate(self) -> float:
        return self.points[-1].detected

    def limit_for(self, rate: float) -> float:
        """The strictest limit at which a new object is detected with that chance; 0 where too few objects tell.

        Of n known objects and a new one, the new one is as likely as any to be the most doubtful, so finding k of
        the known ones promises k / (n + 1).
        """
        share = self.objects / (self.objects + 1)
        return next((point.min_confidence for point in self.points if point.detected * share >= rate), 0.0)


def mean_calibration(calibrations: Sequence[Calibration]) -> Calibration:
    return Calibration(**{name: np.mean([getattr(c, name) for c in calibrations]) for name in Calibration.model_fields})
