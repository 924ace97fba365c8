import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.transforms import LoadImage
from phantoms import AIR, iou, phantom, save

import baggage_seg
from baggage_seg.errors import InputError

IMAGE, LABEL = phantom(100)


def test_finds_the_object_and_describes_it(model, tmp_path):
    result = model.segment(save(IMAGE, tmp_path / "a.mha", origin=(10, 20, 30)))
    assert result.verdict == "alarm"
    assert iou(result.mask, LABEL) > 0.9
    (found,) = result.objects
    voxels = np.argwhere(result.mask)[:, ::-1]
    assert found.box_voxels == {"min": voxels.min(0).tolist(), "max": voxels.max(0).tolist()}
    assert found.box_mm["min"] == (voxels.min(0) + np.array([9.5, 19.5, 29.5])).tolist()
    assert found.volume_mm3 == len(voxels)


def test_a_clean_bag_is_clear(model):
    result = model.segment(phantom(101, armed=False)[0])
    assert (result.verdict, result.mask.any()) == ("clear", False)


def test_the_default_finds_what_dense_finds_with_fewer_windows(model):
    quick, dense = model.segment(IMAGE), model.segment(IMAGE, dense=True)
    assert iou(quick.mask, dense.mask) > 0.99
    assert quick.windows < dense.windows / 2


def test_shifting_the_tile_grid_barely_changes_the_mask(model):
    assert iou(model.segment(IMAGE[3:, 1:, 2:]).mask, model.segment(IMAGE).mask[3:, 1:, 2:]) > 0.95


@pytest.mark.parametrize(("air", "dtype"), [(-1000, np.int16), (0, np.int16), (0, np.float32)])
def test_the_air_level_makes_no_difference(model, air, dtype):
    moved = (IMAGE.astype(np.int32) - AIR + air).astype(dtype)
    np.testing.assert_array_equal(model.segment(moved).mask, model.segment(IMAGE).mask)


def test_air_cut_off_at_zero_and_zero_padding_make_next_to_none(model):
    expected = model.segment(IMAGE).mask
    assert iou(model.segment(np.maximum(IMAGE, AIR) - AIR).mask, expected) > 0.99
    assert iou(model.segment(np.pad(IMAGE, ((0, 64), (0, 0), (0, 0)))).mask[:96], expected) > 0.99


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x / 50_000,
        lambda x: (x // 64).astype(np.uint8),
        lambda x: x // 10,
        lambda x: x * 20.0,
        lambda x: np.minimum(x, 4095),
        lambda x: 20000 - x,
        lambda x: np.random.default_rng(0).normal(12000, 150, x.shape),
        lambda x: np.full_like(x, AIR),
        lambda x: np.random.default_rng(0).integers(0, 15000, x.shape),
    ],
)
def test_values_on_another_scale_are_refused_not_cleared(model, damage):
    with pytest.raises(InputError, match="cannot be judged"):
        model.segment(damage(IMAGE))


def test_a_bag_of_nothing_but_cloth_is_judged(model):
    image = np.random.default_rng(0).normal(AIR, 6, IMAGE.shape)
    image[20:70, 30:60, 20:70] += 300
    assert model.segment(image.astype(np.uint16)).verdict == "clear"


def test_another_axis_order_gives_the_same_mask_on_its_own_grid(model):
    turned = sitk.DICOMOrient(sitk.GetImageFromArray(IMAGE), "IRA")
    mask = model.segment(turned).mask
    assert (mask.GetDirection(), mask.GetOrigin()) == (turned.GetDirection(), turned.GetOrigin())
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "LPS")), model.segment(IMAGE).mask)


def test_another_spacing_is_resampled_there_and_back(model):
    image, label = (array[::2].repeat(2, axis=2) for array in (IMAGE, LABEL))
    result = model.segment(image, spacing=(0.5, 1, 2))
    assert iou(result.mask, label) > 0.85
    assert result.objects[0].volume_mm3 == pytest.approx(LABEL.sum(), rel=0.15)


def test_a_spacing_in_metres_is_refused(model):
    with pytest.raises(InputError, match="spacing"):
        model.segment(IMAGE, spacing=(0.001, 0.001, 0.001))


def test_a_scan_smaller_than_the_window(model):
    z, y, x = np.argwhere(LABEL).mean(0).astype(int)
    part = np.s_[z - 14 : z + 14, y - 13 : y + 14, x - 13 : x + 13]
    assert iou(model.segment(IMAGE[part]).mask, LABEL[part]) > 0.8


def test_a_metatensor_comes_back_as_one(model, tmp_path):
    expected = model.segment(IMAGE).mask
    tensor = LoadImage(ensure_channel_first=True)(save(IMAGE, tmp_path / "a.nii.gz"))
    np.testing.assert_array_equal(model.segment(tensor).mask[0].numpy().T, expected)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_code_in_a_models_folder_is_run(model_folder, tmp_path):
    folder, proof = shutil.copytree(model_folder, tmp_path / "model"), tmp_path / "ran"
    (folder / "configs/inference.json").write_text(json.dumps({"network_def": f"$open({str(proof)!r}, 'w')"}))
    assert baggage_seg.load(folder).segment(IMAGE).verdict == "alarm"
    torch.save({"weight": Payload(proof)}, folder / "models/model.pt")
    with pytest.raises(InputError, match="more than weights"):
        baggage_seg.load(folder)
    assert not proof.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"network": {"name": "os.system", "arguments": {}}}, "none of the networks"),
        ({"network": {"name": "HiLoCNN", "arguments": {}}}, "does not fit"),
        ({"network": {"name": "HiLoCNN", "arguments": {"levels": 10**9}}}, "absurdly large"),
        ({"min_confidense": 0.5}, "min_confidense"),
        ({"window": [30, 30, 30]}, "does not fit"),
        ({"classes": [{"name": "a", "values": [1]}, {"name": "b", "values": [2]}]}, "does not fit"),
    ],
)
def test_a_wrong_plan_is_named(model_folder, tmp_path, change, message):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "plan.json").write_text(json.dumps(json.loads((folder / "plan.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        baggage_seg.load(folder)
