"""Whether the files at hand are the whole of a DICOM or DICOS scan."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import blaming
from baggage_seg.io.dicom_geometry import get_slice_distance, measure_z_range
from baggage_seg.io.dicom_header import DicomFile, read_header, read_series_key
from baggage_seg.io.formats import format_of

ADD_SLICES = "Copy the whole series again. If it was cropped on purpose, convert it to NIfTI, NRRD or MetaImage"
COUNT_KEYWORDS = ("ImagesInAcquisition", "NumberOfSeriesRelatedInstances", "NumberOfSlices")


def check_complete(source: Path, files: list[DicomFile], localizers: list[DicomFile], slice_step: float) -> None:
    """Refuse ``files`` if their stated counts or instance numbers show that slices are missing.

    ``localizers`` may share their count and numbering. ``slice_step`` is the measured distance in millimetres.
    """
    frame_count = sum(file.frame_count for file in files)
    part_count = _get_max_value(files, ["InConcatenationTotalNumber"])
    if part_count > len(files):
        raise InputError(source, f"holds {len(files)} of the {part_count} files of its concatenation", ADD_SLICES)
    series_uid = files[0].header.get("SeriesInstanceUID")
    localizers = [file for file in localizers if file.header.get("SeriesInstanceUID") == series_uid]
    stated_count = _get_max_value(files, COUNT_KEYWORDS)
    if stated_count > frame_count + len(localizers):
        raise InputError(source, f"holds {frame_count} of the {stated_count} slices that its header states", ADD_SLICES)
    if frame_count > len(files):
        if first_frame := min(int(file.header.get("ConcatenationFrameOffsetNumber") or 0) for file in files):
            raise InputError(source, f"lacks the first {first_frame} frames of its concatenation", ADD_SLICES)
    elif stated_count != frame_count:
        _check_numbering(source, files, localizers, slice_step)


def group_sections(paths: Iterable[Path]) -> list[list[Path]]:
    """The groups of multi-frame files that are sections of one bag: one series and image type, other positions."""
    by_series = defaultdict(list)
    for path in paths:
        with suppress(InputError):
            if key := read_series_key(path):
                by_series[key].append(path)
    groups = []
    for members in by_series.values():
        if len(members) > 1 and _are_sections(members):
            groups.append(sorted(members))
    return groups


def check_no_other_sections(path: Path) -> None:
    """Refuse a multi-frame file that lies beside another section of its bag."""
    if not (key := read_series_key(path)):
        return
    members = [path]
    with suppress(PermissionError):  # A directory may grant access to a file and not to its listing.
        for other in path.parent.iterdir():
            with suppress(InputError, OSError):
                if other != path and other.name[0] != "." and format_of(other) == "dicom":
                    members += [other] * (read_series_key(other) == key)
    if len(members) > 1 and _are_sections(members):
        cause = f"is one section of a scan whose series continues in {min(members[1:]).name}"
        raise InputError(path, cause, "Give a directory that holds the sections of this one bag")


def _are_sections(paths: list[Path]) -> bool:
    """Copies and repeated scans cover the same positions. Sections do not, or differ in size under one instance UID."""
    try:
        files = [file for file in map(read_header, paths) if file.is_whole_scan]
        with blaming(paths[0]):
            ranges = np.array(sorted(map(measure_z_range, files))).reshape(-1, 2)
    except InputError:
        return True  # A damaged file of the same series may be a section.
    sizes = {
        (file.header.get("SOPInstanceUID"), file.header.Rows, file.header.Columns, file.frame_count) for file in files
    }
    if len(sizes) > len({instance_uid for instance_uid, *_ in sizes}):
        return True
    tolerance = 0.1 * np.ptp(ranges, axis=1)[1:]
    return bool((np.diff(ranges, axis=0).min(axis=1) > tolerance).any())


def _check_numbering(source: Path, files: list[DicomFile], localizers: list[DicomFile], slice_step: float) -> None:
    numbers = [file.header.get("InstanceNumber") for file in files]
    if not all(isinstance(number, int) for number in numbers) or len(set(numbers)) < len(numbers):
        return  # Absent or repeated numbers count nothing.
    numbers += [number for file in localizers if isinstance(number := file.header.get("InstanceNumber"), int)]
    ordered = np.unique(numbers)
    steps, distance = np.diff(ordered), get_slice_distance(files[0])
    # Even positions with skipped numbers: every second slice is lost, unless the slices still adjoin.
    if steps.min() > 1 and not (distance and slice_step < 1.5 * abs(distance)):
        cause = f"lacks slices: its instance numbers jump from {ordered[0]} to {ordered[1]}"
        raise InputError(source, cause, ADD_SLICES)
    if ordered[0] > steps.min():
        raise InputError(source, f"lacks its first slices: its instance numbers start at {ordered[0]}", ADD_SLICES)


def _get_max_value(files: list[DicomFile], keywords: Iterable[str]) -> int:
    values = (file.header.get(keyword) for file in files for keyword in keywords)
    return max((int(value) for value in values if isinstance(value, int)), default=0)
