"""The report's pictures, as the dictionaries that Plotly draws. No text of the user's goes into them."""

import base64
import io
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from PIL import Image

from baggage_seg.report.judged import Judged, own_voxels
from baggage_seg.report.pictures import AXIS_NAMES, PAGE_AXES, View, overlay, widest_slice
from baggage_seg.report.verdict import Finding
from baggage_seg.report.xray import METAL, cell_for, projections
from baggage_seg.transforms.pooling import average_pool, max_pool
from baggage_seg.transforms.regions import bounding_box, dilate, enlarged, hull, widened

Figure = dict[str, Any]
MARK = (226, 0, 26)
PROJECTED_CELLS, SOLID_CELLS, MOST_FACES = 24e6, 3e6, 40_000
# So that a page stays under 8 MB however many objects it has. Plotly itself takes 4.7.
SLICES, SLICES_AN_OBJECT, MOST_SLICED, MOST_MARKED = 240, 32, 80, 500
SCAN_SLICE_COUNT = 48
PROJECTION_BYTES, SLICES_BYTES, LARGEST_SIDE = 70_000, 900_000, 640
FILLED = 0.3  # of a cell on a surface: under a half, so that thin parts stay
THING, ROOM = 0.1, 0.15  # views open on all that is this dense, with this share of its size round it


def _picture(rgb: np.ndarray, most_bytes: int) -> str:
    image = Image.fromarray(np.rint(rgb * 255).astype(np.uint8))
    while True:
        image.save(buffer := io.BytesIO(), "JPEG", quality=85, subsampling=0, optimize=True)
        if buffer.tell() <= most_bytes:
            return f"data:image/jpeg;base64,{base64.b64encode(buffer.getbuffer()).decode()}"
        image.thumbnail((side := int(0.9 * max(image.size) * (most_bytes / buffer.tell()) ** 0.5), side))


def _packed(values: np.ndarray, dtype: str) -> dict[str, str]:
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()}


def _flat(view: View, steps: np.ndarray, source: str) -> Figure:
    """A picture of a view, on axes in millimetres from the scan's corner."""
    (top, bottom), (left, right) = (
        (view.window[i].start * steps[i], view.window[i].stop * steps[i]) for i in PAGE_AXES[view.axis]
    )
    down, across = (f"{AXIS_NAMES[i]} (mm)" for i in PAGE_AXES[view.axis])
    place = {"xref": "x", "yref": "y", "x": left, "y": top, "sizex": right - left, "sizey": bottom - top}
    plain = {"showgrid": False, "zeroline": False, "constrain": "domain", "showline": True, "mirror": True}
    layout = {
        "images": [place | {"source": source, "sizing": "stretch", "layer": "below"}],
        "xaxis": plain | {"range": [left, right], "title": {"text": across}},
        "yaxis": plain | {"range": [bottom, top], "title": {"text": down}, "scaleanchor": "x"},
        "margin": {"l": 55, "r": 10, "t": 25, "b": 45},
        "plot_bgcolor": "white",
    }
    corners = {"type": "scatter", "x": [left, right], "y": [top, bottom], "mode": "none", "hoverinfo": "skip"}
    return {"data": [corners], "layout": layout}  # the corners let a double click show all of it


def _surface(inside: np.ndarray, corner: np.ndarray, steps: np.ndarray) -> dict[str, Any]:
    """The boolean cells' surface, made coarser until it has few enough faces."""
    from skimage.measure import marching_cubes

    for factor in count(1):
        shares = np.pad(average_pool(inside, (factor,) * 3, 0), 1)
        level = min(FILLED, shares.max() / 2)
        if 2 * sum(np.count_nonzero(np.diff(shares > level, axis=axis)) for axis in range(3)) <= MOST_FACES:
            break
    if not level:
        return {"type": "mesh3d"}
    points, faces, *_ = marching_cubes(shares, level)
    points = corner + (points - 0.5) * factor * steps
    # Plotly's z points up, and a scanner's y down.
    places = {name: _packed(points[:, axis], "f4") for name, axis in zip("xyz", (2, 0, 1), strict=True)}
    corners = {name: _packed(column, "u2") for name, column in zip("ijk", faces.T, strict=True)}
    return {"type": "mesh3d", "hoverinfo": "skip", "showlegend": True, **places, **corners}


class Figures:
    """Objects are numbered from 1, as the page's table has them."""

    def __init__(self, judged: Judged) -> None:
        self.judged, self.steps = judged, np.array(judged.scan.grid.spacing[::-1])
        self._cell = cell_for(judged.mask.shape, PROJECTED_CELLS)

    @cached_property
    def _pooled(self) -> np.ndarray:
        judged = self.judged
        air = judged.densities.offset if judged.densities else float(judged.scan.array[0, 0, 0])
        return average_pool(judged.scan.array, (self._cell,) * 3, air)

    @cached_property
    def _contents(self) -> list[list[float]]:
        """From where to where, in millimetres along each axis, there is anything to see."""
        judged, shape = self.judged, self.judged.mask.shape
        boxes = [finding.box for finding in judged.objects]
        if (densities := judged.densities) and (
            things := bounding_box(self._pooled > densities.offset + THING * densities.scale)
        ):
            box = hull([enlarged(things, (self._cell,) * 3), *boxes], 3)
            box = widened(box, int(ROOM * max(side.stop - side.start for side in box)), shape)
        else:
            box = View.whole(shape, 0).window
        return [[side.start * step, side.stop * step] for side, step in zip(box, self.steps.tolist(), strict=True)]

    def projections(self) -> list[Figure]:
        """Along z, y and x, with a numbered box round each object. Scans other than bags get grey maxima."""
        pooled, densities, steps, figures = self._pooled, self.judged.densities, self.steps * self._cell, []
        if densities:
            pictures = projections(pooled, densities, steps)
        else:
            pictures = [overlay(flat := pooled.max(axis), np.zeros(flat.shape, int), opacity=0) for axis in range(3)]
        for axis, picture in enumerate(pictures):
            figure = _flat(
                View.whole(pooled.shape, axis),
                steps,
                _picture(picture.swapaxes(0, 1) if axis == 2 else picture, PROJECTION_BYTES),
            )
            (top, bottom), (left, right) = (self._contents[i] for i in PAGE_AXES[axis])
            figure["layout"]["xaxis"]["range"], figure["layout"]["yaxis"]["range"] = [left, right], [bottom, top]
            figure["layout"] |= self._marks(axis)
            figures.append(figure)
        return figures

    def _marks(self, axis: int) -> dict[str, list]:
        boxes, numbers, colour = [], [], f"rgb{MARK}"
        for number, finding in enumerate(self.judged.objects[:MOST_MARKED], 1):
            (y0, y1), (x0, x1) = (
                (finding.box[i].start * self.steps[i], finding.box[i].stop * self.steps[i]) for i in PAGE_AXES[axis]
            )
            boxes.append(
                {"type": "rect", "x0": x0, "x1": x1, "y0": y0, "y1": y1, "line": {"color": colour, "width": 2}}
            )
            tag = {"text": str(number), "showarrow": False, "bgcolor": colour, "font": {"color": "white"}}
            numbers.append(tag | {"x": x0, "y": y0, "xanchor": "left", "yanchor": "bottom"})
        return {"shapes": boxes, "annotations": numbers[:MOST_SLICED][::-1]}

    def slices(self) -> list[Figure]:
        """For each of the surest ``MOST_SLICED`` objects, a slider through its flat side."""
        objects = self.judged.objects[:MOST_SLICED]
        each = min(SLICES // max(len(objects), 1), SLICES_AN_OBJECT)
        return [self._slices_of(finding, each, SLICES_BYTES // (each * len(objects))) for finding in objects]

    def _slices_of(self, finding: Finding, most: int, bytes_each: int) -> Figure:
        judged, box = self.judged, finding.box
        axis, widest = widest_slice(own_voxels(judged.mask, finding), self.steps)
        first = box[axis].start + widest
        spread = np.linspace(box[axis].start, box[axis].stop - 1, most - 1).round().astype(int)
        indices = sorted({first, *spread.tolist()})
        views = [View.around(box, axis, index, judged.mask.shape, self.steps) for index in indices]
        return self._draw_slider(views, indices.index(first), bytes_each)

    def draw_scan_slices(self) -> Figure:
        """A slider through evenly spaced slices of the whole scan, along z."""
        depth, *cross_section = View.whole(self.judged.mask.shape, 0).window
        indices = np.unique(np.linspace(0, depth.stop - 1, SCAN_SLICE_COUNT).round().astype(int)).tolist()
        views = [View(0, (slice(index, index + 1), *cross_section)) for index in indices]
        return self._draw_slider(views, len(views) // 2, SLICES_BYTES // len(views))

    def _draw_slider(self, views: list[View], active_index: int, bytes_each: int) -> Figure:
        judged, axis = self.judged, views[0].axis
        indices = [view.window[axis].start for view in views]
        stride = -(-max(views[0].of(judged.mask).shape) // LARGEST_SIDE)
        planes, masks = (
            np.stack([v.of(a)[::stride, ::stride] for v in views]) for a in (judged.scan.array, judged.mask)
        )
        pictures = overlay(planes, np.zeros_like(masks), opacity=0)  # together, so that all have one grey scale
        for picture, inside in zip(pictures, masks > 0, strict=True):
            picture[dilate(inside) & ~inside] = np.divide(MARK, 255)
        sources = [_picture(picture, bytes_each) for picture in pictures]
        figure = _flat(views[0], self.steps, sources[active_index])
        stops = [
            {"label": str(index), "method": "relayout", "args": [{"images[0].source": source}]}
            for index, source in zip(indices, sources, strict=True)
        ]
        slider = {"active": active_index, "steps": stops, "pad": {"t": 45}}
        figure["layout"]["sliders"] = [slider | {"currentvalue": {"prefix": f"Slice along {AXIS_NAMES[axis]}: "}}]
        return figure

    def solid(self) -> Figure:
        """The objects, among the scan's other metal, to be turned."""
        judged, traces = self.judged, []
        if judged.densities:
            cell = cell_for(self._pooled.shape, SOLID_CELLS)
            metal = max_pool(self._pooled, (cell,) * 3) > judged.densities.offset + METAL * judged.densities.scale
            side = cell * self._cell
            for finding in judged.objects:
                box = tuple(slice(s.start // side, -(-s.stop // side)) for s in finding.box)
                metal[box] &= ~dilate(max_pool(judged.mask[enlarged(box, (side,) * 3)], (side,) * 3) > 0)
            traces.append(
                _surface(metal, np.zeros(3), self.steps * side)
                | {"name": "other metal", "color": "#7d93b2", "opacity": 0.35}
            )
        if judged.objects:
            box = hull([finding.box for finding in judged.objects], 3)
            cell = cell_for(judged.mask[box].shape, SOLID_CELLS)
            corner = np.array([side.start for side in box]) * self.steps
            found = _surface(max_pool(judged.mask[box], (cell,) * 3) > 0, corner, self.steps * cell)
            traces.append(found | {"name": "found", "color": f"rgb{MARK}"})
        z, y, x = self._contents
        spans = {"x": ("x", x), "y": ("z", z[::-1]), "z": ("y", y[::-1])}
        scene: dict[str, Any] = {
            f"{key}axis": {"title": {"text": f"{name} (mm)"}, "range": span} for key, (name, span) in spans.items()
        }
        sides = np.ptp([x, z, y], axis=1)
        scene["aspectratio"] = dict(zip("xyz", (sides / sides.max()).tolist(), strict=True))
        scene["camera"] = {"eye": {"x": 0.8, "y": -0.9, "z": 1.1}}
        return {
            "data": traces,
            "layout": {"scene": scene, "margin": dict.fromkeys("lrtb", 0), "legend": {"x": 0, "y": 1}},
        }
