"""What was measured from a set of shapes, and what follows from it. A classifier keeps it."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator
from scipy import ndimage

from baggage_seg.data.documents import Document
from baggage_seg.data.shape_sets import Shapes
from baggage_seg.io.shapes import Framing
from baggage_seg.transforms.shape_poses import ShapePoses

SMALLEST_GRID, LARGEST_GRID = 8, 256
GridSide = Annotated[int, Field(ge=SMALLEST_GRID, le=LARGEST_GRID)]
SAMPLE, ALIKE = 200, 1.5


class Poses(Document):
    """``ShapePoses`` explains each."""

    degrees: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0, 0, 0)
    mirror: tuple[Literal[0, 1, 2], ...] = ()
    zoom: NonNegativeFloat = 0.05  # proportions tell a dresser from a night stand
    shift: NonNegativeFloat = 0.05


OBJECT_POSES = Poses(degrees=(10, 0, 0), mirror=(0, 1, 2), zoom=0.1)  # they are laid straight, but any way round


class ShapePlan(Document):
    """``Framing`` explains ``grid``, ``extent`` and ``solid``. Shapes ``from_scans`` are cut-out objects."""

    format_version: Literal[1] = 1
    task: Literal["classification"] = "classification"
    classes: list[str] = Field(default=[str(number) for number in range(40)], min_length=2)
    grid: GridSide = 30
    extent: int = Field(default=24, ge=1)
    solid: bool = True
    from_scans: bool = False
    poses: Poses = Poses()

    @model_validator(mode="after")
    def _fits(self) -> ShapePlan:
        if self.extent > self.grid or len(set(self.classes)) < len(self.classes):
            raise ValueError("the extent exceeds the grid, or a class stands twice")
        return self

    @property
    def framing(self) -> Framing:
        return Framing(self.grid, self.extent, self.solid)

    @property
    def pose_range(self) -> ShapePoses:
        return ShapePoses(**dict(self.poses))


def _symmetries(shapes: Shapes) -> dict[str, Any]:
    """The mirroring, and any turns, that leave each class's mean shape much as it is.

    Shapes that all stand upright and face one way are easier to learn so, and must not be turned.
    """
    classes = [shapes.grids[shapes.labels == label][:SAMPLE] for label in np.unique(shapes.labels)]
    means = ndimage.gaussian_filter(np.stack([own.mean(0, np.float32) for own in classes]), (0, 1.5, 1.5, 1.5))
    means /= means.sum((1, 2, 3), keepdims=True).clip(min=1e-6)
    mirrored = np.array([np.abs(np.flip(means, axis) - means).sum() for axis in (1, 2, 3)])
    turned = np.array([np.abs(np.rot90(means, axes=plane) - means).sum() for plane in ((2, 3), (1, 3), (1, 2))])
    return {"mirror": [int(mirrored.argmin())], "degrees": (180.0 * (turned <= ALIKE * mirrored.min())).tolist()}


def plan_shapes(shapes: Shapes, source: object, *, from_scans: bool) -> ShapePlan:
    some = shapes.grids[:: max(len(shapes) // SAMPLE, 1)] > 0
    boxes = [box for grid in some for box in ndimage.find_objects(grid.view(np.uint8))]
    inner = ndimage.minimum_filter(some, (1, 3, 3, 3), mode="constant")
    values = {
        "classes": sorted(set(shapes.labels.tolist()), key=lambda label: (len(label) * label.isdigit(), label)),
        "grid": shapes.grids.shape[1],
        "extent": int(np.median([max(side.stop - side.start for side in box) for box in boxes] or [1])),
        "solid": bool(inner.sum() > 0.02 * some.sum()),
        "from_scans": from_scans,
        "poses": OBJECT_POSES if from_scans else _symmetries(shapes),
    }
    return ShapePlan.checked(values, source)
