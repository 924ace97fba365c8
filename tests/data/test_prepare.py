import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import AIR, phantom, save
from scipy import ndimage

from baggage_seg.data.arrays import StoredArray, write_array
from baggage_seg.data.planning import _geometry
from baggage_seg.data.prepare import prepare
from baggage_seg.data.store import Store, load_case
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.io import Grid, Volume, read_volume, write_volume


@pytest.fixture
def raw(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "raw")


def change_times(folder, pattern="*"):
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in folder.rglob(pattern)}


def edit_plan(folder, **changes):
    (folder / "plan.json").write_text(json.dumps(json.loads((folder / "plan.json").read_text()) | changes))


@given(st.sampled_from(["u1", "i2", "u2", "i4", "f4"]), st.tuples(*[st.integers(1, 40)] * 3), st.integers(-2000, 2000))
def test_stored_arrays_lose_nothing(tmp_path_factory, dtype, shape, usual):
    array = np.random.default_rng(0).integers(-(2**31), 2**31, shape).astype(dtype)[::-1].transpose(2, 0, 1)
    path = tmp_path_factory.mktemp("arrays") / "a.b2nd"
    write_array(array, path, usual=usual)
    np.testing.assert_array_equal(StoredArray(path)[...], array)
    np.testing.assert_array_equal(StoredArray(path)[:5, :20, 0:1], array[:5, :20, 0:1])


def test_the_store_holds_the_scans_and_their_pooled_levels(dataset, prepared):
    assert sorted(name for names in prepared.index.splits.values() for name in names) == sorted(
        f"bag{n}" for n in range(12)
    )
    for case in prepared.cases("train"):
        image, label = (read_volume(dataset / part / f"{case.name}.mha").array for part in ("images", "labels"))
        loaded = load_case(case, prepared.plan)
        np.testing.assert_array_equal(loaded["image"][...], image)
        np.testing.assert_array_equal(loaded["label"][...], label)
        expected = np.stack([loaded["scaling"](image), label]).reshape(2, 48, 2, 36, 2, 44, 2).mean((2, 4, 6))
        np.testing.assert_allclose(loaded["coarse"], expected, atol=3e-3)
        assert loaded["coarse"].nbytes <= case.loaded_bytes
        assert sum(file.stat().st_size for file in case.folder.iterdir()) < image.nbytes / 2


def test_the_plan_is_measured(prepared):
    plan = prepared.plan
    assert (plan.spacing, plan.levels, plan.intensity.kind) == ((1, 1, 1), 2, "dense")
    assert plan.intensity.air == pytest.approx(AIR, abs=2)
    assert 9000 < plan.intensity.scale < 13000


def test_labels_that_are_mostly_packaging_still_give_a_ct_plan_that_refuses_clipped_scans(raw, tmp_path):
    for n in (0, 1, 2, 4, 5):
        save(ndimage.binary_dilation(phantom(n)[1], iterations=5).astype(np.uint8), raw / f"labels/bag{n}.mha")
    save(np.roll(phantom(6)[1], 40, axis=0), raw / "labels/bag6.mha")
    intensity = prepare(raw, tmp_path / "out").plan.intensity
    assert intensity.kind == "dense"
    with pytest.raises(InputError, match="cut off"):
        intensity.scaling_of(np.minimum(phantom(0)[0], 4095), "scan")


def test_soft_tissue_ct_gets_its_contrast_spread_out(tmp_path):
    for n in range(4):
        image, label = np.random.default_rng(n).normal(-1000, 8, (40, 40, 40)), np.zeros((40, 40, 40), np.uint8)
        label[15:25, 15:25, 15:25] = 1
        image[5:35, 5:35, 5:35] += 1030
        save((image + 60 * label).astype(np.int16), tmp_path / f"raw/images/{n}.mha")
        save(label, tmp_path / f"raw/labels/{n}.mha")
    plan = prepare(tmp_path / "raw", tmp_path / "out").plan
    assert (plan.intensity.kind, plan.levels, plan.augmentation.mirror) == ("soft", 1, False)
    assert plan.intensity.centre == pytest.approx(1090, abs=10)
    assert plan.intensity.scale < 100


def test_all_problems_are_listed_at_once_and_fixing_them_is_enough(raw, dataset, tmp_path):
    (raw / "labels/bag0.mha").unlink()
    (raw / "images/bag1.mha").write_bytes((raw / "images/bag1.mha").read_bytes()[:9999])
    save(phantom(2)[1][1:], raw / "labels/bag2.mha")
    save(phantom(4)[0], raw / "labels/bag4.mha")
    save(np.full((96, 72, 88), np.nan, "f4"), raw / "images/bag5.mha")
    with pytest.raises(InputErrors) as caught:
        prepare(raw, tmp_path / "out")
    assert len(caught.value.problems) == 5
    assert all(f"bag{n}.mha" in str(caught.value) for n in (0, 1, 2, 4, 5))
    with pytest.raises(InputError, match="not prepared to the end"):
        Store(tmp_path / "out")
    shutil.copytree(dataset, raw, dirs_exist_ok=True)
    assert len(prepare(raw, tmp_path / "out").index.shapes) == 12


def test_a_scan_in_other_units_is_named(raw, tmp_path):
    save((phantom(1)[0] / 50_000).astype("f4"), raw / "images/bag1.mha")
    with pytest.raises(InputErrors, match=r"bag1\.mha: its values reach only"):
        prepare(raw, tmp_path / "out")


def test_only_what_is_missing_or_outdated_is_done_again(raw, tmp_path):
    out, sources = tmp_path / "out", change_times(raw)
    prepare(raw, out)
    assert change_times(raw) == sources
    before = change_times(out, "image.b2nd")
    (out / "cases/bag1/case.json").unlink()
    save(phantom(50)[0], raw / "images/bag2.mha")
    prepare(raw, out)
    redone = {name for name, changed in change_times(out, "image.b2nd").items() if before[name] != changed}
    assert redone == {"cases/bag1/image.b2nd", "cases/bag2/image.b2nd"}


def test_an_edited_plan_is_followed(raw, tmp_path):
    prepare(raw, tmp_path / "out")
    edit_plan(tmp_path / "out", spacing=[2, 2, 2], min_volume=5)
    with pytest.raises(InputError, match="Run prepare again"):
        Store(tmp_path / "out")
    store = prepare(raw, tmp_path / "out")
    assert (store.plan.min_volume, store.cases("train")[0].array("label").shape) == (5, (48, 36, 44))


def test_unnamed_labels_beside_segments_that_are_numbered_differently_are_refused(raw, tmp_path):
    for n, value in enumerate((1, 2)):
        (raw / f"labels/bag{n}.mha").unlink()
        header = {"Segment0_Name": "Gun", "Segment0_LabelValue": str(value), "Segment0_Layer": "0", "Segment0_ID": "a"}
        label = phantom(n)[1] * value
        write_volume(Volume(label, Grid(label.shape[::-1]), header), raw / f"labels/bag{n}.seg.nrrd")
    with pytest.raises(InputErrors, match=r"bag2\.mha: names no class for its values \[1\].*bag1\.seg\.nrrd"):
        prepare(raw, tmp_path / "out")


def test_255_means_1(raw, tmp_path):
    save(phantom(0)[1] * 255, raw / "labels/bag0.mha")
    assert len(prepare(raw, tmp_path / "out").plan.classes) == 1
    np.testing.assert_array_equal(StoredArray(tmp_path / "out/cases/bag0/label.b2nd")[...], phantom(0)[1])


def test_the_output_may_not_be_someone_elses_folder(raw, tmp_path):
    save(phantom(0)[1], tmp_path / "mine/a.mha")
    for out in (raw, raw / "images", tmp_path / "mine"):
        with pytest.raises(InputError, match="Choose a new"):
            prepare(raw, out)


def test_a_damaged_store_is_named(raw, tmp_path):
    store = prepare(raw, tmp_path / "out")
    case = store.cases("train")[0]
    (case.folder / "image.b2nd").write_bytes(b"rubbish")
    with pytest.raises(InputError, match=r"image\.b2nd: is missing or damaged"):
        load_case(case, store.plan)


def test_whole_bags_among_many_cut_outs_get_a_coarse_level():
    shapes = np.array([(640, 416, 616)] * 2 + [(64, 64, 64)] * 98)
    assert _geometry(shapes, np.ones(3), 40, 5000)["factor"] == (4, 4, 4)
    assert _geometry(shapes[2:], np.ones(3), 40, 5000)["levels"] == 1
