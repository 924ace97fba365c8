"""A DICOS Threat Detection Report (NEMA IIC 1): the alarm decision, and each object as a potential threat object."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from baggage_seg import __version__
from baggage_seg.errors import InputError
from baggage_seg.io import atomic_path, scan_name, source_files
from baggage_seg.io.checks import blaming
from baggage_seg.io.dicom_header import read_header
from baggage_seg.io.formats import format_of
from baggage_seg.io.stamps import compute_revision
from baggage_seg.report.judged import own_voxels
from baggage_seg.report.verdict import Finding

PRODUCT, UNKNOWN, DICOS_VERSION, MOMENT = "baggage_seg", "unknown", "V03", "%Y%m%d%H%M%S.%f%z"
INHERITED = (
    *("PatientID", "IssuerOfPatientID", "TypeOfPatientID", "ScanType"),
    *("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "FrameOfReferenceUID"),
)


def _dataset(**fields: Any) -> Dataset:
    dataset = Dataset()
    dataset.update(fields)  # type: ignore[arg-type]
    return dataset


def _text(text: str, most: int) -> str:
    """A backslash would part it into several values."""
    plain = "".join(letter if letter.isprintable() and letter != "\\" else "_" for letter in text)
    return plain.encode()[:most].decode(errors="ignore")


def _identity(scan: Path | None) -> dict[str, Any]:
    """What a DICOM or DICOS scan says of itself, even if its voxels are damaged. Any other gets UIDs made up for it."""
    seed = compute_revision(scan) if scan else uid.generate_uid()
    names = ("SOPInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
    known: dict[str, Any] = {name: uid.generate_uid(entropy_srcs=[name, seed]) for name in names}
    known |= {"SOPClassUID": uid.DICOSCTImageStorage, "PatientID": _text(scan_name(scan), 64) if scan else UNKNOWN}
    with suppress(InputError, OSError):
        for file in source_files(scan)[:1] if scan else ():
            if format_of(file) == "dicom":
                header = read_header(file).header
                with blaming(file):
                    known |= {name: header.get(name) for name in (*known, *INHERITED) if header.get(name)}
    return known


def _create_region(finding: Finding, mask: np.ndarray, frame_order: Sequence[int]) -> Dataset:
    """A region's z is the frame index in the scan's file, which ``frame_order`` gives for each slice of ``mask``."""
    inside, (x, y, z) = own_voxels(mask, finding), finding.box_voxels["min"]
    if frame_order:
        frames = np.array(frame_order[finding.box[0]])
        z = int(frames.min())
        in_file_order = np.zeros((frames.max() - z + 1, *inside.shape[1:]), bool)
        in_file_order[frames - z] = inside
        inside = in_file_order
    bits = np.packbits(inside.ravel(), bitorder="little").tobytes()
    return _dataset(
        ThreatROIBase=[float(x), float(y), float(z)],
        ThreatROIExtents=[float(side) for side in inside.shape[::-1]],
        ThreatROIBitmap=bits + bytes(len(bits) % 2),
    )


def _threat(number: int, finding: Finding, region: Dataset, reference: Dataset, timing: Dataset) -> Dataset:
    assessment = _dataset(
        ThreatCategory="PI",  # a prohibited item
        ThreatCategoryDescription=_text(f"{finding.name} ({finding.kind})" if finding.kind else finding.name, 1024),
        ATDAbilityAssessment="NO_INTERFERENCE",
        ATDAssessmentFlag="THREAT",
        ATDAssessmentProbability=finding.confidence,
    )
    # The format demands a mass and a density, which an uncalibrated scan cannot give.
    representation = _dataset(
        ReferencedInstanceSequence=[reference], ThreatROIVoxelSequence=[region], Mass=0.0, Density=0.0
    )
    threat = _dataset(
        PotentialThreatObjectID=number, PTORepresentationSequence=[representation], ATDAssessmentSequence=[assessment]
    )
    threat.update(timing)
    return threat


def _timing(end: datetime, seconds: float) -> Dataset:
    """An object's start, end and milliseconds of processing, for which pydicom has no names."""
    timing = Dataset()
    timing.add_new(0x40101080, "DT", (end - timedelta(seconds=seconds)).strftime(MOMENT))
    timing.add_new(0x40101081, "DT", end.strftime(MOMENT))
    timing.add_new(0x40101082, "FL", 1000 * seconds)
    return timing


def _format_model(name: str, digest: str) -> list[str]:
    """Algorithm parameters of at most 64 bytes each. An ensemble has one of each kind for each member."""
    parameters = {"model_name": name, "model_digest": digest}
    return [_text(f"{key}={part}", 64) for key, value in parameters.items() for part in value.split("+") if part]


def write_tdr(
    path: Path,
    scan: Path | None,
    mask: np.ndarray | None,
    objects: Sequence[Finding] = (),
    seconds: float = 0.0,
    *,
    model: tuple[str, str] = ("", ""),
    frame_order: Sequence[int] = (),
    abort_reason: str = "NOT_REVIEWED",
) -> None:
    """Without a ``mask`` the report is an abort, with ``abort_reason``. ``model`` is a name and a digest."""
    if len(objects) >= 2**16:
        raise InputError(path, f"cannot hold {len(objects):,} objects", "Raise the model's min_volume")
    known, now = _identity(scan), datetime.now().astimezone()
    day, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S.%f")
    reference = _dataset(
        ReferencedSOPClassUID=known.pop("SOPClassUID"), ReferencedSOPInstanceUID=known.pop("SOPInstanceUID")
    )
    report = _dataset(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.DICOSThreatDetectionReportStorage,
        SOPInstanceUID=uid.generate_uid(None),
        SeriesInstanceUID=uid.generate_uid(None),
        InstanceNumber=1,
        Modality="TDR",
        DICOSVersion=DICOS_VERSION,
        PositionReferenceIndicator="",
        AdditionalScreeningPerformed="NO",
        **{f"{event}Date": day for event in ("InstanceCreation", "Study", "Series", "Content")},
        **{f"{event}Time": time for event in ("InstanceCreation", "Study", "Series", "Content")},
        **dict.fromkeys(("Manufacturer", "ManufacturerModelName"), PRODUCT),
        **dict.fromkeys(("InstitutionName", "InstitutionAddress", "StationName", "DeviceSerialNumber"), UNKNOWN),
        **dict.fromkeys(("IssuerOfPatientID", "StudyID"), UNKNOWN),
        SoftwareVersions=__version__,
        DateOfLastCalibration="",  # readers require the attribute, and software has no calibration
        TimeOfLastCalibration="",
        TypeOfPatientID="TEXT",
        OOIType="BAGGAGE",  # never the scan's own: readers ignore the regions under any other type
        ScanType="OPERATIONAL",
        AcquisitionStatus="SUCCESSFUL",
        ReferencedStudySequence=[reference],
        ReferencedInstanceSequence=[reference],
        TDRType="MACHINE",
        ThreatDetectionAlgorithmAndVersion=[PRODUCT, __version__, *_format_model(*model)],
        AlarmDecision="UNKNOWN" if mask is None else "ALARM" if objects else "CLEAR",
        AlarmDecisionTime=now.strftime(MOMENT),
        AbortFlag="ABORT" if mask is None else "SUCCESS",
        NumberOfTotalObjects=len(objects),
        NumberOfAlarmObjects=len(objects),
        TotalProcessingTime=1000 * seconds,
    )
    report.update(_dataset(**known))
    report.add_new("ImageScaleRepresentation", "FD", 1.0)  # DICOS readers take no other type
    if mask is None:
        report.AbortReason = abort_reason
    elif objects:
        timing = _timing(now, seconds)
        report.ThreatSequence = [
            _threat(number, finding, _create_region(finding, mask, frame_order), reference, timing)
            for number, finding in enumerate(objects, 1)
        ]
    report.file_meta = FileMetaDataset()
    report.file_meta.add_new(0x00020004, "CS", DICOS_VERSION)
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    with atomic_path(path) as temporary:
        report.save_as(temporary, enforce_file_format=True)
