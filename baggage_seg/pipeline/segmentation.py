"""What a model found in a scan."""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, as_volume, image_like, source_files, write_volume
from baggage_seg.io.slicer import segment_fields
from baggage_seg.io.stamps import compute_revision
from baggage_seg.io.surfaces import surface
from baggage_seg.report.judged import Judged
from baggage_seg.report.pictures import class_colour
from baggage_seg.report.verdict import Finding, box_record
from baggage_seg.transforms.regions import Box, hull, occupied_boxes, widened
from baggage_seg.transforms.scaling import Scaling


def get_timestamp() -> str:
    """The current time in ISO 8601, in UTC."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _parse_frame_order(volume: Volume) -> tuple[int, ...]:
    """Empty unless the field is a permutation of the slice indices: MetaImage and NRRD headers can hold any text."""
    indices = [int(word) for word in volume.header.get("FrameOrder", "").split() if word.isdecimal()]
    return tuple(indices) if sorted(indices) == list(range(len(volume.array))) else ()


@dataclass(frozen=True, eq=False)
class Segmentation:
    """``array`` is the (z, y, x) uint8 mask on the scan's ``grid``. ``rejected`` counts the erased specks.

    ``shades`` holds each voxel's probability from 0 to 255, and ``classes`` the name of each value of the mask.
    ``frame_order`` holds the file's frame index of each slice, if the reader reordered them.
    """

    array: np.ndarray = field(repr=False)
    grid: Grid
    objects: list[Finding]
    rejected: dict[str, int]
    windows: int
    min_confidence: float
    shades: Volume = field(repr=False)
    classes: dict[int, str]
    simulated: bool
    densities: Scaling | None = field(repr=False)
    queries: int = 0
    box_margin: int | None = None
    model_name: str = ""
    model_digest: str = ""
    seconds: float = 0.0
    time: str = field(default_factory=get_timestamp)
    source: Any = field(default=None, repr=False)
    frame_order: tuple[int, ...] = field(default=(), repr=False)
    source_revision: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        """Keep what the reports need of ``source``. Both fields survive ``replace(self, source=path)``."""
        if isinstance(self.source, Volume):
            object.__setattr__(self, "frame_order", _parse_frame_order(self.source))
        elif self._file and not self.source_revision:
            object.__setattr__(self, "source_revision", compute_revision(self._file))

    @cached_property
    def mask(self) -> Any:
        """The mask as the kind of image that was given, with its geometry; an array for a path or an array."""
        return image_like(self.source, Volume(self.array, self.grid))

    @property
    def volume(self) -> Volume:
        return Volume(self.array, self.grid, occupied=hull([finding.box for finding in self.objects], 3))

    def probabilities(self) -> Volume:
        """Each voxel's float32 probability of being an object's, before any is erased; 0 where none was sought."""
        values, box = np.zeros(self.array.shape, np.float32), self.shades.occupied or ()
        np.divide(self.shades.array[box], np.float32(255), out=values[box])
        return replace(self.shades, array=values)

    @property
    def verdict(self) -> str:
        return "alarm" if self.objects else "clear"

    @property
    def boxes(self) -> list[Box]:
        """Each object's (z, y, x) box, widened by a box model's margin."""
        return [widened(finding.box, self.box_margin or 0, self.array.shape) for finding in self.objects]

    def mesh(self) -> Any:
        """The objects' surface as a ``trimesh.Trimesh``, in the scanner's LPS millimetres."""
        return surface(self.array, self.grid, occupied_boxes(self.array, hull(self.boxes, 3)))

    def summary(self) -> dict[str, Any]:
        boxes = {"box_margin": self.box_margin, "boxes": [box_record(self.grid, box) for box in self.boxes]}
        return {
            "verdict": self.verdict,
            "objects": [asdict(finding) for finding in self.objects],
            **({} if self.box_margin is None else boxes),
            "min_confidence": self.min_confidence,
            "rejected": self.rejected,
            "spacing": list(self.grid.spacing),
            "spacing_assumed": not self.grid.has_spacing,
            "windows": self.windows,
            "queries": self.queries,
            "seconds": round(self.seconds, 3),
            "time": self.time,
            "model_name": self.model_name,
            "model_digest": self.model_digest,
            "model_saw_only_simulated_bags": self.simulated,
        }

    def figures(self) -> dict[str, Any]:
        """The report's pictures as Plotly figures: ``above``, ``front``, ``side``, ``3d``, ``slices 1``, ..."""
        from plotly.graph_objects import Figure

        from baggage_seg.report.figures import Figures

        drawn = Figures(self._judged())
        figures = dict(zip(("front", "above", "side"), drawn.projections(), strict=True)) | {"3d": drawn.solid()}
        figures |= {f"slices {number}": figure for number, figure in enumerate(drawn.slices(), 1)}
        return {name: Figure(figure) for name, figure in figures.items()}

    def write_report(self, path: str | Path, name: str | None = None) -> None:
        """A page of HTML, with the title ``name``."""
        from baggage_seg.report.pages import write_report

        write_report(self._apart(path), name or Path(path).stem, self.summary(), self._judged())

    def write_tdr(self, path: str | Path, scan: Path | None = None) -> None:
        """A DICOS Threat Detection Report that refers to ``scan``, by default the file that was judged."""
        from baggage_seg.report.tdr import write_tdr

        if scan is None:
            self._check_source_unchanged()
        write_tdr(
            self._apart(path),
            scan or self._file,
            self.array,
            self.objects,
            self.seconds,
            model=(self.model_name, self.model_digest),
            frame_order=self.frame_order,
        )

    def write_slicer(self, path: str | Path) -> None:
        """A ``.seg.nrrd`` with each class's name and colour."""
        segments = {value: (name, class_colour(value).tolist()) for value, name in self.classes.items()}
        write_volume(replace(self.volume, header=segment_fields(segments, self.grid.size)), self._apart(path))

    @property
    def _file(self) -> Path | None:
        return Path(self.source) if isinstance(self.source, str | PathLike) else None

    def _apart(self, path: str | Path) -> Path:
        if self._file and Path(path).resolve() in [file.resolve() for file in source_files(self._file)]:
            raise InputError(path, "is the scan itself", "Choose another name")
        return Path(path)

    def _check_source_unchanged(self) -> None:
        if self._file and self._file.exists() and compute_revision(self._file) != self.source_revision:
            raise InputError(self._file, "has changed since it was judged", "Segment it again")

    def _judged(self) -> Judged:
        """A file is read again, since a result does not hold its scan in memory."""
        scan = as_volume(self.source)
        self._check_source_unchanged()
        return Judged(replace(scan, grid=self.grid), self.array, self.objects, self.densities)
