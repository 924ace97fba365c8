import os

import numpy as np
import pydicom
import pytest
from labelled_files import make_case, write_dicom, write_image, write_series

from baggage_seg.data.layouts import find_cases, find_label_files, find_labels
from baggage_seg.data.modalities import check_modalities
from baggage_seg.data.prepare import Preparation, prepare
from baggage_seg.errors import InputErrors

DICOM_LABELS = {"RTSTRUCT": pydicom.uid.RTStructureSetStorage, "SEG": pydicom.uid.SegmentationStorage}


def write_cases(root, names, scan="images/{}.mha", label="labels/{}.mha"):
    for index, name in enumerate(names):
        for array, pattern in zip(make_case(index), (scan, label), strict=True):
            write_image(array, root / pattern.format(name))
    return root


def get_split_by_name(store):
    return {name: split for split, names in store.index.splits.items() for name in names}


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("labels/bag2.dcm", "RTSTRUCT"),
        ("labels/bag2/1-1.dcm", "SEG"),
        ("structures/RS.1.2.840.dcm", "RTSTRUCT"),
        ("labels/bag2.npz", None),
        ("labels/bag2.json", None),
        ("labels/bag2/gun.stl", None),
        ("labels/export.zip", None),
        ("images/bag2.mrk.json", None),
        ("images/bag2_label.mha", None),
        ("later/bag2_label.mha", None),
    ],
)
def test_an_unread_label_never_makes_a_scan_clean(tmp_path, path, kind):
    write_cases(tmp_path, ["bag0", "bag1", "bag2"])
    (tmp_path / "labels/bag2.mha").unlink()
    for name in ("labels/README.md", "labels/bag1.json", "labels/Thumbs.db", "images/bag2.json"):
        (tmp_path / name).write_text("{}")
    assert find_cases(tmp_path, unlabelled_clean=True).problems == []
    (tmp_path / path).parent.mkdir(exist_ok=True)
    if kind:
        write_dicom(tmp_path / path, DICOM_LABELS[kind], Modality=kind)
    else:
        (tmp_path / path).write_text("x")
    with pytest.raises(InputErrors) as caught:
        prepare(tmp_path, tmp_path / ".out", Preparation(unlabelled_clean=True))
    assert str(tmp_path / path) in str(caught.value)


def test_a_structure_set_inside_a_series_is_reported(tmp_path):
    write_cases(tmp_path, ["bag0", "bag1"])
    write_series(make_case(2)[0], tmp_path / "images/bag2")
    write_dicom(path := tmp_path / "images/bag2/RS.dcm", DICOM_LABELS["RTSTRUCT"], Modality="RTSTRUCT")
    assert [problem.source for problem in find_cases(tmp_path, unlabelled_clean=True).problems] == [str(path)]
    write_image(make_case(2)[1], tmp_path / "labels/bag2.mha")
    listing = find_cases(tmp_path)
    assert (listing.problems, [warning.source for warning in listing.warnings]) == ([], [str(path)])


def test_an_unread_label_in_a_plain_directory_is_reported(tmp_path):
    write_image(make_case(0)[1], tmp_path / "bag0.mha")
    (tmp_path / "bag1.npz").write_text("x")
    with pytest.raises(InputErrors, match=r"bag1\.npz: may be a label"):
        find_labels(tmp_path, unlabelled_clean=True, scan_names=["bag0", "bag1"])


def test_monai_label_datastore_uses_only_submitted_labels(tmp_path):
    write_cases(tmp_path, ["a", "b"], "{}.nii.gz", "labels/final/{}.nii.gz")
    write_cases(tmp_path, ["a", "b"], "{}.nii.gz", "labels/original/{}.nii.gz")
    (tmp_path / "datastore_v2.json").write_text('{"objects": {"a": {"image": {}, "labels": {}}}}')
    listing = find_cases(tmp_path)
    assert (listing.problems, listing.class_names) == ([], {})
    assert [case.labels for case in listing.cases] == [(tmp_path / f"labels/final/{name}.nii.gz",) for name in "ab"]
    assert find_label_files(tmp_path) == set(tmp_path.glob("labels/*/*"))
    (tmp_path / "labels/final/b.nii.gz").unlink()
    assert "never submitted" in str(*find_cases(tmp_path, unlabelled_clean=True).problems)


def test_a_label_of_a_missing_scan_is_no_class_mask_of_its_neighbour(tmp_path):
    write_cases(tmp_path, ["day1/bag1", "day2/bag2", "day2/bag3"], "{}.mha", "{}_label.mha")
    (tmp_path / "day2/bag2.mha").unlink()
    (tmp_path / "day2/bag3_label.mha").unlink()
    assert "bag2_label.mha: is a label with no scan" in str(*find_cases(tmp_path, unlabelled_clean=True).problems)
    assert find_label_files(tmp_path) == {tmp_path / "day1/bag1_label.mha"}


@pytest.mark.parametrize("value", [0, 1024])
def test_a_constant_scan_is_refused(tmp_path, value):
    write_cases(tmp_path / "raw", "abc")
    write_image(np.full((20, 16, 24), value, np.uint16), tmp_path / "raw/images/b.mha")
    with pytest.raises(InputErrors, match=rf"b\.mha: is constant, with the value {value}"):
        prepare(tmp_path / "raw", tmp_path / "out")


@pytest.mark.parametrize("names", [["p1/CT", "p1/MR", "p2/CT"], ["a_ct", "b_T1w", "c_ct"], ["ct/a", "ct/b", "MRI/c"]])
def test_mixed_modalities_are_refused(tmp_path, names):
    with pytest.raises(InputErrors, match=r"is MR \(1 of the scans are\), but .* is CT"):
        prepare(write_cases(tmp_path / "raw", names), tmp_path / "out")


def test_a_stated_modality_overrides_the_name_and_must_be_the_declared_one(tmp_path):
    cases = find_cases(write_cases(tmp_path, ["a_ct", "mr_smith"])).cases
    assert check_modalities(cases, {"mr_smith": "CT"}, None) == []
    assert "the dataset declares CT" in str(*check_modalities(cases, {"a_ct": "MR", "mr_smith": "MR"}, "CT"))


@pytest.mark.parametrize("pattern", ["sub-{}_ses-{}", "visit{1}/patient{0}", "bag{}_scan{}", "s{}/{}"])
def test_the_scans_of_one_subject_share_a_split(tmp_path, pattern):
    names = [pattern.format(subject, visit) for subject in range(3) for visit in "ab"]
    store = prepare(write_cases(tmp_path / "raw", names), tmp_path / "out")
    splits = get_split_by_name(store)
    by_path = {case.image: splits[case.name] for case in find_cases(tmp_path / "raw").cases}
    ordered = [by_path[tmp_path / f"raw/images/{name}.mha"] for name in names]
    assert ordered[::2] == ordered[1::2] and ordered.count("validation") == 2


def test_copies_and_one_patient_id_share_a_group_and_no_id_is_stored(tmp_path):
    raw = write_cases(tmp_path / "raw", "abcde")
    write_image(make_case(0)[0].astype(np.float32), raw / "images/b.mha")
    for index, name, patient in [(2, "c", "Doe"), (3, "d", "Doe"), (4, "e", "Roe")]:
        (raw / f"images/{name}.mha").unlink()
        write_series(make_case(index)[0], raw / "images" / name, PatientID=patient)
    groups = prepare(raw, tmp_path / "out").index.groups
    assert groups["a"] == groups["b"] != groups["c"] == groups["d"] and "e" not in groups
    assert not any("Doe" in path.read_text() for path in (tmp_path / "out").rglob("*.json"))


def test_a_subject_in_two_stated_splits_is_refused(tmp_path):
    write_cases(tmp_path / "raw", ["train/bag1", "train/bag2", "test/bag1"])
    assert get_split_by_name(prepare(tmp_path / "raw", tmp_path / "out"))["test_bag1"] == "test"
    write_image(make_case(0)[0], tmp_path / "raw/images/test/bag1.mha")
    with pytest.raises(InputErrors, match=r"shares its voxels .* one split"):
        prepare(tmp_path / "raw", tmp_path / "out")


def test_a_file_name_that_is_not_utf8_is_prepared(tmp_path):
    raw = write_cases(tmp_path / "raw", "abc")
    for path in list(raw.glob("*/a.mha")):
        path.rename(path.with_name(os.fsdecode(b"\xe9.mha")))
    assert len(prepare(raw, tmp_path / "out").index.shapes) == 3
