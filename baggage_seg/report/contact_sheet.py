"""Many labelled scans on one page, to see at a glance whether each label sits on its object."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from baggage_seg.report.pictures import PAGE_AXES, View, close_view, largest_part, overlay, printable, widest_slice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIDE = 160
GAP = 2
PER_SHEET = 48
CAPTION_HEIGHT, CAPTION_LETTERS = 36, 40


def thumbnail(image: np.ndarray, label: np.ndarray, *, spacing: Sequence[float]) -> np.ndarray:
    """RGB uint8, 160 pixels high: a close slice through the label, beside a projection of the whole scan.

    Arrays are (z, y, x) and ``spacing`` is (x, y, z). With an empty label the slice is the middle one.
    """
    steps = np.array(spacing[::-1], float)
    extent = steps * image.shape
    strides = np.maximum(np.round(extent.max() / SIDE / steps), 1).astype(int)
    sparse = tuple(slice(None, None, stride) for stride in strides)
    sparse_image, sparse_label = np.ascontiguousarray(image[sparse]), np.ascontiguousarray(label[sparse])
    projection = View.whole(sparse_image.shape, int(extent.argmin()))

    view = _close_view_of_sample(sparse_label, strides, image.shape, steps)
    if view is None and label.max():  # too small for the strides to meet
        view = close_view(label, steps)
    if view is None:
        axis = projection.axis
        view = View.around(View.whole(image.shape, axis).window, axis, image.shape[axis] // 2, image.shape, steps)
    gap = np.full((SIDE, GAP, 3), 255, np.uint8)
    left = _square(view, image, label, steps, opacity=0.5)
    return np.hstack([left, gap, _square(projection, sparse_image, sparse_label, steps * strides, opacity=0.75)])


def draw_contact_sheet(thumbnails: Sequence[tuple[str, np.ndarray]]) -> Figure:
    """A grid of 1 to 48 (name, thumbnail) pairs, pixel for pixel, with each name above its picture."""
    from matplotlib.figure import Figure

    if not 1 <= len(thumbnails) <= PER_SHEET:
        raise ValueError(f"a sheet holds 1 to {PER_SHEET} thumbnails, not {len(thumbnails)}")
    columns = min(math.ceil(math.sqrt(len(thumbnails) * 0.7)), len(thumbnails))
    cell_height, cell_width = SIDE + CAPTION_HEIGHT, 2 * SIDE + GAP + 12
    height, width = math.ceil(len(thumbnails) / columns) * cell_height + 6, columns * cell_width
    page = np.full((height, width, 3), 255, np.uint8)
    figure = Figure(figsize=(width / 100, height / 100), dpi=100)
    for index, (name, picture) in enumerate(thumbnails):
        top, left = index // columns * cell_height + CAPTION_HEIGHT, index % columns * cell_width + 6
        page[top : top + SIDE, left : left + picture.shape[1]] = picture
        if len(name) > 2 * CAPTION_LETTERS:  # the end of a path is what tells scans apart
            name = "…" + name[1 - 2 * CAPTION_LETTERS :]
        caption = textwrap.fill(printable(name), CAPTION_LETTERS)
        figure.text(left / width, 1 - (top - 2) / height, caption, fontsize=9, va="bottom", parse_math=False)
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[])
    axes.imshow(page, interpolation="none")
    return figure


def _close_view_of_sample(
    sample: np.ndarray, strides: np.ndarray, shape: Sequence[int], steps: np.ndarray
) -> View | None:
    found = largest_part(sample)
    if found is None:
        return None
    box, part = found
    axis, index = widest_slice(part, steps * strides)
    full = [slice(span.start * stride, span.stop * stride) for span, stride in zip(box, strides.tolist(), strict=True)]
    return View.around(full, axis, full[axis].start + index * int(strides[axis]), shape, steps)


def _square(view: View, image: np.ndarray, label: np.ndarray, steps: np.ndarray, *, opacity: float) -> np.ndarray:
    """The view in true proportions, centred on a black square."""
    plane = view.of(image)
    extent = steps[list(PAGE_AXES[view.axis])] * plane.shape
    height, width = np.maximum(np.round(extent * SIDE / extent.max()), 1).astype(int)
    nearest = np.ix_(np.arange(height) * plane.shape[0] // height, np.arange(width) * plane.shape[1] // width)
    square = np.zeros((SIDE, SIDE, 3), np.uint8)
    top, left = (SIDE - height) // 2, (SIDE - width) // 2
    square[top : top + height, left : left + width] = 255 * overlay(
        plane[nearest], view.of(label)[nearest], opacity=opacity
    )
    return square
