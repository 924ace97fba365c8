"""The header fields that a page may show.

Any unknown or free-text field can hold the name of a passenger or an operator, so only known technical ones pass.
"""

import re
from collections.abc import Mapping

DICOM_TAGS = {
    "SOPClassUID": "00080016",
    "SOPInstanceUID": "00080018",
    "StudyInstanceUID": "0020000d",
    "SeriesInstanceUID": "0020000e",
    "FrameOfReferenceUID": "00200052",
    "ImageType": "00080008",
    "Modality": "00080060",
    "StudyDate": "00080020",
    "StudyTime": "00080030",
    "AcquisitionDate": "00080022",
    "AcquisitionTime": "00080032",
    "Manufacturer": "00080070",
    "ManufacturerModelName": "00081090",
    "DeviceSerialNumber": "00181000",
    "SoftwareVersions": "00181020",
    "KVP": "00180060",
    "XRayTubeCurrent": "00181151",
    "ConvolutionKernel": "00181210",
    "SliceThickness": "00180050",
    "RescaleIntercept": "00281052",
    "RescaleSlope": "00281053",
    "PixelPaddingValue": "00280120",
}
_KEYWORDS = {spelling: keyword for keyword, tag in DICOM_TAGS.items() for spelling in (keyword.lower(), tag)}


def select_technical_fields(header: Mapping[str, str]) -> dict[str, str]:
    """By DICOM keyword. Converters spell a key as ``Modality``, ``0008|0060`` or ``DICOM_0008_0060``."""
    spellings = {re.sub(r"^dicom|[\W_]", "", key.lower()): value for key, value in header.items()}
    return {_KEYWORDS[spelling]: value for spelling, value in spellings.items() if spelling in _KEYWORDS}
