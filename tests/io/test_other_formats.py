"""Analyze, raw, image stacks, the formats that SimpleITK reads, and files that nothing reads."""

import bz2

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from baggage_seg.io import Grid, Volume, find_scans, read_volume, source_files
from baggage_seg.io.mapped import mapping_files


def save_images(directory, array, name="{}.png"):
    paths = [directory / name.format(z) for z in range(len(array))]
    for path, plane in zip(paths, array, strict=True):
        Image.fromarray(plane).save(path)
    return paths


def test_mapped_nifti_with_an_intercept(tmp_path):
    array = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    image = nibabel.Nifti1Image(array.T, np.eye(4))
    image.header.set_slope_inter(10, -1024)
    image.to_filename(tmp_path / "a.nii")
    with mapping_files():
        np.testing.assert_array_equal(read_volume(tmp_path / "a.nii").array, array * 10 - 1024)


@pytest.mark.parametrize("suffix", [".img", ".img.gz"])
@pytest.mark.parametrize("kind", [nibabel.Spm2AnalyzeImage, nibabel.Nifti1Pair])
def test_analyze_pair(tmp_path, volume, refused, kind, suffix):
    array, data = volume.array.view(np.int16), tmp_path / f"a{suffix}"
    kind(array.T, np.diag([1, 2, 3, 1])).to_filename(data)
    (header,) = find_scans(tmp_path)
    assert source_files(header) == [header, data]
    for path in (header, data):
        found = read_volume(path)
        np.testing.assert_array_equal(found.array, array, strict=True)
        assert found.grid.spacing == (1, 2, 3)
    data.write_bytes(data.read_bytes()[:-20])
    refused(header, "truncated", naming=data)
    header.unlink()
    assert find_scans(tmp_path) == [data]
    refused(data, "other half")


@pytest.mark.parametrize("suffix", [".vtk", ".gipl", ".gipl.gz", ".mrc", ".mnc", ".h5"])
def test_simpleitk_formats_read_whole_or_not_at_all(tmp_path, volume, assert_same, refused, suffix):
    path, image = tmp_path / f"a{suffix}", sitk.GetImageFromArray(volume.array)
    image.SetSpacing((0.5, 1, 2))
    sitk.WriteImage(image, path)
    assert_same(read_volume(path), Volume(volume.array, Grid((14, 12, 9), (0.5, 1, 2))))
    path.write_bytes(path.read_bytes()[:-2])
    refused(path, "truncated")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bag7_14x12x9_uint16.raw", "<u2"),
        ("Bag float32 14x12x9 0.5x0.5x1mm.RAW", "<f4"),
        ("14x12x9_int32be.raw", ">i4"),
    ],
)
def test_raw_with_size_and_type_in_its_name(tmp_path, volume, refused, name, dtype):
    volume.array.astype(dtype).tofile(path := tmp_path / name)
    found = read_volume(path)
    np.testing.assert_array_equal(found.array, volume.array)
    assert not found.grid.has_spacing
    path.write_bytes(path.read_bytes()[:-1])
    refused(path, "truncated")
    refused(path.rename(tmp_path / "14x12x9_16bit.raw"), "no single type")


@pytest.mark.parametrize(("suffix", "dtype", "channels"), [("png", "u2", 1), ("bmp", "u1", 1), ("bmp", "u1", 3)])
def test_image_stack(tmp_path, refused, suffix, dtype, channels):
    array = np.random.default_rng(0).integers(0, 60000, (12, 5, 6)).astype(dtype)
    paths = save_images(tmp_path, np.stack([array] * channels, -1).squeeze(), f"slice{{}}.{suffix}")
    assert find_scans(tmp_path) == [tmp_path]
    np.testing.assert_array_equal(read_volume(tmp_path).array, array, strict=True)
    unfinished = paths[-1].rename(f"{paths[-1]}.part")
    refused(tmp_path, "did not finish")
    paths[-1].write_bytes(unfinished.read_bytes()[:-30])
    unfinished.unlink()
    refused(tmp_path, "damaged", naming=paths[-1])
    paths[4].unlink()
    refused(tmp_path, "gap after slice3")


def test_previews_and_photographs_are_no_stack(tmp_path, volume):
    scans = [tmp_path / f"bag{index}.mha" for index in range(4)]
    for path in scans:
        path.touch()
    save_images(tmp_path, volume.array[:4], "bag{}_preview.png")
    save_images(tmp_path, np.random.default_rng(0).integers(0, 255, (20, 8, 8, 3), np.uint8), "IMG_{}.jpg")
    assert find_scans(tmp_path) == scans


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "known format") for name in ("a.vol", "a.npz", "a.zip", "a.mha.gz", "a.xyz", "a")),
        ("a.mha.part", "did not finish"),
        ("a.raw", "no header"),
    ],
)
def test_files_that_may_be_scans_are_listed_and_refused(tmp_path, refused, name, cause):
    for other in (name, "manual.pdf", "model.pt"):
        (tmp_path / other).write_bytes(bytes(100_000))
    (tmp_path / "LICENSE").write_text("text\n" * 20_000)
    assert find_scans(tmp_path) == [tmp_path / name]
    refused(tmp_path / name, cause)


@pytest.mark.parametrize("skip", [-1, 80_000_000_000])
def test_long_compressed_stream_is_not_decoded(tmp_path, refused, skip):
    header = f"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 9 9 9\nencoding: bzip2\nbyte skip: {skip}\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bz2.compress(bytes(5_000_000)) * 20_000)
    refused(tmp_path / "a.nrrd", "besides voxels")
