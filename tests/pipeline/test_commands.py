import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import iou, phantom, save

IMAGE, LABEL = phantom(100)
CLEAN = phantom(101, armed=False)[0]


@pytest.fixture
def segment(command, model_folder):
    return lambda *scans, out: command("segment", *scans, "--model", model_folder, "--out", out)


def verdict(path):
    return json.loads(path.read_text())["verdict"]


@pytest.mark.parametrize("suffix", [".mha", ".nii.gz", ".nii", ".nrrd"])
def test_the_mask_lies_on_the_scans_grid(segment, tmp_path, suffix):
    scan = sitk.GetImageFromArray(IMAGE)
    scan.SetOrigin((-3.5, 40, 7))
    scan.SetSpacing((1.02, 0.99, 1))
    scan.SetDirection(sitk.VersorTransform((0, 0, 1), 0.2).GetMatrix())
    sitk.WriteImage(scan, tmp_path / f"a{suffix}")
    assert segment(tmp_path / f"a{suffix}", out=tmp_path / "out")[0] == 0
    mask = sitk.ReadImage(tmp_path / f"out/a_mask{suffix}")
    for part in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, part)(), getattr(scan, part)(), atol=1e-5)
    assert iou(sitk.GetArrayFromImage(mask), LABEL) > 0.9


def test_bad_files_get_a_line_each_and_the_rest_is_done(segment, tmp_path):
    good, cut = save(IMAGE, tmp_path / "good.mha"), tmp_path / "cut.mha"
    cut.write_bytes(good.read_bytes()[:50_000])
    sitk.WriteImage(sitk.GetImageFromArray(IMAGE[0]), tmp_path / "flat.mha")
    status, _, errors = segment(tmp_path / "gone.mha", cut, tmp_path / "flat.mha", good, out=tmp_path / "out")
    assert status == 1
    assert [name in line for name, line in zip(("gone", "cut", "flat"), errors.splitlines(), strict=True)] == [True] * 3
    assert [verdict(tmp_path / f"out/{name}.json") for name in ("cut", "flat", "good")] == ["error", "error", "alarm"]
    assert [path.name for path in (tmp_path / "out").glob("*_mask*")] == ["good_mask.mha"]


def test_a_second_run_does_only_what_changed_and_leaves_no_stale_verdict(segment, tmp_path):
    save(IMAGE, tmp_path / "a.mha")
    changing = save(CLEAN, tmp_path / "b.mha")
    segment(tmp_path, out=tmp_path)
    written = (tmp_path / "a_mask.mha").stat().st_mtime_ns
    assert verdict(tmp_path / "b.json") == "clear"
    changing.write_bytes(b"damaged")
    assert segment(tmp_path, out=tmp_path)[0] == 1
    assert (tmp_path / "a_mask.mha").stat().st_mtime_ns == written
    assert verdict(tmp_path / "b.json") == "error"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.mha", "a_mask.mha", "b.json", "b.mha"]


@pytest.mark.parametrize("name", ["a_mask.mha", "a.json"])
def test_a_users_file_is_never_overwritten(segment, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, _, errors = segment(save(IMAGE, tmp_path / "a.mha"), out=tmp_path)
    assert (status, (tmp_path / name).read_text()) == (1, "mine")
    assert name in errors


def test_results_outlive_their_scan(segment, tmp_path):
    scan = save(IMAGE, tmp_path / "a.mha")
    segment(scan, out=tmp_path / "out")
    scan.unlink()
    assert segment(scan, out=tmp_path / "out")[0] == 1
    assert (verdict(tmp_path / "out/a.json"), (tmp_path / "out/a_mask.mha").exists()) == ("alarm", True)


def test_scans_of_one_name_keep_their_own_results(segment, tmp_path):
    first, second = save(IMAGE, tmp_path / "in/x/bag.mha"), save(CLEAN, tmp_path / "in/y/bag.mha")
    segment(tmp_path / "in", out=tmp_path / "together")
    assert [verdict(tmp_path / f"together/{name}_bag.json") for name in "xy"] == ["alarm", "clear"]
    for scan in (first, second):
        segment(scan, out=tmp_path / "apart")
    assert [verdict(tmp_path / f"apart/{name}.json") for name in ("bag", "y_bag")] == ["alarm", "clear"]


def test_inspect(command, tmp_path):
    facts = json.loads(command("inspect", save(IMAGE, tmp_path / "a.mha", spacing=(1, 2, 3)), "--json")[1])
    assert (facts["size"], facts["spacing"], facts["max"]) == ([88, 72, 96], [1, 2, 3], IMAGE.max())


def test_simulate_then_prepare(command, tmp_path):
    assert command("simulate", "--out", tmp_path / "raw", "--count", 4, "--size", 128, 96, 128)[0] == 0
    assert command("prepare", tmp_path / "raw", "--out", tmp_path / "data")[0] == 0
    assert (tmp_path / "data/contact_sheet_01.png").stat().st_size > 10_000


def test_a_model_must_be_named_and_exist(command, tmp_path):
    assert command("segment", tmp_path, "--out", tmp_path)[0] == 2
    assert "no trained model" in command("segment", tmp_path, "--out", tmp_path, "--model", tmp_path)[2]


def test_paths_that_monai_would_evaluate_stay_text(command, dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(dataset, "$data")
    assert command("train", "$data", "--out", "@model", "--steps", 1, "--groups", r"$|\d+")[0] == 0
    assert (tmp_path / "@model/models/model.pt").is_file()


def test_help_imports_no_heavy_library():
    code = "import sys, baggage_seg.cli; print(sorted({'torch', 'monai', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_judging_a_scan_imports_no_monai(model_folder, tmp_path):
    code = f"import sys, baggage_seg.pipeline.belt; baggage_seg.load({str(model_folder)!r}).segment(sys.argv[1]); "
    code += "print('monai' in sys.modules)"
    scan = save(IMAGE, tmp_path / "a.mha")
    assert subprocess.run([sys.executable, "-c", code, scan], capture_output=True, text=True).stdout == "False\n"
