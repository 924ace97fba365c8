"""A mask beside its label in three dimensions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from baggage_seg.report.pictures import CLASS_COLOURS, LABEL_COLOUR, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = 8000


def voxel_cloud(mask: np.ndarray, label: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Some voxels of either, a row each: (z, y, x) millimetres, whether it is in the mask, and whether in the label."""
    either = np.flatnonzero((mask | label) > 0)
    at = np.unravel_index(np.random.default_rng(0).choice(either, min(len(either), POINTS), replace=False), mask.shape)
    return np.column_stack([np.column_stack(at) * spacing, mask[at] > 0, label[at] > 0]).astype(np.float32)


def draw_cloud(cloud: np.ndarray, title: str) -> Figure:
    from matplotlib.figure import Figure

    figure, low, high = Figure(figsize=(10, 4.6)), cloud[:, :3].min(0) - 1, cloud[:, :3].max(0) + 1
    for number, (name, colour) in enumerate((("Prediction", CLASS_COLOURS[0]), ("Label", LABEL_COLOUR))):
        axes = figure.add_subplot(1, 2, number + 1, projection="3d")
        z, y, x = cloud[cloud[:, 3 + number] > 0, :3].T
        axes.scatter(x, z, y, s=3, color=tuple(colour), linewidths=0)
        axes.set(title=name if len(z) else f"{name}: empty", xlabel="x (mm)", ylabel="z (mm)", zlabel="y (mm)")
        axes.set(xlim=(low[2], high[2]), ylim=(low[0], high[0]), zlim=(high[1], low[1]))  # y points down
        axes.set_box_aspect((high - low)[[2, 0, 1]])
        axes.locator_params(nbins=4)
    figure.suptitle(printable(title), parse_math=False)
    return figure
