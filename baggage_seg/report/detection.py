"""Detection against false alarms, and the reliability of the confidences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SHARE = (-0.03, 1.06)
FEWEST_FOR_RELIABILITY = 10


def draw_detection(scores: Mapping[str, Any]) -> Figure:
    """``scores`` is what ``evaluate`` returns. A panel with nothing to go on is left out."""
    calibration = scores["calibration"]
    alarms = {"false_objects": "false objects a scan", "clean_alarmed": "share of clean scans alarmed"}
    alarms = {key: name for key, name in alarms.items() if scores[key] is not None}
    reliability = bool(calibration and calibration["objects"] >= FEWEST_FOR_RELIABILITY)
    count = len(alarms) + reliability
    figure = Figure(figsize=(max(4.4 * count, 7), 4.8), dpi=100, layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes, (key, name) in zip(panels, alarms.items(), strict=False):
        if scores["detected"] is None:
            _draw_alarms_alone(axes, scores, key, name)
        else:
            _draw_curve(axes, scores, key, name)
    if reliability:
        _draw_reliability(panels[-1], calibration)
    for axes in panels:
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    title = f"{scores['scans']} scan{'s' * (scores['scans'] != 1)}"
    if scores["not_judged"]:
        title += f", without {len(scores['not_judged'])} that could not be judged"
    if scores["min_confidence"]:
        title += f". The masks hold no object under confidence {scores['min_confidence']:.3g}"
    figure.suptitle(title)
    return figure


def _reach(values: Sequence[float], intervals: Sequence[Sequence[float]]) -> np.ndarray:
    return np.abs(np.transpose(intervals) - np.array(values))


def _draw_curve(axes: Axes, scores: Mapping[str, Any], key: str, name: str) -> None:
    curve, intervals = scores["curve"], scores["intervals"]
    x, y, band = (np.array([point[column] for point in curve]) for column in (key, "detected", "detected_interval"))
    if len(curve) > 1:
        axes.fill_between(x, band[:, 0], band[:, 1], step="post", color="C0", alpha=0.18, lw=0, label="95% interval")
        axes.step(x, y, where="post", color="C0", linewidth=2, zorder=3, label="by lowest confidence kept")
    across, up = _reach([scores[key]], [intervals[key]]), _reach([scores["detected"]], [intervals["detected"]])
    axes.errorbar(
        x[-1], y[-1], up, across, "o", color="C1", elinewidth=1, capsize=3, label="the masks as they are, 95%"
    )
    width = max(intervals[key][1], x.max())
    axes.set(xlabel=name, ylabel="share of objects detected", xlim=(-0.03 * width, 1.05 * width), ylim=SHARE)
    named: list[int] = []
    for index in reversed(range(len(curve) - 1)):  # name the limits worth choosing, as far apart as text needs
        best = x[index + 1] > x[index] and (not index or y[index] > y[index - 1])
        if best and all(x[other] - x[index] > 0.17 * width or y[other] - y[index] > 0.07 for other in named):
            named.append(index)
            axes.plot(x[index], y[index], ".", color="C0")
            text = f"≥{curve[index]['min_confidence']:g}"
            axes.annotate(text, (x[index], y[index]), (3, -11), textcoords="offset points", fontsize=8)


def _draw_alarms_alone(axes: Axes, scores: Mapping[str, Any], key: str, name: str) -> None:
    """With only clean scans there is no detection to draw."""
    x, y = [point["min_confidence"] or 0 for point in scores["curve"]], [point[key] for point in scores["curve"]]
    if len(x) > 1:
        axes.step(x, y, where="post", color="C0", label="by lowest confidence kept")
    reach = _reach([scores[key]], [scores["intervals"][key]])
    axes.errorbar(x[-1], y[-1], reach, fmt="o", color="C1", capsize=3, label="the masks as they are, 95%")
    axes.set(title="No scan holds an object", xlabel="lowest confidence kept", ylabel=name, xlim=SHARE)


def _draw_reliability(axes: Axes, calibration: Mapping[str, Any]) -> None:
    bins = calibration["bins"]
    x, y, intervals = ([row[column] for row in bins] for column in ("confidence", "real", "real_interval"))
    axes.plot((0, 1), (0, 1), ":", color="0.5")
    axes.errorbar(x, y, _reach(y, intervals), fmt="o", color="C2", capsize=3)
    for row in bins:
        place = (row["confidence"], row["real"])
        axes.annotate(f"n={row['objects']}", place, (-6, 2), textcoords="offset points", fontsize=8, ha="right")
    title = f"Brier score {calibration['brier']:.3f}, calibration error {calibration['expected_error']:.3f}"
    axes.set(xlabel="confidence", ylabel="share of objects that are real", xlim=SHARE, ylim=SHARE)
    axes.set_title(title, fontsize=10)
