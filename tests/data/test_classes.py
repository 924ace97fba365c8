import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled_files import CLASS_NAMES, make_case, write_class_masks, write_image, write_segmentation

from baggage_seg.data.class_values import LabelClasses, build_class_table
from baggage_seg.data.layouts import find_cases
from baggage_seg.data.prepare import prepare
from baggage_seg.errors import InputErrors

CASE_COUNT = 3


def write_scans(root, pattern="images/bag{}.mha"):
    for index in range(CASE_COUNT):
        write_image(make_case(index)[0], root / pattern.format(index))
    return [make_case(index)[1] for index in range(CASE_COUNT)]


def assert_stored_by_name(store, labels):
    stored_names = [entry.name for entry in store.plan.classes]
    for case, label in zip(store.named(sorted(store.index.shapes)), labels, strict=True):
        for value, name in enumerate(CLASS_NAMES, 1):
            np.testing.assert_array_equal(case.array("label")[...] == stored_names.index(name) + 1, label == value)


@given(st.lists(st.dictionaries(st.integers(1, 5), st.sampled_from(["gun", "Gun", "knife", "axe"])), max_size=6))
def test_each_name_gets_one_value_in_any_file_order(files):
    labels = [LabelClasses(index, names.keys(), names) for index, names in enumerate(files)]
    table = build_class_table(labels)
    for names, mapping in zip(files, table.mappings, strict=True):
        assert {old: table.names[new].lower() for old, new in mapping.items()} == {
            v: n.lower() for v, n in names.items()
        }
    assert len(table.names) == len({name.lower() for names in files for name in names.values()})
    assert build_class_table(labels[::-1]).names == table.names


def test_values_on_which_the_files_agree_are_kept():
    table = build_class_table([LabelClasses("a", {7}, {7: "gun", 2: "knife"}), LabelClasses("b", {2, 7}, {})])
    assert (table.names, table.mappings, table.problems) == ({7: "gun", 2: "knife"}, [{7: 7}, {}], [])


def test_slicer_segments_go_by_name_and_prepare_prints_their_counts(command, tmp_path):
    labels = write_scans(tmp_path / "raw")
    labels[2][labels[2] == 2] = 0
    for index, values in enumerate([(1, 2), (2, 1), (5, 1)]):
        write_segmentation(labels[index], tmp_path / f"raw/labels/bag{index}.seg.nrrd", values)
    status, output, _ = command("prepare", tmp_path / "raw", "--out", tmp_path / "out")
    assert status == 0
    assert "'gun': 3 of 3 cases (2 train, 1 validation, 0 test), 375 voxels" in output
    assert "'knife': 2 of 3 cases" in output and "240 voxels" in output
    assert_stored_by_name(prepare(tmp_path / "raw", tmp_path / "out"), labels)


def test_a_new_class_does_not_change_the_meaning_of_an_edited_plan(tmp_path):
    labels = write_scans(tmp_path / "raw")
    for index, label in enumerate(labels):
        write_segmentation(label, tmp_path / f"raw/labels/bag{index}.seg.nrrd")
    prepare(tmp_path / "raw", tmp_path / "out").plan.changed({"min_volume": 1}).write(tmp_path / "out/plan.json")
    write_segmentation(labels[0], tmp_path / "raw/labels/bag0.seg.nrrd", names=("axe", "knife"))
    with pytest.raises(InputErrors, match=r"bag0\.seg\.nrrd: holds values \[3\] \(3 is 'axe'\)"):
        prepare(tmp_path / "raw", tmp_path / "out")


@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("s{}/ct.nii.gz", "s{}/segmentations/{}.nii.gz"),
        ("s{}/ct.nii.gz", "s{}/{}_mask.nii.gz"),
        ("s{}/ct.nii.gz", "s{}/mask_{}.nii.gz"),
        ("images/bag{}.mha", "labels/bag{}/{}.mha"),
        ("images/bag{}.mha", "labels/bag{}_{}.mha"),
        ("images/bag{}.mha", "masks/{1}/bag{0}.mha"),
        ("imagesTr/bag{}_0000.nii", "labelsTr/bag{}_{}.nii"),
        ("bag{}.mha", "bag{}_{}_mask.mha"),
        ("bag{}.mha", "bag{}_{}_label.mha"),
        ("bag{0}/bag{0}.nrrd", "bag{}/Segmentation-{}-label.nrrd"),
    ],
)
def test_one_mask_for_each_class(tmp_path, scan, mask):
    labels = write_scans(tmp_path / "raw", scan)
    for index, label in enumerate(labels):
        write_class_masks(label, tmp_path / "raw", mask, index)
    (tmp_path / "raw" / mask.format(1, "gun")).unlink()
    labels[1][labels[1] == 1] = 0
    assert_stored_by_name(prepare(tmp_path / "raw", tmp_path / "out"), labels)


def test_a_list_of_class_masks_and_a_single_class(tmp_path):
    labels = write_scans(tmp_path / "raw")
    for index, label in enumerate(labels):
        write_class_masks(label, tmp_path / "raw", "labels/bag{}/{}.mha", index)
    rows = [f"raw/images/bag{index}.mha,raw/labels/bag{index}/{name}.mha" for index in range(3) for name in CLASS_NAMES]
    (tmp_path / "cases.csv").write_text("\n".join(["image,label", *rows]))
    assert_stored_by_name(prepare(tmp_path / "cases.csv", tmp_path / "out"), labels)
    for path in tmp_path.glob("raw/labels/*/gun.mha"):
        path.unlink()
    assert [entry.name for entry in prepare(tmp_path / "raw", tmp_path / "out").plan.classes] == ["knife"]


@pytest.mark.parametrize("mask", ["labels/bag{}_{}.mha", "labels/bag{}/{}.mha"])
def test_a_class_mask_cannot_stand_beside_a_whole_label(tmp_path, mask):
    for index, label in enumerate(write_scans(tmp_path)):
        write_class_masks(label, tmp_path, mask, index)
    write_image(label, tmp_path / "labels/bag2.mha")
    assert "labels the same scan" in str(*find_cases(tmp_path).problems)


ITK_SNAP_TABLE = """# ITK-SnAP Label Description File
    0     0    0    0        0  0  0    "Clear Label"
    1   255    0    0        1  1  1    "knife"
    2     0  255    0      0.5  1  1    "gun"
"""


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("dataset.json", json.dumps({"labels": {"background": 0, "knife": 1, "gun": 2}})),
        ("dataset.json", json.dumps({"labels": {"0": "background", "1": "knife", "2": "gun"}})),
        ("labels/descriptions.txt", ITK_SNAP_TABLE),
    ],
    ids=["nnU-Net", "Decathlon", "ITK-SNAP"],
)
def test_declared_classes_name_the_values_and_allow_no_others(tmp_path, file_name, text):
    raw = tmp_path / "raw"
    labels = write_scans(raw)
    for index in (0, 1):
        write_image(np.uint8([0, 2, 1])[labels[index]], raw / f"labels/bag{index}.mha")
    write_segmentation(labels[2], raw / "labels/bag2.seg.nrrd")
    (raw / file_name).write_text(text)
    assert_stored_by_name(prepare(raw, tmp_path / "out"), labels)
    write_image(np.uint8([0, 25, 1])[labels[0]], raw / "labels/bag0.mha")
    write_segmentation(labels[2], raw / "labels/bag2.seg.nrrd", names=("gun", "axe"))
    with pytest.raises(InputErrors, match=r"(?s)bag0\.mha: holds the value 25.*bag2\.seg\.nrrd: holds the class 'axe'"):
        prepare(raw, tmp_path / "out")


def test_regions_and_255_count_as_declared(tmp_path):
    for index, label in enumerate(write_scans(tmp_path / "raw")):
        write_image(label, tmp_path / f"raw/labels/bag{index}.mha")
    (tmp_path / "raw/dataset.json").write_text('{"labels": {"weapon": [1, 2], "knife": 2}}')
    assert [entry.name for entry in prepare(tmp_path / "raw", tmp_path / "out").plan.classes] == ["class 1", "knife"]
    table = build_class_table([LabelClasses("a", {255}, {})], dataset_names={1: "gun"}, declared_values={1})
    assert (table.mappings, table.problems) == ([{255: 1}], [])
