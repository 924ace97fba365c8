"""What a DICOM or DICOS file is, from its header alone."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue

from baggage_seg.io.checks import blaming, damaged
from baggage_seg.io.modality import parse_modality

SLICE_BYTES, KEPT_SLICES, CACHED_SERIES_KEYS = 2**22, 2048, 2**17
FIRST_PIXEL_TAG, SERIES_UID_TAG = 0x7FE00008, 0x0020000E
SERIES_KEYWORDS = ("SeriesInstanceUID", "StudyInstanceUID", "PatientID", "ImageType")
# DICOS CT classes that pydicom does not know, whose pixels are 32-bit, 64-bit and float.
WIDE_CT_CLASSES = tuple(f"{uid.DICOSCTImageStorage}.{number}" for number in (1, 2, 3))

# Scanners break DICOM's text rules all the time. catch_warnings() around each read would not be thread-safe.
warnings.filterwarnings("ignore", module=r"pydicom\.")


@dataclass(frozen=True)
class DicomFile:
    path: Path
    header: pydicom.Dataset
    pixel_offset: int

    @property
    def sop_class(self) -> uid.UID:
        return uid.UID(self.header.get("SOPClassUID") or self.header.file_meta.get("MediaStorageSOPClassUID") or "")

    @property
    def is_other_object(self) -> bool:
        """Whether this is no part of a scan: a report, a structure set, a directory, an X-ray projection."""
        if self.sop_class in WIDE_CT_CLASSES:
            return False
        if not self.sop_class.keyword:  # A vendor's own class, or a file that ends before it names one.
            return "SeriesInstanceUID" in self.header and "Rows" not in self.header
        return "Image Storage" not in self.sop_class.name or "Digital X-Ray" in self.sop_class.name

    @property
    def frame_count(self) -> int:
        return int(self.header.get("NumberOfFrames") or 1)

    @property
    def is_whole_scan(self) -> bool:
        return self.frame_count > 1 and "ConcatenationUID" not in self.header

    @property
    def is_localizer(self) -> bool:
        return self.frame_count == 1 and not {"LOCALIZER", "SCOUT"}.isdisjoint(self.image_types)

    @property
    def image_types(self) -> list[str]:
        """The values of ``ImageType``, and of the first frame's ``FrameType`` and ``RescaleType``."""
        values = [
            self.header.get("ImageType"),
            self.frame_value(0, "CTImageFrameTypeSequence", "FrameType"),
            self.frame_value(0, "PixelValueTransformationSequence", "RescaleType"),
        ]
        return [
            str(term) for value in values if value for term in (value if isinstance(value, MultiValue) else [value])
        ]

    @property
    def modality(self) -> str | None:
        return parse_modality(str(self.header.get("Modality") or ""), self.image_types)

    @property
    def syntax(self) -> uid.UID:
        implicit = self.header.original_encoding[0]
        default = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        return self.header.file_meta.get("TransferSyntaxUID") or default

    def frame_value(self, frame: int, group: str, keyword: str, default: Any = None) -> Any:
        """A field of one frame: from its own functional group, the shared one, or the top level."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        groups = [*own[frame : frame + 1], *shared]
        for item in (*(item for holder in groups for item in holder.get(group) or []), self.header):
            if keyword in item and not item[keyword].is_empty:
                return item[keyword].value
        return default


def collect_frame_values(files: list[DicomFile], group: str, keyword: str, default: Any) -> np.ndarray:
    """One numeric field of every frame."""
    rows = []
    for file in files:
        with blaming(file.path):
            values = [file.frame_value(frame, group, keyword, default) for frame in range(file.frame_count)]
            rows.append(np.array(values, float).reshape(file.frame_count, *np.shape(default)))
    return np.concatenate(rows)


def read_header(path: Path) -> DicomFile:
    with blaming(path):
        state = _get_file_state(path)
        return _read_header(path) if state[0] > SLICE_BYTES else _slice_header(path, state)


def read_series_key(path: Path) -> tuple[str, ...] | None:
    """What all files of one volume share, or None without a series UID. Parses only the start of the header."""
    with blaming(path):
        return _read_series_key(path, _get_file_state(path))


def _get_file_state(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


@lru_cache(CACHED_SERIES_KEYS)
def _read_series_key(path: Path, state: tuple[int, ...]) -> tuple[str, ...] | None:
    with path.open("rb") as file:
        header = read_partial(file, lambda tag, *_: tag > SERIES_UID_TAG, force=True)
    key = tuple(str(header.get(keyword) or "") for keyword in (*SERIES_KEYWORDS, "SOPClassUID"))
    return key if key[0] else None


@lru_cache(KEPT_SLICES)
def _slice_header(path: Path, state: tuple[int, ...]) -> DicomFile:
    """A series is listed, stamped and read, and parsing its headers takes longer than all else."""
    return _read_header(path)


def _read_header(path: Path) -> DicomFile:
    with path.open("rb") as file:
        header = read_partial(file, lambda tag, *_: tag >= FIRST_PIXEL_TAG, force=True)
        result = DicomFile(path, header, file.tell())
        # DICOS stores NumberOfFrames as a binary number, which implicit VR does not reveal.
        count = header.get_item("NumberOfFrames")
        if count is not None and count.VR is None and count.length == 2 and "DICOSVersion" in header:  # type: ignore[union-attr]
            binary_count, frames = int.from_bytes(count.value, "little"), header.get("PerFrameFunctionalGroupsSequence")
            if binary_count == len(frames or ()) or not count.value.strip().isdigit():
                header.add_new("NumberOfFrames", "US", binary_count)
        if not result.is_other_object and not (result.header.get("BitsAllocated") and result.frame_count):
            raise damaged(path, "its DICOM header is missing or ends early")
        return result
