import itertools
import json

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from baggage_seg.data.cases import Case, read_case
from baggage_seg.errors import InputError

TRUTH = np.zeros((6, 7, 8), np.uint8)
TRUTH[1:3, 2:6, 4:7] = np.random.default_rng(0).integers(0, 3, (2, 4, 3))
SEGMENTS = {"Segment0_Name": "gun", "Segment0_LabelValue": "1", "Segment1_Name": "clip", "Segment1_LabelValue": "2"}


def image_of(array):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing((0.7, 1.1, 2.5))
    image.SetOrigin((-31.3, 12.7, 400.1))
    image.SetDirection(Rotation.from_euler("xz", [10, 20], degrees=True).as_matrix().ravel())
    return image


def save(image, path, **header):
    for key, value in header.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path)
    return path


@pytest.fixture
def read(tmp_path):
    scan = save(image_of(np.full(TRUTH.shape, 1030, np.uint16)), tmp_path / "scan.mha")
    return lambda *labels: read_case(Case("bag", scan, labels))


def test_a_clean_case_has_an_empty_label(read):
    scan, label, names = read()
    assert (scan.array.max(), label.shape, label.dtype, label.any(), names) == (1030, TRUTH.shape, np.uint8, False, {})


def test_values_are_the_files_own_and_rounding_passes(read, tmp_path):
    array = np.where(TRUTH == 2, 255, TRUTH).astype(np.float32)
    image = image_of(array)
    image.SetOrigin(np.add(image.GetOrigin(), 0.004))
    np.testing.assert_array_equal(read(save(image, tmp_path / "label.nii.gz"))[1], array)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_axis_order_and_flip_is_turned_back(read, tmp_path, order):
    for flips in itertools.product([False, True], repeat=3):
        turned = sitk.Flip(sitk.PermuteAxes(image_of(TRUTH), order), flips)
        np.testing.assert_array_equal(read(save(turned, tmp_path / "label.mha"))[1], TRUTH)
        cropped = sitk.Flip(sitk.PermuteAxes(image_of(TRUTH)[4:7, 2:6, 1:3], order), flips)
        _, label, names = read(save(cropped, tmp_path / "label.seg.nrrd", **SEGMENTS))
        np.testing.assert_array_equal(label, TRUTH)
        assert names == {1: "gun", 2: "clip"}


def test_a_slicer_segmentation_may_reach_past_the_scan_only_where_it_is_empty(read, tmp_path):
    padded = sitk.ConstantPad(image_of(TRUTH), (1, 2, 3), (2, 0, 1))
    np.testing.assert_array_equal(read(save(padded, tmp_path / "label.seg.nrrd", **SEGMENTS))[1], TRUTH)
    padded[0, 0, 0] = 1
    with pytest.raises(InputError, match="does not lie on the grid"):
        read(save(padded, tmp_path / "label.seg.nrrd", **SEGMENTS))


def test_export_labels_are_placed_by_their_offset_and_merged(read, tmp_path):
    first = save(sitk.GetImageFromArray(TRUTH[1:3, 2:6, 4:7] * np.uint16(900)), tmp_path / "a.mha", DomainFirst="4 2 1")
    second = save(sitk.GetImageFromArray(np.full((4, 2, 2), 7, np.uint8)), tmp_path / "b.mha", DomainFirst="6 3 2")
    expected = TRUTH > 0
    expected[2:6, 3:5, 6:8] = True
    np.testing.assert_array_equal(read(first, second)[1], expected)


@pytest.mark.parametrize(
    ("offset", "message"),
    [("7 0 0", r"leaves .*scan\.mha"), ("-1 0 0", "leaves"), ("1 2", "x y z"), ("0.5 0 0", "whole voxels")],
)
def test_a_bad_offset_is_refused(read, tmp_path, offset, message):
    with pytest.raises(InputError, match=rf"label\.mha.*{message}"):
        read(save(image_of(np.ones((2, 2, 2), np.uint8)), tmp_path / "label.mha", DomainFirst=offset))


@pytest.mark.parametrize("fault", ["size", "origin", "spacing", "direction"])
def test_a_mismatch_names_both_files_and_the_cause(read, tmp_path, fault):
    image = image_of(TRUTH[:-1] if fault == "size" else TRUTH)
    if fault == "origin":
        image.SetOrigin(image.TransformIndexToPhysicalPoint((1, 0, 0)))
    elif fault == "spacing":
        image.SetSpacing((0.8, 1.1, 2.5))
    elif fault == "direction":
        image.SetDirection(np.eye(3).ravel())
    with pytest.raises(InputError, match=rf"label\.mha.*scan\.mha: {fault}"):
        read(save(image, tmp_path / "label.mha"))


def test_a_label_without_a_position_needs_only_the_shape(read, tmp_path):
    np.save(tmp_path / "label.npy", TRUTH)
    tifffile.imwrite(
        tmp_path / "label.tif",
        TRUTH,
        imagej=True,
        resolution=(2, 2),
        metadata={"axes": "ZYX", "unit": "mm", "spacing": 2},
    )
    for name in ("label.npy", "label.tif"):
        np.testing.assert_array_equal(read(tmp_path / name)[1], TRUTH)
    np.save(tmp_path / "label.npy", TRUTH.T)
    with pytest.raises(InputError, match="size 6 x 7 x 8 against 8 x 7 x 6"):
        read(tmp_path / "label.npy")


def test_labels_that_contradict_each_other_are_refused(read, tmp_path):
    first = save(image_of(TRUTH), tmp_path / "a.seg.nrrd", **SEGMENTS)
    with pytest.raises(InputError, match="different class"):
        read(first, save(image_of(TRUTH * 2), tmp_path / "b.mha"))
    with pytest.raises(InputError, match="different class"):
        read(first, save(image_of(TRUTH), tmp_path / "b.seg.nrrd", **SEGMENTS | {"Segment0_Name": "knife"}))
    with pytest.raises(InputError, match=r"b\.seg\.nrrd: holds the values \[2\], but names only \[1\]"):
        read(save(image_of(TRUTH), tmp_path / "b.seg.nrrd", Segment0_Name="gun"))


def test_a_scan_given_as_a_label_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="like a scan"):
        read(tmp_path / "scan.mha")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    start=st.tuples(st.integers(1, 4), st.integers(0, 2), st.integers(0, 1)), suffix=st.sampled_from(["mha", "nii.gz"])
)
def test_an_aligned_cropped_label_is_placed_by_its_origin(read, tmp_path, start, suffix):
    cropped = sitk.Flip(image_of(TRUTH)[start[0] : 7, start[1] : 6, start[2] : 3], (True, False, False))
    np.testing.assert_array_equal(read(save(cropped, tmp_path / f"label.{suffix}"))[1], TRUTH)


def test_a_cropped_label_between_the_scans_voxels_is_refused(read, tmp_path):
    cropped = image_of(TRUTH)[4:7, 2:6, 1:3]
    cropped.SetOrigin(cropped.TransformContinuousIndexToPhysicalPoint((0.5, 0, 0)))
    with pytest.raises(InputError, match="does not lie on the grid"):
        read(save(cropped, tmp_path / "label.mha"))


def test_empty_and_single_slice_segmentations_are_read(read, tmp_path):
    nrrd.write(str(path := tmp_path / "empty.seg.nrrd"), np.zeros((1, 1, 1), np.uint8))
    assert not read(path)[1].any()
    _, label, names = read(save(image_of(TRUTH)[4:7, 2:6, 2:3], tmp_path / "slice.seg.nrrd", **SEGMENTS))
    np.testing.assert_array_equal(label, TRUTH * (np.arange(6) == 2)[:, None, None])
    assert names == {1: "gun", 2: "clip"}


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
def test_a_label_that_nibabel_rescaled_keeps_its_values(read, tmp_path, dtype):
    expected = np.uint8([0, 3, 7])[TRUTH]
    affine = nibabel.load(save(image_of(TRUTH), path := tmp_path / "label.nii.gz")).affine
    nibabel.save(nibabel.Nifti1Image(expected.T.astype(float), affine, dtype=dtype), path)
    assert (nibabel.load(path).get_fdata() % 1).any()
    np.testing.assert_array_equal(read(path)[1], expected)
    nibabel.save(nibabel.Nifti1Image(TRUTH.T * 0.5, affine, dtype=dtype), path)
    with pytest.raises(InputError, match="fractions"):
        read(path)


def test_mitk_headers_and_slicer_colour_tables_name_the_classes(read, tmp_path):
    expected = {1: "gun", 2: "clip"}
    groups = [{"labels": [{"name": name, "value": value} for value, name in expected.items()]}, {"labels": None}]
    legacy_header = {
        f"org.mitk.label_000_{value:05d}": f'<Label>\n<property key="name"><string value="{name}"/></property>'
        f'<property key="value"><unsigned value="{value}"/></property></Label>'
        for value, name in ({0: "Exterior"} | expected).items()
    }
    for header in ({"org.mitk.multilabel.segmentation.labelgroups": json.dumps(groups)}, legacy_header):
        assert read(save(image_of(TRUTH), tmp_path / "mitk.nrrd", **header))[2] == expected
    (tmp_path / "a_ColorTable.ctbl").write_text("# 3 values\n0 Background 0 0 0 0\n1 gun 9 9 9 255\n2 clip 1 2 3 255\n")
    assert read(save(image_of(TRUTH), tmp_path / "a.nii.gz"))[2] == expected


def test_a_segment_named_background_is_no_class(read, tmp_path):
    path = save(image_of(TRUTH), tmp_path / "a.seg.nrrd", **SEGMENTS | {"Segment1_Name": "Background"})
    _, label, names = read(path)
    np.testing.assert_array_equal(label, TRUTH == 1)
    assert names == {1: "gun"}
