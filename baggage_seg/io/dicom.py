"""DICOM series, multi-frame DICOM and DICOS CT. All are frames with positions."""

from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming, checked_size, multichannel
from baggage_seg.io.dicom_completeness import check_complete, check_no_other_sections
from baggage_seg.io.dicom_frames import check_length, read_frames
from baggage_seg.io.dicom_geometry import ONE_SERIES, ONE_VOLUME, locate_frames
from baggage_seg.io.dicom_header import DicomFile, read_header
from baggage_seg.io.dicom_values import convert_stored_values
from baggage_seg.io.volume import Volume

ANNOTATIONS = ("SEG", "RTDOSE")
IDENTIFIERS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def read(path: Path) -> Volume:
    file = read_header(path)
    if file.is_other_object:
        raise InputError(path, f"is a DICOM object of class {file.sop_class.name}, not a 3D scan", "Give the scan")
    if not file.is_whole_scan:
        part = "a single 2D DICOM slice" if file.frame_count == 1 else "one part of a DICOM scan"
        raise InputError(path, f"is {part}", f"Give the folder that holds the whole series, {path.parent}")
    check_no_other_sections(path)
    return _stack(path, [file], [])


def read_series(folder: Path, paths: list[Path]) -> Volume:
    files = [read_header(path) for path in paths]
    localizers = [file for file in files if file.is_localizer]
    if not (files := [file for file in files if not file.is_localizer]):
        raise InputError(folder, "holds only localizers, which are 2D images", "Give the series of slices")
    if (count := len({file.header.get("SeriesInstanceUID") for file in files})) > 1:
        raise InputError(folder, f"mixes {count} DICOM series", ONE_SERIES)
    return _stack(folder, files, localizers)


def is_slice(path: Path) -> bool | None:
    """True for a part of a series, False for a whole scan, None for any other object."""
    file = read_header(path)
    if file.is_other_object:  # A volume of an unsupported class is listed, so that reading reports it.
        return False if file.frame_count > 1 and file.header.get("Modality") not in ANNOTATIONS else None
    return not file.is_whole_scan


def _stack(source: Path, files: list[DicomFile], localizers: list[DicomFile]) -> Volume:
    header = files[0].header
    if header.get("SamplesPerPixel", 1) != 1 or header.get("PhotometricInterpretation") == "PALETTE COLOR":
        raise multichannel(source, 3)
    size = checked_size(source, (header.Columns, header.Rows, sum(file.frame_count for file in files)))
    for file in files:
        with blaming(file.path):
            check_length(file)
    layouts = {tuple(map(f.header.get, ("Rows", "Columns", "BitsAllocated", "PixelRepresentation"))) for f in files}
    if len(layouts) > 1:
        raise InputError(source, "mixes slices or sections of different sizes or types", "Export it as one volume")
    if len(modalities := {file.modality or "unstated" for file in files}) > 1:
        raise InputError(source, f"mixes the modalities {' and '.join(sorted(modalities))}", ONE_VOLUME)
    grid, order = locate_frames(source, files, size)
    check_complete(source, files, localizers, grid.spacing[2])
    array, slots = None, iter(np.argsort(order))
    for file in files:
        with blaming(file.path):
            for frame in read_frames(file):
                if array is None:  # Only now has a real frame confirmed the header's size.
                    array = np.empty(grid.shape, frame.dtype.name)
                array[next(slots)] = frame
    assert array is not None
    text = {keyword: str(header.get(keyword)) for keyword in IDENTIFIERS if keyword in header}
    if len(files) == 1 and (np.diff(order) != 1).any():
        text["FrameOrder"] = " ".join(map(str, order))
    return Volume(convert_stored_values(array, files, order), grid, text, modality=files[0].modality)
