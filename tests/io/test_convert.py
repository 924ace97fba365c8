import gc

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.transforms import LoadImage, Orientation

from baggage_seg.errors import InputError
from baggage_seg.io import Volume, as_volume, image_like, write_volume
from baggage_seg.io.monai_reader import ScanReader


@pytest.fixture
def mask(volume):
    return Volume((volume.array > 30000).astype(np.uint8), volume.grid)


@pytest.fixture
def nifti(tmp_path, image):
    sitk.WriteImage(image, tmp_path / "a.nii.gz")
    return tmp_path / "a.nii.gz"


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, lambda array: torch.from_numpy(array)[None, None]])
def test_arrays_and_tensors(volume, mask, wrap):
    source = wrap(volume.array)
    found = as_volume(source)
    assert np.shares_memory(found.array, volume.array) and found.array.shape == (9, 12, 14)
    assert not found.grid.has_spacing
    result = image_like(source, mask)
    assert type(result) is type(source)
    np.testing.assert_array_equal(result, wrap(mask.array))


def test_spacing_overrides(volume, nifti):
    for source in (volume.array, volume, nifti):
        grid = as_volume(source, spacing=(1, 2, 3)).grid
        assert grid.spacing == (1, 2, 3) and grid.has_spacing


@pytest.mark.parametrize("spacing", [(1, 2), (1, 0, 1), (1, np.nan, 1), "111", 1])
def test_wrong_spacing(volume, spacing):
    with pytest.raises(InputError, match="three positive numbers"):
        as_volume(volume, spacing=spacing)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((4, 5)), "2D"),
        (np.zeros((0, 4, 5)), "no voxels"),
        (torch.full((3, 4, 5), torch.nan, dtype=torch.bfloat16, requires_grad=True), "NaN"),
        (sitk.Image((3, 4, 5), sitk.sitkVectorUInt8, 3), "colour"),
        (None, "not a scan"),
    ],
)
def test_wrong_objects(source, cause):
    with pytest.raises(InputError, match=cause):
        as_volume(source)


@pytest.mark.parametrize("channel_first", [False, True])
def test_meta_tensor(nifti, volume, mask, assert_same, channel_first):
    source = LoadImage(ensure_channel_first=channel_first)(nifti)
    assert_same(as_volume(source), Volume(volume.array.astype(np.float32), volume.grid))
    result = image_like(source, mask)
    assert torch.equal(result.as_tensor(), (source.as_tensor() > 30000).to(torch.uint8))
    assert torch.equal(result.affine, source.affine)


def test_reoriented_meta_tensor_stays_in_place(nifti, image):
    found = as_volume(Orientation("SPR", labels=None)(LoadImage(ensure_channel_first=True)(nifti)))
    point = (found.grid.affine @ (1, 2, 3, 1))[:3]
    assert found.array[3, 2, 1] == image[image.TransformPhysicalPointToIndex(point.tolist())]


def test_simpleitk(image, volume, mask, assert_same):
    source = image + 0
    found = as_volume(source)
    assert not found.array.flags.owndata
    source[0, 0, 0] = 7
    del source
    gc.collect()
    assert_same(found, volume)
    assert sitk.Hash(image_like(image, mask)) == sitk.Hash(image > 30000)
    assert_same(as_volume(image_like(image, mask)), mask)


@pytest.mark.parametrize("count", [1, 2])
def test_scan_reader_matches_monai(tmp_path, nifti, volume, count):
    write_volume(volume, tmp_path / "a.mha")
    expected = LoadImage(ensure_channel_first=True)([nifti] * count)
    for path in (nifti, tmp_path / "a.mha"):
        found = LoadImage(reader=ScanReader(), ensure_channel_first=True)([path] * count)
        assert torch.equal(found.as_tensor(), expected.as_tensor())
        torch.testing.assert_close(found.affine, expected.affine, atol=1e-5, rtol=0)


def test_load_image_does_not_fall_back_on_a_refused_file(tmp_path, volume, refused):
    write_volume(Volume(volume.array * np.float32("nan"), volume.grid), tmp_path / "a.nii")
    refused(tmp_path / "a.nii", "NaN", read=LoadImage(reader=ScanReader()))
