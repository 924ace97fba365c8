import json
import os
import shutil

import numpy as np
import pytest
from phantoms import phantom, save, write_dataset

from baggage_seg.io import find_scans, write_json
from baggage_seg.metrics import score_scan
from baggage_seg.pipeline.evaluation import assess, evaluate
from baggage_seg.pipeline.jobs import RESULT_FORMAT
from baggage_seg.report.mistakes import FALSE, HIT, MISSED, draw_mistakes
from baggage_seg.report.pictures import class_colour

LABEL = phantom(100)[1]


def test_segment_then_evaluate(command, model_folder, tmp_path):
    data = write_dataset(tmp_path / "data", 4, first_seed=200)
    assert command("segment", data, "--model", model_folder, "--out", tmp_path / "out")[0] == 0
    for labels in (data, data / "labels"):
        scores = json.loads(command("evaluate", tmp_path / "out", labels)[1])
        assert (scores["scans"], scores["detected"], scores["clean_alarmed"]) == (4, 1, 0)
        assert scores["iou"] > 0.9
        assert (scores["curve"][-1]["detected"], scores["calibration"]["objects"]) == (1, 3)
    (tmp_path / "out/bag0_mask.mha").unlink()
    status, _, errors = command("evaluate", tmp_path / "out", data)
    assert (status, "bag0" in errors) == (1, True)
    assert json.loads(command("evaluate", tmp_path / "out", data, "--subset")[1])["scans"] == 3


def test_evaluate_reads_255_as_1_and_refuses_another_grid(command, tmp_path):
    save(LABEL, tmp_path / "masks/a_mask.mha")
    save(LABEL * 255, tmp_path / "labels/a.nrrd")
    assert json.loads(command("evaluate", tmp_path / "masks", tmp_path / "labels")[1])["mean_class_dice"] == 1
    save(LABEL, tmp_path / "labels/a.nrrd", origin=(5, 0, 0))
    assert command("evaluate", tmp_path / "masks", tmp_path / "labels")[0] == 1


def cubes(*corners, side=8):
    array = np.zeros((48, 32, 40), np.uint8)
    for z, y, x in corners:
        array[z : z + side, y : y + side, x : x + side] = 1
    return array


def write_result(path, **record):
    write_json({"format": RESULT_FORMAT, "scan": "gone.mha", "verdict": "alarm"} | record, path)


@pytest.fixture
def folders(tmp_path):
    """Results and a dataset: one scan is perfect, and three fail in a way each."""
    gun, tool = (4, 10, 20), (30, 20, 2)
    cases = {"good": ([gun], [gun]), "missed": ([], [gun]), "false": ([tool], []), "askew": ([(6, 10, 20)], [gun])}
    for (name, (found, true)), confidence in zip(cases.items(), (0.9, 0, 0.7, 0.6), strict=True):
        save(cubes(gun, tool).astype(np.uint16) * 9000, tmp_path / f"data/images/{name}.mha")
        save(cubes(*true), tmp_path / f"data/labels/{name}.mha")
        save(cubes(*found), tmp_path / f"out/{name}_mask.mha")
        boxes = [{"min": corner[::-1], "max": [side + 7 for side in corner[::-1]]} for corner in found]
        objects = [{"value": 1, "confidence": confidence, "box_voxels": box} for box in boxes]
        write_result(tmp_path / f"out/{name}.json", objects=objects, min_confidence=0.5)
    return tmp_path / "out", tmp_path / "data"


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_curve_and_the_worst_scans_and_no_files_unless_asked(folders, tmp_path):
    before = files(tmp_path)
    scores = evaluate(*folders)
    assert files(tmp_path) == before
    points = [(p["min_confidence"], p["detected"], p["false_objects"], p["clean_alarmed"]) for p in scores["curve"]]
    assert points == [(0.9, 0.3333, 0, 0), (0.7, 0.3333, 0.25, 1), (0.6, 0.6667, 0.25, 1)]
    assert [(row["name"], row["why"]) for row in scores["worst"]] == [
        ("missed", ["missed 1 of 1 object", "low IoU (0.00)"]),
        ("false", ["1 false object in a clean scan"]),
        ("askew", ["low IoU (0.60)"]),
    ]
    assert (scores["min_confidence"], scores["calibration"]["brier"]) == (0.5, round((0.01 + 0.49 + 0.16) / 3, 4))
    assert scores["intervals"].keys() == scores["per_scan"]["good"].keys() - {"scans"}


def test_a_second_run_replaces_only_its_own_files(command, folders):
    out, scans = folders[0] / "evaluation", find_scans(folders[0])
    status, printed, errors = command("evaluate", *folders, "--per-scan")
    assert (status, str(out) in errors) == (0, True)
    assert json.loads(printed).items() <= json.loads((out / "scores.json").read_text()).items()
    assert files(out / "worst") == ["01_missed.png", "02_false.png", "03_askew.png"]
    assert find_scans(folders[0]) == scans
    shutil.copy(out / "worst/02_false.png", out / "worst/02_mine.png")
    assert command("evaluate", *folders, "--worst", 0)[0] == 0
    assert files(out) == ["detection.png", "scores.json", "worst/02_mine.png"]


@pytest.mark.parametrize("name", ["scores.json", "detection.png", "worst/01_missed.png"])
def test_a_users_file_is_never_overwritten(command, folders, tmp_path, name):
    write_json({"iou": 1}, tmp_path / "mine" / name)
    status, printed, errors = command("evaluate", *folders, "--out", tmp_path / "mine")
    assert (status, json.loads(printed)["scans"], name in errors, files(tmp_path / "mine")) == (1, 4, True, [name])
    assert json.loads((tmp_path / "mine" / name).read_text()) == {"iou": 1}


def test_a_default_folder_that_cannot_be_written_costs_only_the_pictures(command, folders):
    (folders[0] / "evaluation").write_text("in the way, even of root")
    status, printed, errors = command("evaluate", *folders)
    assert (status, json.loads(printed)["scans"], "--out" in errors) == (0, 4, True)


def test_a_scan_that_was_not_judged_never_counts_as_clear(command, folders, caplog):
    save(cubes(), folders[0] / "false_mask.mha")  # as an interrupted run may leave it
    write_result(folders[0] / "false.json", verdict="error", error="no peak of air")
    status, _, errors = command("evaluate", *folders)
    assert (status, "no peak of air" in errors) == (1, True)
    by_subset = evaluate(*folders, subset=True)
    (folders[1] / "labels/false.mha").unlink()
    for scores in (by_subset, evaluate(folders[0], folders[1] / "labels", unlabelled_clean=True)):
        assert (scores["scans"], scores["clean_alarmed"]) == (3, None)
        assert scores["not_judged"] == [{"name": "false", "error": "no peak of air"}]
    assert caplog.text.count("no peak of air") == 2


def test_masks_from_another_tool_give_one_point(folders, tmp_path):
    for path in folders[0].glob("*.json"):
        path.unlink()
    scores = evaluate(folders[0], folders[1] / "labels", worst=1, out=tmp_path / "report")
    (point,) = scores["curve"]
    assert (point["min_confidence"], scores["calibration"]) == (None, None)
    assert (point["detected"], point["false_objects"]) == (scores["detected"], scores["false_objects"])
    assert files(tmp_path / "report") == ["detection.png", "scores.json", "worst/01_missed.png"]


def test_a_damaged_result_is_named(command, folders):
    write_result(folders[0] / "good.json", objects=[{"value": 1, "confidence": "high"}])
    status, _, errors = command("evaluate", *folders)
    assert (status, "good.json: objects.0.confidence" in errors) == (1, True)


def test_the_scan_is_found_by_the_dataset_or_the_result_whatever_its_name(folders, tmp_path):
    out, data = folders
    assert assess(out, data).scans["good"].image(cubes().shape).max() == 9000
    assert assess(out, data / "labels").scans["good"].image(cubes().shape) is None
    scan = (data / "images/good.mha").rename(tmp_path / os.fsdecode(b"\xff $x^$.mha"))
    write_result(out / "good.json", scan=str(scan))
    assert assess(out, data / "labels").scans["good"].image(cubes().shape).max() == 9000


def test_a_picture_shows_each_outcome_where_it_lies():
    hit, missed, false = (4, 2, 20), (20, 12, 30), (36, 22, 2)
    mask, label = cubes(hit, false), cubes(hit, missed)
    table = score_scan(mask, label).table
    boxes = {"missed": table.labelled.boxes(~table.detected()), "false": table.predicted.boxes(table.false())}
    along_y, along_z, along_x, *close = draw_mistakes(None, mask, label, **boxes).axes
    for (z, y, x), kind in ((hit, HIT), (missed, MISSED), (false, FALSE)):
        for axes, pixel in ((along_y, (z, x)), (along_z, (y, x)), (along_x, (y, z))):
            np.testing.assert_allclose(axes.images[0].get_array()[pixel], class_colour(kind), atol=1e-6)
    assert [axes.get_title() for axes in close] == [
        "1: missed object, slice 20 along z",
        "2: false object, slice 36 along z",
    ]
