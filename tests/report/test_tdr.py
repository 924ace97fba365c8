import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicerio
from hypothesis import given
from hypothesis import strategies as st
from phantoms import phantom, save

from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, class_names, read_label
from baggage_seg.pipeline.batch import Batch, Outputs
from baggage_seg.pipeline.jobs import find_jobs
from baggage_seg.report.tdr import write_tdr
from baggage_seg.report.verdict import Finding


def test_an_asymmetric_object_comes_back_voxel_for_voxel(dicos, tmp_path):
    hook = np.zeros((3, 5, 7), bool)
    hook[0, 0], hook[0, :, 6], hook[:, 4, 6], hook[2, 4, 4:] = True, True, True, True
    mask, box, speck = np.zeros((20, 30, 40), np.uint8), np.s_[2:5, 11:16, 23:30], np.s_[4:5, 13:14, 23:24]
    mask[box], mask[speck] = hook, 1  # the second object lies in the first one's box
    objects = [
        Finding.on(Grid((40, 30, 20)), own, name="gün\\", value=1, voxels=voxels, confidence=confidence)
        for own, voxels, confidence in ((box, int(hook.sum()), 0.75), (speck, 1, 0.5))
    ]
    write_tdr(tmp_path / "a.dcs", None, mask, objects)
    first, second = dicos.read_tdr(tmp_path / "a.dcs")["objects"]
    assert (first["Base"], first["Extent"]) == ({"x": 23, "y": 11, "z": 2}, {"x": 7, "y": 5, "z": 3})
    np.testing.assert_array_equal(first["Bitmap"], hook)
    assert second["Bitmap"] == [[[1]]]
    assert (first["Assessment"]["probability"], first["Assessment"]["description"]) == (0.75, "gün_")
    assert first["Assessment"]["category"] == "enumProhibitedItem"


def test_alarmed_clean_and_aborted_bags_refer_to_their_scans(dicos, command, model_folder, tmp_path):
    (scans := tmp_path / "in").mkdir()
    for name, armed in (("armed", True), ("clean", False), ("cut", True)):
        dicos.write_dicos(phantom(100, armed=armed)[0], scans / f"{name}.dcs")
    (scans / "cut.dcs").write_bytes((scans / "cut.dcs").read_bytes()[:-5000])
    (scans / "empty.mha").touch()
    assert command("segment", scans, "--model", model_folder, "--out", tmp_path, "--tdr")[0] == 1
    reports = {name: dicos.read_tdr(tmp_path / f"{name}_tdr.dcs") for name in ("armed", "clean", "cut", "empty")}
    decisions = [report["decision"] for report in reports.values()]
    assert decisions == ["enumAlarm", "enumClear", *["enumUnknownAlarmDecision"] * 2]
    # pydicos reads every flag as a success, also in the aborts that it writes itself.
    assert [pydicom.dcmread(tmp_path / f"{name}_tdr.dcs").AbortFlag for name in reports] == ["SUCCESS"] * 2 + [
        "ABORT"
    ] * 2
    for name in ("armed", "clean", "cut"):
        scan, report = (
            pydicom.dcmread(p, stop_before_pixels=True) for p in (scans / f"{name}.dcs", tmp_path / f"{name}_tdr.dcs")
        )
        assert report.ReferencedInstanceSequence[0].ReferencedSOPInstanceUID == scan.SOPInstanceUID
        assert (report.StudyInstanceUID, report.PatientID) == (scan.StudyInstanceUID, scan.PatientID)
    (threat,), mask = reports["armed"]["objects"], read_label(tmp_path / "armed_mask.nii.gz").array
    np.testing.assert_array_equal(np.argwhere(threat["Bitmap"]) + [threat["Base"][a] for a in "zyx"], np.argwhere(mask))


def test_a_report_does_not_outlive_its_verdict_or_replace_its_scan(command, model, model_folder, tmp_path):
    options = (scan := save(phantom(0, armed=False)[0], tmp_path / "a.mha"), "--model", model_folder, "--out", tmp_path)
    command("segment", *options, "--tdr", "--report")
    save(phantom(0)[0], scan)
    command("segment", *options)
    assert not (tmp_path / "a_tdr.dcs").exists()
    assert not (tmp_path / "a.html").exists()
    with pytest.raises(InputError, match="is the scan itself"):
        model.segment(scan).write_tdr(scan)


def test_slicers_file_and_the_probabilities(command, model_folder, tmp_path):
    save(phantom(100)[0], tmp_path / "a.mha", origin=(1, 2, 3))
    for _ in range(2):  # the second run must not take them for scans
        assert (
            command("segment", tmp_path, "--model", model_folder, "--out", tmp_path, "--slicer", "--probabilities")[0]
            == 0
        )
    assert [path.name for path in tmp_path.glob("*.json")] == ["a.json"]
    mask = read_label(tmp_path / "a_mask.mha").array
    segmentation = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    (segment,), (found,) = segmentation["segments"], json.loads((tmp_path / "a.json").read_text())["objects"]
    assert (segment["name"], segment["labelValue"], segment["color"]) == (found["name"], 1, [1, 0.25, 0.15])
    np.testing.assert_array_equal(segmentation["voxels"].T, mask)
    assert segmentation["ijkToLPS"][:3, 3].tolist() == [1, 2, 3]
    assert class_names(read_label(tmp_path / "a.seg.nrrd")) == {1: found["name"]}
    chances = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a_probability.mha"))
    assert (chances.dtype, chances.min()) == (np.float32, 0)
    assert 0.8 < chances[mask > 0].mean() <= chances.max() <= 1
    assert 0 < chances[mask == 0].max() <= 0.51


def decode_regions(path, shape):
    decoded = np.zeros(shape, bool)
    for threat in pydicom.dcmread(path).ThreatSequence:
        region = threat.PTORepresentationSequence[0].ThreatROIVoxelSequence[0]
        base, extent = (np.array(values, int)[::-1] for values in (region.ThreatROIBase, region.ThreatROIExtents))
        bits = np.unpackbits(np.frombuffer(region.ThreatROIBitmap, np.uint8), count=extent.prod(), bitorder="little")
        decoded[tuple(map(slice, base, base + extent))] |= bits.reshape(extent).astype(bool)
    return decoded


@given(st.permutations(range(8)))
def test_regions_are_in_the_files_frame_order(tmp_path_factory, frame_order):
    mask, box = np.zeros((8, 6, 7), np.uint8), np.s_[2:6, 1:5, 2:3]
    mask[box] = np.tri(4)[..., None]
    finding = Finding.on(Grid((7, 6, 8)), box, name="gun", value=1, voxels=10, confidence=0.5)
    write_tdr(path := tmp_path_factory.mktemp("tdr") / "a.dcs", None, mask, [finding], frame_order=frame_order)
    np.testing.assert_array_equal(decode_regions(path, mask.shape)[frame_order], mask)


def test_the_readers_frame_order_reaches_the_report(model, tmp_path):
    image = phantom(100)[0]
    frame_order = np.roll(np.arange(len(image)), 40)
    result = model.segment(Volume(image, Grid(image.shape[::-1]), {"FrameOrder": " ".join(map(str, frame_order))}))
    result.write_tdr(tmp_path / "a.dcs")
    np.testing.assert_array_equal(decode_regions(tmp_path / "a.dcs", image.shape)[frame_order], result.array)


def test_regions_survive_the_scans_ooi_type_and_no_calibration_is_invented(dicos, model, tmp_path):
    scan = pydicom.dcmread(dicos.write_dicos(phantom(100)[0], tmp_path / "a.dcs"))
    scan.OOIType = "CARRY_ON"
    scan.save_as(tmp_path / "a.dcs")
    result = model.segment(tmp_path / "a.dcs")
    result.write_tdr(tmp_path / "a_tdr.dcs")
    (threat,), report = dicos.read_tdr(tmp_path / "a_tdr.dcs")["objects"], pydicom.dcmread(tmp_path / "a_tdr.dcs")
    assert [threat["Base"][axis] for axis in "zyx"] == np.argwhere(result.array).min(0).tolist()
    assert (report.DateOfLastCalibration, report.TimeOfLastCalibration) == ("", "")


def test_the_abort_reason_fits_the_error(model, tmp_path):
    image = phantom(100)[0]
    content = save(image * np.float32(100), tmp_path / "OUT_OF_BOUNDS.mha").read_bytes()
    save(np.where(image > 5000, np.nan, image), tmp_path / "FAILED_RECON.mha")
    (tmp_path / "INCOMPLETE_SCAN.mha").write_bytes(content[:9000])
    (tmp_path / "OVERSIZE_BAG.mha").write_bytes(content.replace(b"DimSize = 88 72 96", b"DimSize = 8800 7200 9600"))
    sitk.WriteImage(sitk.GetImageFromArray(image[0]), tmp_path / "UNKNOWN_DATATYPE.mha")
    save(image, tmp_path / "NOT_REVIEWED.mha")
    job_list, _ = find_jobs([tmp_path], tmp_path / "out")
    (tmp_path / "out/NOT_REVIEWED_mask.mha").mkdir(parents=True)
    assert len(Batch(model, Outputs(tdr=True)).run(job_list)) == 6
    assert [pydicom.dcmread(job.paths()["tdr"]).AbortReason for job in job_list] == [job.name for job in job_list]
