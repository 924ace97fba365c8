import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from baggage_seg.data.layouts import find_cases, find_labels
from baggage_seg.data.pairing import pair
from baggage_seg.errors import InputError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    return root


def pairs(listing):
    assert not listing.problems
    return {case.name: [label.name for label in case.labels] for case in listing.cases}


def problems(listing):
    return sorted(f"{Path(problem.source).name}: {problem.cause}" for problem in listing.problems)


def test_folders_pair_across_suffixes_formats_case_and_accents(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Valise É_gt.nrrd")
    touch(tmp_path / "Images", "bag1.mha", "bag10.NII.GZ", "deep/bag2.nii", "valise é.mha", "bag3.v2.nrrd")
    touch(tmp_path / "LABELS", "BAG1_Label.nii.gz", "bag10.mha", "bag2_seg.mha", decomposed, "bag3.v2.seg.nrrd")
    touch(
        tmp_path, "Images/.DS_Store", "Images/._bag1.mha", "LABELS/Thumbs.db", "Images/notes.txt", "out/bag1_mask.mha"
    )
    listing = find_cases(tmp_path)
    assert listing.layout == "folders"
    assert pairs(listing) == {
        "bag1": ["BAG1_Label.nii.gz"],
        "bag10": ["bag10.mha"],
        "bag2": ["bag2_seg.mha"],
        "bag3.v2": ["bag3.v2.seg.nrrd"],
        "valise é": [decomposed],
    }


@pytest.mark.parametrize(
    ("scan", "label"),
    [
        ("images/img{}.mha", "labels/label{}.mha"),
        ("images/bag{}_image.mha", "masks/bag{}_mask.mha"),
        ("images/bag{}/ct.mha", "labels/bag{}.mha"),
        ("images/day{}/bag.mha", "labels/day{}/bag.mha"),
        ("site{}/images/bag.mha", "site{}/labels/bag.mha"),
        ("bag{}/imaging.nii", "bag{}/segmentation.nii"),
        ("bag{}/scan.mha", "bag{}/scan_label.mha"),
        ("bag{}.nrrd", "bag{}.seg.nrrd"),
    ],
)
def test_common_namings(tmp_path, scan, label):
    expected = {tmp_path / scan.format(n): (tmp_path / label.format(n),) for n in (1, 10, 11)}
    listing = find_cases(touch(tmp_path, *expected, *(labels[0] for labels in expected.values())))
    assert len(pairs(listing)) == 3
    assert {case.image: case.labels for case in listing.cases} == expected


def test_a_dicom_series_is_one_scan(tmp_path):
    touch(tmp_path, "labels/bag1.nii.gz")
    (series := tmp_path / "images/bag1").mkdir(parents=True)
    for z in range(3):
        sitk.WriteImage(sitk.GetImageFromArray(np.zeros((4, 4), np.int16)), series / f"{z}.dcm")
    assert [case.image for case in find_cases(tmp_path).cases] == [series]


def test_every_problem_is_listed(tmp_path):
    touch(tmp_path / "images", "bag1.mha", "twice.mha", "twice.nii", "rivals.mha", "good.mha")
    touch(tmp_path / "labels", "bag10.mha", "twice.mha", "rivals_gt.mha", "rivals_mask.mha", "good.mha")
    listing = find_cases(touch(tmp_path, "more/late.mha", "more/late_label.mha"))
    assert [case.name for case in listing.cases] == ["good"]
    starts = [
        "bag1.mha: has no label",
        "bag10.mha: is a label with no",
        "late.mha: has a",
        "rivals_gt",
        "twice.mha: co",
    ]
    assert all(problem.startswith(start) for problem, start in zip(problems(listing), starts, strict=True))


def test_a_scan_is_clean_only_on_request(tmp_path):
    touch(tmp_path, "images/a.mha", "images/b.mha", "labels/a.mha")
    assert "--unlabelled-clean" in str(*find_cases(tmp_path).problems)
    assert pairs(find_cases(tmp_path, unlabelled_clean=True)) == {"a": ["a.mha"], "b": []}


def test_scanner_export(tmp_path):
    touch(tmp_path / "day 1/x", "bag1.mha", "bag1_gun_label_1.mha", "bag1_gun_label_2.mha", "bag1_2.mha")
    touch(tmp_path / "day 2", "bag10.mha", "marks/bag10label.mha", "bag1_2_LABEL.mha")
    listing = find_cases(tmp_path)
    assert listing.layout == "scanner export"
    assert pairs(listing) == {
        "bag1": ["bag1_gun_label_1.mha", "bag1_gun_label_2.mha"],
        "bag10": ["bag10label.mha"],
        "bag1_2": ["bag1_2_LABEL.mha"],
    }


@given(st.sets(st.integers(0, 120), min_size=1), st.sets(st.integers(0, 120)), st.sampled_from(["", "_", "_gun_"]))
def test_no_scan_gets_the_label_of_a_longer_number(scans, labels, infix):
    listing = pair(
        [(Path(f"bag{n}.mha"), ()) for n in scans],
        [(Path(f"bag{n}{infix}label.mha"), ()) for n in labels],
        by_prefix=True,
        unlabelled_clean=False,
    )
    expected = {f"bag{n}": (Path(f"bag{n}{infix}label.mha"),) for n in scans & labels}
    assert {case.name: case.labels for case in listing.cases} == expected
    assert len(listing.problems) == len(scans ^ labels)


def test_folders_named_after_splits_state_them(tmp_path):
    touch(tmp_path, "test/images/a.mha", "test/labels/a.mha")
    assert [case.split for case in find_cases(tmp_path).cases] == [None]
    touch(tmp_path, "Train/images/a.mha", "Train/labels/a.mha", "val/images/b.mha", "val/labels/b.mha")
    splits = {case.name: case.split for case in find_cases(tmp_path).cases}
    assert splits == {"Train_images_a": "train", "b": "validation", "test_images_a": "test"}


TRAINING = [{"image": f"./imagesTr/{name}.nii.gz", "label": f"./labelsTr/{name}.nii.gz"} for name in "ab"]
DECATHLON = {"modality": {"0": "CT"}, "labels": {"0": "background", "1": "gun"}, "training": TRAINING, "test": ["c"]}
NNUNET_2 = {"channel_names": {"0": "CT"}, "labels": {"background": 0, "gun": 1, "all": [1, 2]}}


@pytest.mark.parametrize("entry", ["", "dataset.json"])
@pytest.mark.parametrize(("description", "channel"), [(DECATHLON, ""), (DECATHLON, "_0000"), (NNUNET_2, "_0000")])
def test_decathlon_and_nnunet(tmp_path, description, channel, entry):
    touch(tmp_path, *(f"imagesTr/{name}{channel}.nii.gz" for name in "ab"), f"imagesTs/c{channel}.nii.gz")
    touch(tmp_path, "labelsTr/a.nii.gz", "labelsTr/b.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    listing = find_cases(tmp_path / entry)
    assert pairs(listing) == {"a": ["a.nii.gz"], "b": ["b.nii.gz"]}
    assert (listing.class_names, listing.modality) == ({1: "gun"}, "CT")
    assert {case.split for case in listing.cases} == {None}
    assert [case.name for case in find_labels(tmp_path).cases] == [f"a{channel}", f"b{channel}"]


def test_labelled_test_scans_are_the_test_split(tmp_path):
    touch(tmp_path, "imagesTr/a.nii.gz", "labelsTr/a.nii.gz", "imagesTr/b.nii.gz", "labelsTr/b.nii.gz")
    touch(tmp_path, "imagesTs/c.nii.gz", "labelsTs/c.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps(DECATHLON))
    assert [case.split for case in find_cases(tmp_path).cases] == ["train", "train", "test"]


def test_several_channels_and_an_ignore_label_are_refused(tmp_path):
    touch(tmp_path, "imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz", "labelsTr/a.nii.gz")
    assert "further channel" in str(*find_cases(tmp_path, unlabelled_clean=True).problems)
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "low", "1": "high"}, "labels": {"ignore": 2}}')
    channels, ignore = problems(find_cases(tmp_path))
    assert "2 channels (low, high)" in channels and "'ignore'" in ignore


@pytest.mark.parametrize(("name", "message"), [("gone", "does not exist"), ("", "no scans with"), ("a.mha", "neither")])
def test_no_dataset_is_an_error(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        find_cases(touch(tmp_path, "a.mha") / name)


@pytest.fixture
def weapons(tmp_path):
    touch(tmp_path, "images/empty.mha")
    return touch(tmp_path, *(f"{kind}/{name}.mha" for kind in ("images", "labels") for name in ("Gun1_a", "gun2_a")))


@pytest.mark.parametrize(("pattern", "expected"), [(r"gun(\d+)", ["1", None, "2"]), (r"gun\d", ["Gun1", None, "gun2"])])
def test_groups_from_a_pattern(weapons, pattern, expected):
    listing = find_cases(weapons, unlabelled_clean=True, groups=pattern)
    assert ([case.group for case in listing.cases], listing.problems) == (expected, [])


def test_groups_from_a_table(weapons):
    (table := weapons / "groups.csv").write_text("Name;Weapon\ngun1_A;Glock\nimages\\gun2_a.mha;Uzi\nempty;none\n")
    listing = find_cases(weapons, unlabelled_clean=True, groups=str(table))
    assert ([case.group for case in listing.cases], listing.problems) == (["Glock", None, "Uzi"], [])
    table.write_text("name,group\ngun1_a,Glock\ngun1_a,Uzi\n")
    assert "'Glock' and 'Uzi'" in str(*find_cases(weapons, unlabelled_clean=True, groups=table).problems)


@pytest.mark.parametrize(
    ("groups", "message"), [("gun1", "no group for gun2_a"), ("(", "not a regular"), ("gone.csv", "cannot be read")]
)
def test_groups_that_leave_a_weapon_out_are_problems(weapons, groups, message):
    assert message in str(*find_cases(weapons, unlabelled_clean=True, groups=groups).problems)


def test_labels_of_a_plain_folder(tmp_path):
    touch(
        tmp_path,
        "Bag1.mha",
        "b.mha",
        "bag10_label.nii.gz",
        "bag2_label_1.mha",
        "bag2_label_2.mha",
        "mask_7.mha",
        "notes.txt",
    )
    counts = {case.name: len(case.labels) for case in find_labels(tmp_path).cases}
    assert counts == {"Bag1": 1, "b": 1, "bag10": 1, "bag2": 2, "mask_7": 1}
    with pytest.raises(InputError, match="labels the same scan"):
        find_labels(touch(tmp_path, "bag10_mask.mha"))


def test_labels_of_a_dataset_leave_no_scan_out(weapons):
    with pytest.raises(InputError, match=r"empty\.mha: has no label"):
        find_labels(weapons)
    assert pairs(find_labels(weapons, unlabelled_clean=True))["empty"] == []
