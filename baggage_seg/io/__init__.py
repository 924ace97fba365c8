"""Files and in-memory images to (z, y, x) arrays with geometry, and back. Imports neither torch nor MONAI."""

from baggage_seg.io.atomic import atomic_path, write_json
from baggage_seg.io.convert import as_volume, image_like
from baggage_seg.io.find import find_scans, source_files
from baggage_seg.io.geometry import grid_difference
from baggage_seg.io.names import mask_suffix, scan_name
from baggage_seg.io.read import read_label, read_volume
from baggage_seg.io.slicer import class_names
from baggage_seg.io.summary import describe
from baggage_seg.io.volume import Grid, Volume
from baggage_seg.io.write import write_volume

__all__ = [
    "Grid",
    "Volume",
    "as_volume",
    "atomic_path",
    "class_names",
    "describe",
    "find_scans",
    "grid_difference",
    "image_like",
    "mask_suffix",
    "read_label",
    "read_volume",
    "scan_name",
    "source_files",
    "write_json",
    "write_volume",
]
