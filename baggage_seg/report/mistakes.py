"""Where a mask and its label disagree: three projections, and a close slice through each of the largest errors."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from baggage_seg.report.pictures import (
    AXIS_NAMES,
    PAGE_AXES,
    View,
    class_colour,
    close_view,
    draw_plane,
    overlay,
    printable,
    widest_slice,
)
from baggage_seg.transforms.regions import Box, occupied_boxes

MISSED, HIT, FALSE = 1, 2, 3  # as classes they are red, blue and yellow
MEANINGS = {HIT: "Hit: mask and label", MISSED: "Missed: label only", FALSE: "False: mask only"}
CLOSE_UPS = 3
MOST_FRAMES = 30


def outcomes(mask: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each voxel as ``HIT``, ``MISSED``, ``FALSE`` or 0."""
    result = np.zeros(mask.shape, np.uint8)
    for box in occupied_boxes(label):
        result[box][label[box] > 0] = MISSED
    for box in occupied_boxes(mask):
        inside = mask[box] > 0
        result[box][inside] = np.where(label[box][inside], HIT, FALSE)
    return result


def draw_mistakes(
    image: np.ndarray | None,
    mask: np.ndarray,
    label: np.ndarray,
    *,
    missed: Sequence[Box],
    false: Sequence[Box],
    spacing: Sequence[float] = (1, 1, 1),
    title: str = "",
) -> Figure:
    """``missed`` and ``false`` are the boxes of those objects, largest first. Without an image the ground is black.

    Arrays are (z, y, x) and ``spacing`` is (x, y, z).
    """
    steps, voxels = np.array(spacing[::-1], float), outcomes(mask, label)
    turns = zip_longest([(MISSED, box) for box in missed], [(FALSE, box) for box in false])
    errors = [error for error in chain.from_iterable(turns) if error][:MOST_FRAMES]
    close = []
    for number, (kind, box) in enumerate(errors[:CLOSE_UPS], 1):
        axis, index = widest_slice(voxels[box] == kind, steps)
        view = View.around(box, axis, box[axis].start + index, mask.shape, steps)
        close.append((f"{number}: {'missed' if kind == MISSED else 'false'} object", view))
    if not errors and (widest := close_view((voxels == MISSED) | (voxels == FALSE), steps)):
        close.append(("Largest difference", widest))

    figure = Figure(figsize=(14, 9.5), dpi=100)
    margins = {"left": 0.055, "right": 0.985, "bottom": 0.1, "top": 0.89, "hspace": 0.27, "wspace": 0.2}
    grid = figure.add_gridspec(2, 3, **margins)

    def panel(axes: Axes, view: View, marks: np.ndarray, heading: str, opacity: float) -> None:
        plane = np.zeros(marks.shape) if image is None else view.of(image)
        picture = overlay(plane, marks, opacity=opacity)
        if image is None:
            picture[marks > 0] = class_colour(marks[marks > 0])
        draw_plane(axes, view, picture, steps)
        axes.set_title(heading)

    for column, axis in enumerate((1, 0, 2)):
        axes = figure.add_subplot(grid[0, column])
        view = View.whole(mask.shape, axis)
        panel(axes, view, _commonest(voxels, axis), f"Along {AXIS_NAMES[axis]}", 0.85)
        for number, (kind, box) in enumerate(errors, 1):
            _frame(axes, view, box, steps, kind, str(number) if number <= CLOSE_UPS else "")
    for column, (subject, view) in enumerate(close):
        heading = f"{subject}, slice {view.window[view.axis].start} along {AXIS_NAMES[view.axis]}"
        panel(figure.add_subplot(grid[1, column]), view, view.of(voxels), heading, 0.6)
    keys = [Patch(color=tuple(class_colour(kind)), label=meaning) for kind, meaning in MEANINGS.items()]
    if image is None:
        keys.append(Patch(color="none", label="The scan was not found"))
    figure.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False)
    figure.suptitle(printable(title), parse_math=False, fontsize=14)
    return figure


def _commonest(voxels: np.ndarray, axis: int) -> np.ndarray:
    """The commonest outcome along each ray. The maximum would paint a whole hit in the colour of its thin rim."""
    down, across = sorted(PAGE_AXES[axis])
    counts = np.zeros((FALSE + 1, voxels.shape[down], voxels.shape[across]), int)
    for box in occupied_boxes(voxels):
        for kind in MEANINGS:
            counts[kind, box[down], box[across]] += np.count_nonzero(voxels[box] == kind, axis=axis)
    flat = np.expand_dims(counts.argmax(0), axis)
    return View.whole(flat.shape, axis).of(flat)


def _frame(axes: Axes, view: View, box: Box, steps: np.ndarray, kind: int, text: str) -> None:
    """A frame with a margin, so that even one voxel can be found."""
    margin = 0.015 * max(view.window[i].stop * steps[i] for i in PAGE_AXES[view.axis])
    (top, bottom), (left, right) = (
        ((box[i].start - 0.5) * steps[i] - margin, (box[i].stop - 0.5) * steps[i] + margin)
        for i in PAGE_AXES[view.axis]
    )
    colour = tuple(class_colour(kind))
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=colour, linewidth=1.2))
    if text:
        axes.text(left, top, text, fontsize=9, ha="right", va="bottom", bbox={"color": colour, "pad": 1.5})
