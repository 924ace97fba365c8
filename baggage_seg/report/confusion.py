"""A confusion matrix as a picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from baggage_seg.report.pictures import printable

MOST_NAMED = 100


def draw_confusion(scores: Mapping[str, Any]) -> Figure:
    """``scores`` is what ``class_scores`` returns. Colours are shares of the true class, and figures are counts."""
    counts, names = np.array(scores["confusion"]), [printable(name)[:24] for name in scores["classes"]]
    shares, side = counts / counts.sum(1, keepdims=True).clip(min=1), min(4.5 + 0.2 * len(names), 24)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.6)
    if len(names) <= MOST_NAMED:
        axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=7)
    axes.set(
        xlabel="predicted", ylabel="true", title=f"{scores['accuracy']:.1%} of {scores['shapes']:,} shapes are right"
    )
    return figure
