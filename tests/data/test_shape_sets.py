import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from shape_phantoms import write_modelnet

from baggage_seg.data.shape_batches import ShapeBatches
from baggage_seg.data.shape_files import find_shapes, labelled_files, read_shape_set
from baggage_seg.data.shape_plan import ShapePlan, plan_shapes
from baggage_seg.data.shape_sets import Shapes
from baggage_seg.errors import InputError
from baggage_seg.transforms.shape_poses import ShapePoses, posed

GRIDS = (np.random.default_rng(0).random((6, 8, 8, 8)) < 0.3).astype(np.int32)
NUMBERS = np.array([0, 1, 2, 0, 1, 2])


def test_the_script_names_a_broken_mesh_and_goes_on(tmp_path, monkeypatch, caplog):
    source = write_modelnet(tmp_path / "download/ModelNet3")
    (source / "rod/train/rod_0003.off").write_text("OFF\n12")
    (source / "rod/.DS_Store").write_text(""), write_modelnet(tmp_path / "download/__MACOSX", train=1, test=0)
    monkeypatch.setattr(sys, "argv", ["", str(source.parent), "--out", str(tmp_path / "a.npz"), "--grid", "20"])
    runpy.run_path(str(Path(__file__).parents[2] / "data_prep/prepare_shapes.py"), run_name="__main__")
    assert "rod_0003.off" in caplog.text
    with np.load(tmp_path / "a.npz") as file:
        assert (file["X_train"].shape, len(file["X_test"])) == ((35, 20, 20, 20), 9)
        assert file["classes"][file["y_test"]].tolist() == [name.split("_")[0] for name in file["names_test"]]
    stored, direct = read_shape_set(tmp_path / "a.npz"), read_shape_set(source, 20)
    for part in ("grids", "names", "labels"):
        np.testing.assert_array_equal(getattr(stored.train, part), getattr(direct.train, part))


@pytest.mark.parametrize("pattern", ["{c}/{s}/a.mat", "{s}/{c}/a.mat", "{c}/30/{s}/a.mat"])
def test_folder_layouts(tmp_path, pattern):
    for kind, split in np.ndindex(2, 2):
        (path := tmp_path / pattern.format(c=("cup", "desk")[kind], s=("Train", "TEST")[split])).parent.mkdir(
            parents=True
        )
        path.touch()
    files = labelled_files(tmp_path)
    assert {(file.label, file.split) for file in files} == {(c, s) for c in ("cup", "desk") for s in ("train", "test")}
    assert len({file.name for file in files}) == 4


@pytest.mark.parametrize("grids", [GRIDS, GRIDS[..., None] * 1.0, GRIDS[:, None] > 0])
@pytest.mark.parametrize("labels", [NUMBERS, NUMBERS[:, None] * 1.0, np.eye(3)[NUMBERS], NUMBERS.astype("S")])
def test_npz_as_people_save_it(tmp_path, grids, labels):
    np.savez(tmp_path / "a.npz", x_train=grids, Y_train=labels)
    shapes = read_shape_set(tmp_path / "a.npz")
    np.testing.assert_array_equal(shapes.train.grids, GRIDS * 255)
    assert shapes.train.labels.tolist() == list("012012") and not len(shapes.test)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": GRIDS}, "neither"),
        ({"X_train": GRIDS, "y_train": NUMBERS[:4]}, "4 labels"),
        ({"X_train": GRIDS, "y_train": NUMBERS, "classes": ["a", "b"]}, "class numbers"),
        ({"X_train": GRIDS, "format_version": 2}, "Upgrade"),
    ],
)
def test_a_wrong_npz_is_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_shape_set(tmp_path / "a.npz")


def test_validation_has_each_class_and_no_view_of_a_training_shape():
    rows = [
        (GRIDS[0], f"{c}_{n:03d}_{view}", c)
        for c, count in (("a", 40), ("b", 3))
        for n in range(count)
        for view in range(12)
    ]
    train, held = Shapes.of(rows, 8).cut(0.1, seed=0)
    assert np.unique_counts(held.labels).counts.tolist() == [48, 12] and len(train) + len(held) == len(rows)
    assert not {name[:5] for name in train.names} & {name[:5] for name in held.names}


@pytest.mark.parametrize("turned", [False, True])
def test_the_plan_keeps_shapes_upright_and_turns_only_what_comes_turned(turned):
    rng, rows = np.random.default_rng(0), []
    for number in range(200):
        chair = np.zeros((20, 20, 20), np.uint8)
        chair[6:14, 4:16, 3:7] = chair[6:14, 4:7, 3 : 12 + 5 * (number % 2)] = 255
        chair = np.roll(np.rot90(chair, rng.integers(4) * turned), rng.integers(-1, 2, 3), (0, 1, 2))
        rows.append((chair, str(number), str(number % 2)))
    poses = plan_shapes(Shapes.of(rows, 20), "chairs", from_scans=False).poses
    assert 2 not in poses.mirror and poses.degrees[:2] == (0, 0)
    assert (poses.degrees[2] == 180) if turned else (poses.mirror, poses.degrees[2]) == ((0,), 0)


def test_poses_move_grids_as_scipy_does():
    grid, pose = GRIDS[0].astype(np.float32), ShapePoses((180, 20, 0), (2,), 0.2, 0.1).draw(np.random.default_rng(1), 1)
    matrix, shift = pose[0, :, :3], pose[0, :, 3] * 4 + 3.5
    wanted = ndimage.affine_transform(grid, matrix, shift - matrix @ np.full(3, 3.5), order=0, mode="grid-constant")
    np.testing.assert_array_equal(posed(torch.from_numpy(grid)[None, None], pose)[0, 0], wanted)


def test_the_papers_rotation_is_about_one_axis_and_votes_go_round():
    turns = ShapePoses((180, 180, 180)).draw(np.random.default_rng(0), 60)[:, :, :3]
    fixed = np.isclose(turns.diagonal(axis1=1, axis2=2), 1)
    assert (fixed.sum(1) == 1).all() and fixed.any(0).all() and turns.min() < -0.99
    views = posed(
        torch.from_numpy(GRIDS[:1, None] * 1.0).float().expand(4, -1, -1, -1, -1), ShapePoses((0, 0, 180)).views(4)
    )
    assert {view.numpy().tobytes() for view in views} == {np.rot90(GRIDS[0], n).astype("f").tobytes() for n in range(4)}


@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_balance_raises_a_small_classs_share(balance, share):
    shapes = Shapes.of([(GRIDS[0], str(n), str(int(n < 10))) for n in range(100)], 8)
    batch = next(iter(ShapeBatches(shapes, plan=ShapePlan(), batch_size=2000, balance=balance)))
    assert batch["label"].numpy().mean() == pytest.approx(share, abs=0.02)


def test_a_link_back_up_lists_no_shape_twice(tmp_path):
    write_modelnet(tmp_path, train=2, test=0)
    (tmp_path / "rod/train/up").symlink_to(tmp_path)
    assert len(find_shapes(tmp_path)) == 6
