"""95% intervals. None has zero width: a few scans that all went well prove little."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, gammaincinv

from baggage_seg.metrics.scan_score import ScanScore
from baggage_seg.metrics.summary import class_dice, overlaps

TAIL = 0.025
RESAMPLES = 4000

Interval = list[float] | None


def _rounded(low: float, high: float) -> list[float]:
    """Outwards, so that an interval never shrinks to a point."""
    return [float(np.floor(low * 1e4) / 1e4), float(np.ceil(high * 1e4) / 1e4)]


def mean_interval(*columns: Sequence[float | None]) -> Interval:
    """For the mean of values from 0 to 1, one a scan; with several columns, for the mean of their means.

    A Bayesian bootstrap with one more scan, which scores 0 for the lower end and 1 for the upper (Gaffke's bound).
    The plain bootstrap cannot imagine a failure that it has not seen.
    """
    values = np.array(columns, float).T
    known = ~np.isnan(values)
    if not known.any():
        return None
    values, known = np.nan_to_num(values[:, known.any(0)]), known[:, known.any(0)].astype(float)
    rng, low, high = np.random.default_rng(0), [], []
    for _ in range(RESAMPLES):
        weights, unseen = rng.standard_exponential(len(values)), rng.standard_exponential()
        sums, totals = weights @ values, weights @ known + unseen
        low.append(sums / totals)
        high.append((sums + unseen) / totals)
    return _rounded(np.quantile(np.mean(low, axis=1), TAIL), np.quantile(np.mean(high, axis=1), 1 - TAIL))


def share_interval(hits: int, trials: ArrayLike) -> Interval:
    """Clopper and Pearson's, given each scan's number of ``trials``.

    One scan's trials may share their fate, as loose cartridges do, so the sample counts at Kish's effective size.
    """
    trials = np.asarray(trials, float)
    if not (total := trials.sum()):
        return None
    good, bad = np.array([hits, total - hits]) * total / (trials**2).sum()
    return _rounded(betaincinv(good, bad + 1, TAIL) if good else 0, betaincinv(good + 1, bad, 1 - TAIL) if bad else 1)


def count_interval(counts: Sequence[int]) -> Interval:
    """The exact Poisson interval for a count a scan, widened by as much as the counts bunch in a few scans."""
    if not counts:
        return None
    total = sum(counts)
    bunching = max(1, np.var(counts, ddof=1) / np.mean(counts) if total and len(counts) > 1 else total)
    events, scale = total / bunching, bunching / len(counts)
    return _rounded(scale * gammaincinv(events, TAIL) if total else 0, scale * gammaincinv(events + 1, 1 - TAIL))


def intervals(scores: Sequence[ScanScore]) -> dict[str, Any]:
    """[low, high] for each figure of ``summarise``."""
    by_class = class_dice(scores)
    alarmed = [score.whole.predicted > 0 for score in scores if not score.whole.labelled]
    return {
        **{name: mean_interval(values) for name, values in overlaps(scores).items()},
        "detected": share_interval(sum(score.detected for score in scores), [score.objects for score in scores]),
        "false_objects": count_interval([score.false_objects or 0 for score in scores]),
        "clean_alarmed": share_interval(sum(alarmed), np.ones(len(alarmed))),
        "class_dice": {value: mean_interval(column) for value, column in by_class.items()},
        "mean_class_dice": mean_interval(*by_class.values()),
    }
