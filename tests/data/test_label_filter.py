import pytest

from baggage_seg.data.label_filter import exclude_labels
from baggage_seg.io import find_scans


@pytest.mark.parametrize(
    ("scans", "labels"),
    [
        (["images/a.mha", "images/b.mha"], ["labels/a.mha", "labels/orphan.mha"]),
        (["train/images/a.mha", "test/images/b.mha"], ["train/masks/a.mha"]),
        (["imagesTr/a_0000.nii.gz", "imagesTs/b_0000.nii.gz"], ["labelsTr/a.nii.gz"]),
        (["day1/a.mha", "day1/b.mha"], ["day1/a_gun_label.mha", "day1/b.seg.nrrd"]),
        (["bag0/ct.nii.gz"], ["bag0/segmentations/gun.nii.gz", "bag0/segmentations/knife.nii.gz"]),
        (["a.mha", "unlabelled_bag.mha", "ski_mask.mha"], []),
        (["labels/a.mha"], []),
    ],
)
def test_labels_are_excluded_and_scans_kept(tmp_path, scans, labels):
    for name in scans + labels:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert exclude_labels(tmp_path, find_scans(tmp_path)) == sorted(tmp_path / name for name in scans)


def test_labels_of_a_list_are_excluded(tmp_path):
    for name in ("a.mha", "b.mha"):
        (tmp_path / name).touch()
    (tmp_path / "cases.csv").write_text("image,label\na.mha,b.mha\n")
    assert exclude_labels(tmp_path, find_scans(tmp_path)) == [tmp_path / "a.mha"]
