import json

import numpy as np
import pytest
from labelled_files import make_case, write_class_masks, write_image, write_segmentation

from baggage_seg.errors import InputError
from baggage_seg.io import write_json
from baggage_seg.pipeline.evaluation import evaluate
from baggage_seg.pipeline.jobs import RESULT_FORMAT

LABELS = [make_case(index)[1] for index in range(2)]
SWAPPED = np.uint8([0, 2, 1])


def write_results(directory, names=("knife", "gun"), pattern="bag{}"):
    """Perfect masks from a model in which the knife is 1 and the gun 2."""
    box = {"min": [0, 0, 0], "max": [23, 15, 19]}
    objects = [
        {"value": value, "name": name, "confidence": 0.9, "box_voxels": box} for value, name in enumerate(names, 1)
    ]
    for index, label in enumerate(LABELS):
        name = pattern.format(index)
        write_image(SWAPPED[label].clip(max=len(names)), directory / f"{name}_mask.mha")
        write_json({"format": RESULT_FORMAT, "verdict": "alarm", "objects": objects}, directory / f"{name}.json")
    return directory


def write_segmentations(directory, values=((1, 2), (2, 1))):
    for index, label in enumerate(LABELS):
        write_segmentation(label, directory / f"bag{index}.seg.nrrd", values[index])
    return directory


@pytest.mark.parametrize("values", [((1, 2), (1, 2)), ((1, 2), (2, 1))])
def test_segments_are_scored_by_name(tmp_path, values):
    scores = evaluate(write_results(tmp_path / "out"), write_segmentations(tmp_path / "labels", values))
    assert (scores["class_dice"], scores["class_names"]) == ({"1": 1, "2": 1}, {"1": "knife", "2": "gun"})
    assert scores["calibration"]["objects"] == 4


def test_a_class_with_another_name_is_a_miss_even_with_the_same_value(tmp_path):
    scores = evaluate(write_results(tmp_path / "out", ("knife", "axe")), write_segmentations(tmp_path / "labels"))
    by_name = {scores["class_names"][value]: dice for value, dice in scores["class_dice"].items()}
    assert by_name == {"knife": 1, "axe": 0, "gun": 0}


@pytest.mark.parametrize(
    ("mask", "scan", "result"),
    [
        ("bag{}/{}.nii.gz", None, "bag{}"),
        ("bag{}_{}.mha", None, "bag{}"),
        ("{1}/bag{0}.mha", None, "bag{}"),
        ("bag{}/segmentations/{}.nii.gz", None, "bag{}_ct"),
        ("bag{}/segmentations/{}.nii.gz", "bag{}/ct.nii.gz", "bag{}_ct"),
    ],
)
def test_class_masks_are_scored_by_name(tmp_path, mask, scan, result):
    for index, label in enumerate(LABELS):
        write_class_masks(label, tmp_path / "truth", mask, index)
        if scan:
            write_image(make_case(index)[0], tmp_path / "truth" / scan.format(index))
    scores = evaluate(write_results(tmp_path / "out", pattern=result), tmp_path / "truth")
    assert (scores["scans"], scores["class_dice"]) == (2, {"1": 1, "2": 1})


def test_predictions_may_be_segmentations_or_class_masks(tmp_path):
    for index, label in enumerate(LABELS):
        write_class_masks(label, tmp_path / "class_masks", "bag{}/{}.nii.gz", index)
    sources = [tmp_path / "class_masks", write_segmentations(tmp_path / "slicer", ((3, 1), (1, 2)))]
    for predictions in sources:
        for labels in (write_segmentations(tmp_path / "labels"), tmp_path / "class_masks"):
            scores = evaluate(predictions, labels)
            assert (scores["scans"], list(scores["class_dice"].values())) == (2, [1, 1])


def test_unnamed_masks_need_a_declaration_if_the_labels_disagree(tmp_path):
    out, labels = write_results(tmp_path / "out"), write_segmentations(tmp_path / "labels")
    for path in out.glob("*.json"):
        path.unlink()
    with pytest.raises(InputError, match="share no name"):
        evaluate(out, labels)
    (out / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "knife": 1, "gun": 2}}))
    assert evaluate(out, labels)["mean_class_dice"] == 1


def test_a_single_class_model_is_scored_on_all_classes(tmp_path):
    scores = evaluate(write_results(tmp_path / "out", ["threat"]), write_segmentations(tmp_path / "labels"))
    assert (scores["class_dice"], scores["class_names"]) == ({"1": 1}, {"1": "threat"})


def test_labels_in_directories_pair_with_masks_that_are_named_after_them(tmp_path):
    for index, label in enumerate(LABELS):
        write_image(SWAPPED[label], tmp_path / f"labels/day{index}/bag.mha")
    scores = evaluate(write_results(tmp_path / "out", pattern="day{}_bag"), tmp_path / "labels")
    assert (scores["scans"], scores["mean_class_dice"]) == (2, 1)
