"""Units, stated scales, and masks that lie on their scans in other programs."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile

from baggage_seg.io import Volume, as_volume, read_volume, write_volume

ARRAY = np.arange(60, dtype=np.uint16).reshape(3, 4, 5)


def write_nrrd(directory, unit):
    header = {"space dimension": 3, "space directions": np.eye(3) * 2, "space units": [unit] * 3}
    nrrd.write(str(path := directory / "a.nrrd"), ARRAY, header, index_order="C")
    return path


def write_metaimage(directory, unit, fields=""):
    header = f"NDims = 3\nDimSize = 5 4 3\nElementSpacing = 2 2 2\nDistanceUnits = {unit}\n{fields}"
    path = directory / "a.mha"
    path.write_bytes(f"{header}ElementType = MET_USHORT\nElementDataFile = LOCAL\n".encode() + ARRAY.tobytes())
    return path


def write_imagej(directory, unit, **metadata):
    metadata = {"axes": "ZYX", "unit": unit, "spacing": 2} | metadata
    tifffile.imwrite(directory / "a.tif", ARRAY, imagej=True, resolution=(0.5, 0.5), metadata=metadata)
    return directory / "a.tif"


def assert_same_in_itk(scan_path, mask_path):
    write_volume(Volume(ARRAY.astype(np.uint8), read_volume(scan_path).grid), mask_path)
    scan, mask = (
        image.GetOrigin() + image.GetSpacing() + image.GetDirection()
        for image in map(sitk.ReadImage, (scan_path, mask_path))
    )
    assert mask == pytest.approx(scan)


@pytest.mark.parametrize("write", [write_nrrd, write_metaimage, write_imagej])
def test_units(tmp_path, refused, write):
    for unit, spacing in {"microns": 0.002, "CM": 20, "Millimeters": 2, "m": 2000, "inches": 50.8}.items():
        assert read_volume(write(tmp_path, unit)).grid.spacing == pytest.approx((spacing,) * 3)
    assert not read_volume(write(tmp_path, "pixels")).grid.has_spacing
    refused(write(tmp_path, "ms"), "unknown unit 'ms'")


def test_unknown_nifti_unit(tmp_path, refused):
    image = nibabel.Nifti1Image(ARRAY, np.eye(4))
    image.header["xyzt_units"] = 5
    image.to_filename(tmp_path / "a.nii")
    refused(tmp_path / "a.nii", "unknown unit code 5")


def test_imagej_units_of_each_axis_and_calibration(tmp_path):
    found = read_volume(write_imagej(tmp_path, "\\u00B5m", yunit="cm", zunit="mm", cf=0, c0=-32768, c1=1))
    assert found.grid.spacing == pytest.approx((0.002, 20, 2))
    np.testing.assert_array_equal(found.array, ARRAY.astype(int) - 32768)


def test_imagej_slices_state_no_depth(tmp_path):
    for z, plane in enumerate(ARRAY):
        tifffile.imwrite(tmp_path / f"{z}.tif", plane, imagej=True, resolution=(1, 1), metadata={"unit": "mm"})
    assert not read_volume(tmp_path).grid.has_spacing


def test_metaimage_intensity_function_and_modality(tmp_path):
    fields = "ElementToIntensityFunctionSlope = 10\nElementToIntensityFunctionOffset = -5\nModality = MET_MOD_MR\n"
    write_volume(read_volume(write_metaimage(tmp_path, "mm", fields)), tmp_path / "copy.mha")
    found = read_volume(tmp_path / "copy.mha")
    np.testing.assert_array_equal(found.array, ARRAY.astype(int) * 10 - 5)
    assert found.modality == "MR"


@pytest.mark.parametrize("write", [write_nrrd, write_metaimage])
def test_mask_keeps_its_scans_unit_unless_the_spacing_is_replaced(tmp_path, write):
    path = write(tmp_path, "cm")
    assert_same_in_itk(path, mask_path := path.with_stem("mask"))
    assert read_volume(mask_path).grid.spacing == (20, 20, 20)
    write_volume(as_volume(path, spacing=(1, 2, 3)), mask_path)
    assert read_volume(mask_path).grid.spacing == (1, 2, 3)


@pytest.mark.parametrize("centering", ["cell", "node"])
def test_nrrd_axis_mins(tmp_path, centering):
    header = {"spacings": [1, 2, 3], "axis mins": [10, 20, 30], "centerings": [centering] * 3}
    nrrd.write(str(path := tmp_path / "a.nrrd"), ARRAY, header, index_order="C")
    assert read_volume(path).grid.origin == sitk.ReadImage(path).GetOrigin()
    assert_same_in_itk(path, tmp_path / "mask.nrrd")


@pytest.mark.parametrize("sform_code", range(5))
def test_mask_of_a_nifti_whose_forms_differ(tmp_path, sform_code):
    image = nibabel.Nifti1Image(ARRAY.T, None)
    image.set_qform(nibabel.affines.from_matvec(np.eye(3), (5, 6, 7)), 1)
    image.set_sform(np.eye(4), sform_code)
    image.to_filename(path := tmp_path / "a.nii")
    assert_same_in_itk(path, tmp_path / "mask.nii")
    assert_same_in_itk(path, tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "mask.nii").affine, nibabel.load(path).affine)
