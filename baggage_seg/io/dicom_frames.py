"""The stored values of a DICOM file, a frame at a time."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels
from pydicom.pixels.utils import pixel_dtype

from baggage_seg.errors import InputError
from baggage_seg.io.checks import damaged, truncated
from baggage_seg.io.dicom_header import DicomFile
from baggage_seg.io.jpeg import END_OF_IMAGE, is_intact
from baggage_seg.io.voxels import BEST_RATIO

ELEMENT_HEADER_BYTES = 12
IMPLICIT_HEADER_BYTES = ITEM_HEADER_BYTES = 8
PLAIN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
FLOAT_ELEMENTS = (0x0008, 0x0009, 0x0013)  # Of group 7FE0: float and double in DICOM, float in DICOS.
FRAMES_AT_ONCE, MOST_THREADS = 64, 8
# pydicom's own plugins are GPL, or slower and print to stderr.
DECODERS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


def _first_byte(file: DicomFile) -> int:
    if file.syntax.is_implicit_VR:
        return file.pixel_offset + IMPLICIT_HEADER_BYTES
    if file.header.BitsAllocated == 64 and file.syntax in PLAIN:
        # The DICOS SDK omits the two reserved bytes of an OD element, so its length comes right after the VR.
        expected = (8 * file.frame_count * file.header.Rows * file.header.Columns % 2**32).to_bytes(4, "little")
        if _read_element_header(file)[6:10] == expected:
            return file.pixel_offset + ELEMENT_HEADER_BYTES - 2
    return file.pixel_offset + ELEMENT_HEADER_BYTES


def _read_element_header(file: DicomFile) -> bytes:
    with file.path.open("rb") as stream:
        stream.seek(file.pixel_offset)
        return stream.read(ELEMENT_HEADER_BYTES)


def _get_plain_dtype(file: DicomFile) -> np.dtype:
    header = file.header
    is_float = header.BitsAllocated > 16 and int.from_bytes(_read_element_header(file)[2:4], "little") in FLOAT_ELEMENTS
    kind = "f" if is_float else "i" if header.PixelRepresentation else "u"
    return np.dtype(f"<{kind}{header.BitsAllocated // 8}")


def check_length(file: DicomFile) -> None:
    """Refuse a file whose length does not fit the frames it claims."""
    header, syntax, size = file.header, file.syntax, file.path.stat().st_size
    if syntax not in (*DECODERS, *uid.UncompressedTransferSyntaxes, uid.RLELossless):
        raise InputError(file.path, f"is encoded as {syntax.name}", "Export it uncompressed or as lossless JPEG")
    needed = file.frame_count * header.Rows * header.Columns * header.BitsAllocated // 8
    start = _first_byte(file)
    if syntax.is_deflated or syntax == uid.RLELossless:
        least = needed // BEST_RATIO["zlib"]
    else:
        least = start + (file.frame_count * ITEM_HEADER_BYTES if syntax in DECODERS else needed)
    if size < least:
        raise truncated(file.path, f"its header needs {needed:,} bytes of voxels, and the file has {size:,} in all")
    if not (syntax.is_compressed or syntax.is_deflated):
        with file.path.open("rb") as stream:
            stream.seek(start - 4)
            stored = int.from_bytes(stream.read(4), "little" if syntax.is_little_endian else "big")
        if not needed <= stored < needed + needed // file.frame_count // header.Rows + 1:  # Less than a row is padding.
            raise damaged(file.path, f"its header needs {needed:,} bytes of voxels, and it holds {stored:,}")


def read_frames(file: DicomFile) -> Iterator[np.ndarray]:
    if file.syntax in DECODERS:
        frames = _decode(file)
    elif file.syntax in PLAIN and file.header.BitsAllocated in (8, 16, 32, 64):
        frames = _copy(file)  # pydicom would parse the header again
    elif file.syntax.is_deflated:
        frames = iter_pixels(pydicom.dcmread(file.path))
    else:
        frames = iter_pixels(file.path, transfer_syntax_uid=file.syntax)
    count = 0
    for count, frame in enumerate(frames, 1):
        if frame.shape != (file.header.Rows, file.header.Columns) or count > file.frame_count:
            raise damaged(file.path, f"frame {count} does not fit its header")
        yield frame
    if count < file.frame_count:
        raise truncated(file.path, f"it holds {count} of {file.frame_count} frames")


def _stored_bits(frame: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    unused = 0 if frame.dtype.kind == "f" else header.BitsAllocated - header.BitsStored
    return frame << unused >> unused if unused else frame  # Extends the sign.


def _copy(file: DicomFile) -> Iterator[np.ndarray]:
    header, dtype = file.header, _get_plain_dtype(file)
    with file.path.open("rb") as stream:
        stream.seek(_first_byte(file))
        for _ in range(file.frame_count):
            frame = np.frombuffer(stream.read(dtype.itemsize * header.Rows * header.Columns), dtype)
            yield _stored_bits(frame.reshape(header.Rows, header.Columns), header)


def _decode(file: DicomFile) -> Iterator[np.ndarray]:
    decode, dtype = getattr(imagecodecs, DECODERS[file.syntax]), pixel_dtype(file.header)

    def decoded(numbered: tuple[int, bytes]) -> np.ndarray:
        number, data = numbered
        if END_OF_IMAGE not in data:
            raise truncated(file.path, f"frame {number} ends early")
        if not is_intact(data, frame := decode(data)):
            raise damaged(file.path, f"the JPEG data of frame {number} is corrupt")
        return _stored_bits(frame.astype(dtype, copy=False), file.header)

    with file.path.open("rb") as stream, ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as threads:
        stream.seek(file.pixel_offset + ELEMENT_HEADER_BYTES)
        frames = enumerate(generate_frames(stream, number_of_frames=file.frame_count), 1)
        while some := list(islice(frames, FRAMES_AT_ONCE)):
            yield from threads.map(decoded, some)
