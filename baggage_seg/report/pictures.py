"""A scan and its mask as one picture: three projections and a close slice."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cc3d
import numpy as np

from baggage_seg.io import atomic_path
from baggage_seg.transforms.pooling import max_pool
from baggage_seg.transforms.regions import bounding_box, moved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CLASS_COLOURS = np.array(
    [(1, 0.25, 0.15), (0.15, 0.55, 1), (1, 0.8, 0), (0.85, 0.3, 0.9), (0, 0.85, 0.85), (1, 0.55, 0.7), (0.6, 0.4, 0.2)]
)
LABEL_COLOUR = (0.2, 0.9, 0.3)
# Looking along each array axis, the axes that run down and across the page. A bag's belt stays at the bottom.
PAGE_AXES = ((1, 2), (0, 2), (1, 0))
AXIS_NAMES = "zyx"


@dataclass(frozen=True)
class View:
    """A (z, y, x) window that is flattened along ``axis``: a slice if it is one voxel deep, else a projection."""

    axis: int
    window: tuple[slice, ...]

    @classmethod
    def whole(cls, shape: Sequence[int], axis: int) -> View:
        return cls(axis, tuple(slice(0, side) for side in shape))

    @classmethod
    def around(cls, part: Sequence[slice], axis: int, index: int, shape: Sequence[int], steps: np.ndarray) -> View:
        """The slice ``index``, cropped to a square with a margin round ``part``. ``steps`` is mm in (z, y, x)."""
        side = max(1.4 * max((part[i].stop - part[i].start) * steps[i] for i in PAGE_AXES[axis]), 48 * steps.min())
        window = [slice(index, index + 1)] * 3
        for i in PAGE_AXES[axis]:
            count = min(math.ceil(side / steps[i]), shape[i])
            start = min(max((part[i].start + part[i].stop - count) // 2, 0), shape[i] - count)
            window[i] = slice(start, start + count)
        return cls(axis, tuple(window))

    def of(self, volume: np.ndarray) -> np.ndarray:
        flat = volume[self.window].max(self.axis)
        return flat.T if self.axis == 2 else flat


def widest_slice(mask: np.ndarray, steps: np.ndarray) -> tuple[int, int]:
    """The axis and index of the slice that cuts the largest area of ``mask``, which is boolean."""
    areas = [np.count_nonzero(mask, axis=PAGE_AXES[axis]) / steps[axis] for axis in range(3)]
    axis = int(np.argmax([area.max() for area in areas]))
    return axis, int(areas[axis].argmax())


def largest_part(mask: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray] | None:
    """The box of the largest connected part of a small ``mask``, and that part within it."""
    if (outer := bounding_box(mask)) is None:
        return None
    parts = cc3d.connected_components(mask[outer] != 0)
    part = parts == np.bincount(parts[parts > 0]).argmax()
    inner = bounding_box(part)
    assert inner is not None
    return moved(inner, outer), part[inner]


def close_view(mask: np.ndarray, steps: np.ndarray) -> View | None:
    """The widest slice through the largest part of ``mask``, or None if it is empty."""
    factor = math.ceil((mask.size / 3e6) ** (1 / 3))
    found = largest_part(max_pool(mask, [factor] * 3))
    if found is None:
        return None
    box, part = found
    box = tuple(slice(factor * span.start, factor * span.stop) for span in box)
    voxels = mask[box] != 0
    for axis, side in enumerate(voxels.shape):
        part = part.take(np.arange(side) // factor, axis)
    voxels &= part
    axis, index = widest_slice(voxels, steps)
    return View.around(box, axis, box[axis].start + index, mask.shape, steps)


def overlay(plane: np.ndarray, mask: np.ndarray, *, opacity: float) -> np.ndarray:
    """RGB from 0 to 1. The grey scale is near linear for MR, and near logarithmic where air and metal meet."""
    values = plane.astype(np.float32)
    low, typical, high = np.percentile(values, (1, 50, 99.9))
    span = (high - low) or (values.max() - low) or 1
    knee = max(typical - low, span / 300)
    grey = np.clip(np.arcsinh((values - low) / knee) / np.arcsinh(span / knee), 0, 1)
    picture = np.repeat(grey[..., None], 3, -1)
    marked = mask != 0
    tint = class_colour(mask[marked]) * (0.45 + 0.55 * picture[marked])
    picture[marked] += opacity * (tint - picture[marked])
    return np.clip(picture, 0, 1)


def draw_scan(
    image: np.ndarray,
    mask: np.ndarray,
    *,
    spacing: Sequence[float] = (1, 1, 1),
    title: str = "",
    label: np.ndarray | None = None,
) -> Figure:
    """Maximum projections with ``mask`` in colour by class, and a slice through its largest part.

    Arrays are (z, y, x) and ``spacing`` is (x, y, z). A true ``label`` is outlined in every panel. With an
    empty mask the slice goes through the label, or else through the middle of the scan.
    """
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    for other in (mask, label):
        if other is not None and other.shape != image.shape:
            raise ValueError(f"a mask of shape {other.shape} does not fit a scan of shape {image.shape}")
    steps = np.array(spacing[::-1], float)
    figure = Figure(figsize=(11, 10), dpi=100)
    margins = {"left": 0.07, "right": 0.98, "bottom": 0.1, "top": 0.91, "hspace": 0.25, "wspace": 0.18}
    top, close, front, side = figure.subplots(2, 2, gridspec_kw=margins).ravel()
    for axis, axes in enumerate((front, top, side)):
        _draw_view(axes, View.whole(image.shape, axis), image, mask, label, steps, opacity=0.75)
        axes.set_title(f"Maximum along {AXIS_NAMES[axis]}")

    view, subject = close_view(mask, steps), "largest masked part"
    if view is None and label is not None:
        view, subject = close_view(label, steps), "largest labelled part"
    if view is None:
        whole = View.whole(image.shape, 0).window
        view, subject = View.around(whole, 0, len(image) // 2, image.shape, steps), "middle of the scan"
    _draw_view(close, view, image, mask, label, steps, opacity=0.15)
    plane = view.of(mask)
    for value in np.unique(plane[plane != 0]):
        _outline(close, view, plane == value, steps, class_colour(value), "solid")
    close.set_title(f"Slice {view.window[view.axis].start} along {AXIS_NAMES[view.axis]}: {subject}")

    classes = sorted({int(value) for plane in mask if plane.any() for value in np.unique(plane[plane != 0])})
    keys: list[Patch | Line2D] = [
        Patch(color=tuple(class_colour(value)), label=f"Mask, class {value}") for value in classes
    ]
    keys = keys or [Patch(color="none", label="The mask is empty")]
    if label is not None:
        keys.append(Line2D([], [], color=LABEL_COLOUR, linestyle="dashed", label="True label"))
    figure.legend(handles=keys, loc="lower center", ncols=min(len(keys), 6), frameon=False)
    figure.suptitle(printable(title), parse_math=False, fontsize=14)
    return figure


def save_figure(figure: Figure, path: str | Path) -> None:
    """Save atomically, in the format of the path's suffix."""
    with atomic_path(path) as temporary, warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes, which is no cause for a warning per letter.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from")
        figure.savefig(temporary, format=Path(path).suffix[1:] or "png")


def printable(name: str) -> str:
    """``name`` without the lone surrogates of a file name that is not UTF-8, which no font can draw."""
    return name.encode(errors="replace").decode()


def draw_plane(axes: Axes, view: View, picture: np.ndarray, steps: np.ndarray) -> None:
    """Show the RGB ``picture`` of a view on axes in millimetres."""
    down, across = PAGE_AXES[view.axis]
    (top, bottom), (left, right) = (
        (np.array([view.window[i].start, view.window[i].stop]) - 0.5) * steps[i] for i in (down, across)
    )
    axes.imshow(picture, extent=(left, right, bottom, top))
    axes.set(xlabel=f"{AXIS_NAMES[across]} (mm)", ylabel=f"{AXIS_NAMES[down]} (mm)", autoscale_on=False)


def class_colour(classes: np.ndarray | int) -> np.ndarray:
    return CLASS_COLOURS[(np.asarray(classes, int) - 1) % len(CLASS_COLOURS)]


def _draw_view(
    axes: Axes,
    view: View,
    image: np.ndarray,
    mask: np.ndarray,
    label: np.ndarray | None,
    steps: np.ndarray,
    *,
    opacity: float,
) -> None:
    draw_plane(axes, view, overlay(view.of(image), view.of(mask), opacity=opacity), steps)
    if label is not None:
        _outline(axes, view, view.of(label) != 0, steps, LABEL_COLOUR, "dashed")


def _outline(
    axes: Axes, view: View, inside: np.ndarray, steps: np.ndarray, colour: Sequence[float] | np.ndarray, style: str
) -> None:
    if inside.any():
        # One empty voxel all round closes the outline of a part that reaches the edge.
        y, x = (np.arange(view.window[i].start - 1, view.window[i].stop + 1) * steps[i] for i in PAGE_AXES[view.axis])
        outline = axes.contour(x, y, np.pad(inside, 1), [0.5], colors=[tuple(colour)], linestyles=style, linewidths=1.2)
        outline.set_zorder(3 if style == "dashed" else 2)  # dashes on top let both outlines show where they agree
