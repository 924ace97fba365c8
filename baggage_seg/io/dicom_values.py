"""Stored DICOM values to real ones: padding, the modality LUT and the rescale."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from baggage_seg.io.dicom_header import DicomFile, collect_frame_values
from baggage_seg.io.rescale import rescaled

MAX_LABEL_VALUE = 255


def convert_stored_values(array: np.ndarray, files: list[DicomFile], order: np.ndarray) -> np.ndarray:
    """Slice ``z`` of ``array`` is frame ``order[z]`` of ``files``. May overwrite ``array``."""
    _replace_padding(array, files[0].header)
    slopes = collect_frame_values(files, "PixelValueTransformationSequence", "RescaleSlope", 1)[order]
    intercepts = collect_frame_values(files, "PixelValueTransformationSequence", "RescaleIntercept", 0)[order]
    if any(file.header.get("ModalityLUTSequence") for file in files):
        headers = [file.header for file in files for _ in range(file.frame_count)]
        stored, array = array, np.empty(array.shape, np.promote_types(array.dtype, np.uint16))
        for z, plane in enumerate(stored):
            array[z] = plane
            if (header := headers[order[z]]).get("ModalityLUTSequence"):  # It replaces the rescale.
                array[z], slopes[z], intercepts[z] = apply_modality_lut(plane.astype(np.int64), header), 1, 0
    return rescaled(array, slopes, intercepts)


def _replace_padding(array: np.ndarray, header: Dataset) -> None:
    """Give the padding outside the field of view the lowest measured value, so that it cannot pass for material.

    Only runs that reach an end of their row count: scanners also use the padding value for water or saturated metal.
    """
    prefix = "" if header.get("PixelPaddingValue") is not None else "Float"
    if (value := header.get(f"{prefix}PixelPaddingValue")) is None:
        return
    limit = header.get(f"{prefix}PixelPaddingRangeLimit")
    # Writers confuse the representations US and SS, so the bits are taken in the pixels' own type.
    low, high = np.sort(np.array([value, value if limit is None else limit]).astype(array.dtype))
    if high == 0 and array.min() == 0 and array.max() <= MAX_LABEL_VALUE:  # The background of a label.
        return
    measured = (plane[(plane < low) | (plane > high)] for plane in array)
    if (minimum := min((values.min() for values in measured if values.size), default=None)) is None:
        return
    for plane in array:
        is_padding = (plane >= low) & (plane <= high)
        from_left = np.logical_and.accumulate(is_padding, axis=1)
        plane[from_left | np.logical_and.accumulate(is_padding[:, ::-1], axis=1)[:, ::-1]] = minimum
