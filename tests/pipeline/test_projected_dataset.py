import csv

import numpy as np
import pytest
from phantoms import phantom, save

from baggage_seg.data.prepare import prepare
from baggage_seg.io import read_volume


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    """Each scan's threat has a density of its own, so that its origin shows wherever it is pasted."""
    folder = tmp_path_factory.mktemp("roomy")
    rows = [("image", "label", "split")]
    for number, split in enumerate(["train"] * 3 + ["validation", "test"]):
        image, label = phantom(number, shape=(112, 112, 112))
        image[label > 0] = np.random.default_rng(0).normal(10_500 if split == "train" else 25_000, 30, label.sum())
        rows.append((save(image, folder / f"{number}.mha"), save(label, folder / f"{number}_seg.mha"), split))
    with (folder / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "list.csv"


def test_projected_bags_train_and_nothing_held_aside_leaks(command, roomy, tmp_path):
    assert command("project", roomy, "--out", tmp_path / "out", "--count", 4)[0] == 0
    splits = prepare(tmp_path / "out/cases.csv", tmp_path / "data").index.splits
    assert [len(splits[name]) for name in ("train", "validation", "test")] == [7, 1, 1]
    images, labels = ([read_volume(p).array for p in sorted(tmp_path.glob(f"out/{f}/*"))] for f in ("images", "labels"))
    assert max(image.max() for image in images) < 14_000
    sizes = [np.count_nonzero(label) for label in labels]
    assert sizes[1] > 1.3 * sizes[3]  # two threats more, against none


def test_a_model_chooses_the_harmless_objects(command, roomy, model_folder, tmp_path):
    assert command("project", roomy, "--out", tmp_path / "out", "--count", 1, "--model", model_folder)[0] == 0
    assert read_volume(tmp_path / "out/labels/projected_0000.mha").array.any()


def test_nothing_is_written_over_or_into_a_dataset(command, dataset, prepared, tmp_path):
    for raw, out, cause in (
        (dataset, dataset, "not empty"),
        (dataset, dataset / "new", "inside the dataset"),
        (prepared.folder, tmp_path, "prepared dataset"),
    ):
        status, _, errors = command("project", raw, "--out", out)
        assert (status, cause in errors) == (1, True)
