"""VTK, GIPL, MRC, MINC 2 and ITK's HDF5, through SimpleITK.

SimpleITK accepts a truncated file of the first three formats, so their length is checked first.
"""

import gzip
import math
import re
import struct
import threading
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from baggage_seg.errors import InputError
from baggage_seg.io.checks import damaged, truncated
from baggage_seg.io.convert_itk import borrow_simpleitk_array, build_itk_grid
from baggage_seg.io.names import known_suffix
from baggage_seg.io.volume import Grid, Volume

IMAGE_IO = {
    ".vtk": "VTKImageIO",
    ".gipl": "GiplImageIO",
    ".gipl.gz": "GiplImageIO",
    ".mrc": "MRCImageIO",
    ".mnc": "MINCImageIO",
    ".h5": "HDF5ImageIO",
    ".hdf5": "HDF5ImageIO",
}
GIPL_HEADER_BYTES, MRC_HEADER_BYTES, PREFIX_BYTES = 256, 1024, 4096
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
CONVERT = "Convert it to NIfTI, NRRD or MetaImage"
_lock = threading.Lock()  # HDF5 is not thread-safe, and ITK's warning switch is global.


def read(path: Path) -> Volume:
    suffix = known_suffix(path)
    _check_hdf5_length(path)
    reader = _read_information(path, IMAGE_IO[suffix])
    grid = _build_grid(path, reader)
    item_size = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).itemsize
    _check_length(path, suffix, math.prod(grid.size) * item_size)
    with _lock:
        image = reader.Execute()
    if suffix == ".mrc":  # The format's unit is the ångström, which CT software ignores.
        grid = replace(grid, has_spacing=False)
    return Volume(borrow_simpleitk_array(image).reshape(grid.shape), grid)


def read_grid(path: Path, image_io: str) -> Grid:
    """The geometry that ITK's reader ``image_io`` finds in a header."""
    return _build_grid(path, _read_information(path, image_io))


def _build_grid(path: Path, reader: sitk.ImageFileReader) -> Grid:
    geometry = reader.GetSize(), reader.GetSpacing(), reader.GetDirection(), reader.GetOrigin()
    return build_itk_grid(path, reader.GetNumberOfComponents(), *geometry)


def _read_information(path: Path, image_io: str) -> sitk.ImageFileReader:
    name = str(path)
    if name != name.encode(errors="replace").decode():
        raise InputError(path, "has a path that is not UTF-8, which SimpleITK cannot open", "Rename it")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(name)
    with _lock:
        shows_warnings = sitk.ProcessObject.GetGlobalWarningDisplay()
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            cause = f"is damaged, or is no image that ITK's {image_io} reads"
            raise InputError(path, cause, f"Copy it again. Otherwise: {CONVERT}") from error
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(shows_warnings)
    return reader


def _check_hdf5_length(path: Path) -> None:
    """HDF5 refuses a truncated file itself, but prints its call stack to stderr."""
    with path.open("rb") as file:
        block = file.read(PREFIX_BYTES)
    if not block.startswith(HDF5_SIGNATURE):
        return
    # By superblock version: where the size of an address is stored, and where the addresses start.
    size_offset, start = {0: (13, 24), 1: (13, 28)}.get(block[8], (9, 12))
    width = block[size_offset]
    expected, actual = int.from_bytes(block[start + 2 * width : start + 3 * width], "little"), path.stat().st_size
    if actual < expected:
        raise truncated(path, f"its header needs {expected:,} bytes, and it has {actual:,}")


def _check_length(path: Path, suffix: str, voxel_bytes: int) -> None:
    if IMAGE_IO[suffix] in ("MINCImageIO", "HDF5ImageIO"):
        return
    with gzip.open(path) if suffix.endswith(".gz") else path.open("rb") as file:
        try:
            expected = _get_data_offset(path, suffix, file.read(PREFIX_BYTES)) + voxel_bytes
            file.seek(expected - 1)
            surplus = len(file.read(1 + PREFIX_BYTES)) - 1  # Reaching the end of a gzip stream verifies its checksum.
        except EOFError as error:
            raise truncated(path, "its compressed voxels end early") from error
    if surplus < 0:
        raise truncated(path, f"its header needs {voxel_bytes:,} bytes of voxels")
    if surplus == PREFIX_BYTES:
        raise damaged(path, "it holds more voxels than its header says")


def _get_data_offset(path: Path, suffix: str, prefix: bytes) -> int:
    if suffix == ".mrc":
        byte_order = ">" if prefix[212] == 0x11 else "<"
        return MRC_HEADER_BYTES + struct.unpack_from(f"{byte_order}i", prefix, 92)[0]
    if suffix != ".vtk":
        return GIPL_HEADER_BYTES
    if not (header := re.match(rb"(?is).*?\nBINARY\s.*?\n(COLOR_SCALARS|LOOKUP_TABLE) [^\n]*\n", prefix)):
        raise InputError(path, "is no binary VTK file of scalars", CONVERT)
    return header.end()
