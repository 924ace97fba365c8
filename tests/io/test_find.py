import subprocess
import sys

import pytest
import SimpleITK as sitk
import tifffile

from baggage_seg.io import find_scans, mask_suffix, scan_name


@pytest.mark.parametrize(
    ("path", "name", "suffix"),
    [
        ("a/bag.1.NII.GZ", "bag.1", ".nii.gz"),
        ("bag.nii", "bag", ".nii"),
        ("é b.MHD", "é b", ".mha"),
        ("bag.nhdr", "bag", ".nrrd"),
        ("bag.seg.nrrd", "bag", ".nrrd"),
        ("bag.dcs", "bag", ".nii.gz"),
        ("1.2.840.7/", "1.2.840.7", ".nii.gz"),
        ("series/slices/..", "series", ".nii.gz"),
    ],
)
def test_names(path, name, suffix):
    assert (scan_name(path), mask_suffix(path)) == (name, suffix)


def test_finds_scans_and_nothing_else(tmp_path, image, volume):
    for name in ("deep/er", ".cache", "stack"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("a.mhd", "b.nhdr", "deep/er/c.nii.gz", ".cache/d.mha"):
        sitk.WriteImage(image, tmp_path / name, True)
    for name in ("._a.mha", "notes.txt", "Thumbs.db", "empty.MHD"):
        (tmp_path / name).touch()
    for z in range(3):
        tifffile.imwrite(tmp_path / "stack" / f"{z}.tif", volume.array[z])
    (tmp_path / "gone.mha").symlink_to("nowhere")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    top = [tmp_path / name for name in ("a.mhd", "b.nhdr", "empty.MHD", "gone.mha", "stack")]
    assert find_scans(tmp_path, recursive=False) == top
    assert find_scans(tmp_path) == sorted([*top, tmp_path / "deep/er/c.nii.gz"])


def test_folders_that_are_wrong(tmp_path, refused):
    refused(tmp_path / "typo", "does not exist", read=find_scans)
    refused(tmp_path, "no DICOM or TIFF series")


def test_import_is_light():
    code = "import sys, baggage_seg.io; print(sorted({'torch', 'monai', 'pydicom', 'nibabel'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
