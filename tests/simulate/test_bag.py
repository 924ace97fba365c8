import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from baggage_seg.errors import InputError
from baggage_seg.simulate import FULL_SIZE, simulate_bag, write_bags
from baggage_seg.transforms.streaks import metal_streaks

SMALL = (128, 96, 128)


@pytest.fixture(scope="module")
def full_bag():
    return simulate_bag(1, weapons=1)


@settings(max_examples=6)
@given(st.integers(0, 2**40), st.integers(0, 2), st.sampled_from([SMALL, (131, 97, 150)]))
def test_the_weapons_asked_for_are_there_and_labelled(seed, weapons, shape):
    bag = simulate_bag(seed, weapons=weapons, shape=shape)
    assert (bag.image.dtype, bag.label.dtype) == (np.uint16, np.uint8)
    assert bag.image.shape == bag.label.shape == bag.volume.grid.shape == bag.label_volume.grid.shape == shape
    assert bag.label.max() == min(weapons, 1)
    threats = [item for item in bag.contents if item.is_threat]
    assert len(threats) == weapons
    elsewhere = bag.label.copy()
    for item in threats:
        assert bag.image[item.box][bag.label[item.box] == 1].max() > 4000
        elsewhere[item.box] = 0
    assert not elsewhere.any()


def test_a_seed_names_one_bag():
    first, again, other = (simulate_bag(seed, shape=SMALL) for seed in ((4, 1), [4, 1], (4, 2)))
    assert np.array_equal(first.image, again.image)
    assert np.array_equal(first.label, again.label)
    assert first.contents == again.contents
    assert not np.array_equal(first.image, other.image)


def test_a_full_size_bag_has_the_values_of_a_real_one(full_bag):
    image = full_bag.image
    assert image.shape == FULL_SIZE
    air = image[:, :20]
    assert np.median(air) == pytest.approx(1030, abs=2)
    assert 5 < air.std() < 25
    tiles = image[:, :, :608].reshape(40, 16, -1).max(1).reshape(40, 26, 16, 608).max(2).reshape(40, 26, 38, 16).max(3)
    for level, real_share in {1100: 0.35, 1200: 0.18, 2000: 0.05, 5000: 0.016}.items():
        assert real_share / 3 < (tiles > level).mean() < real_share * 3  # bags differ widely, on purpose
    assert 15000 < tiles.max() < 30700


def test_no_threshold_finds_the_weapon(full_bag):
    weapon = full_bag.image[full_bag.label.view(bool)]
    dense = np.concatenate([plane[plane > 1500] for plane in full_bag.image])
    for level in range(1500, 30000, 500):
        found = np.count_nonzero(weapon > level)
        assert found / (weapon.size + np.count_nonzero(dense > level) - found) < 0.5


def test_a_dark_streak_joins_two_pieces_of_metal_in_their_own_slice():
    metal = np.zeros((3, 60, 80), np.float32)
    metal[1, 28:33, 20:25] = metal[1, 28:33, 55:60] = 12000
    streaks = metal_streaks(np.random.default_rng(0), metal)
    assert streaks[1, 29:32, 30:50].mean() < -10 < streaks[1, 5:15, 30:50].mean()
    assert not streaks[[0, 2]].any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seed": -1}, "seed: -1 is negative"),
        ({"weapons": -1}, "weapons: -1 is negative"),
        ({"shape": (128, 128)}, "three sides"),
        ({"shape": (128, 20, 128)}, "from 64"),
        ({"shape": (10**5,) * 3}, "to 1024"),
        ({"shape": (64, 64, 64), "weapons": 50}, r"only \d of 50 fit"),
    ],
)
def test_impossible_bags_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        simulate_bag(**{"seed": 0, **options})


def test_written_bags_open_in_simpleitk_and_every_fourth_is_clean(tmp_path):
    images = write_bags(tmp_path / "five", count=5, seed=3, shape=SMALL, progress=False)
    names = [f"bag_00{index}.mha" for index in range(5)]
    assert images == [tmp_path / "five" / "images" / name for name in names]
    assert sorted(path.name for path in (tmp_path / "five").glob("*/*")) == sorted(2 * names)
    labels = [sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "five" / "labels" / name)) for name in names]
    assert [label.max() for label in labels] == [1, 1, 1, 0, 1]
    bag = simulate_bag((3, 3), weapons=0, shape=SMALL)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(images[3])), bag.image)
    (alone,) = write_bags(tmp_path / "one", count=1, seed=3, shape=SMALL, progress=False)
    assert alone.read_bytes() == images[0].read_bytes()


def test_nothing_is_written_where_a_file_would_be_replaced(tmp_path):
    mine = tmp_path / "labels" / "bag_001.mha"
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(InputError, match=r"bag_001\.mha: exists already"):
        write_bags(tmp_path, count=2, shape=SMALL)
    assert [path.read_text() for path in tmp_path.rglob("*.mha")] == ["mine"]


@pytest.mark.parametrize(
    ("options", "words"), [({"count": 0}, "count"), ({"seed": -2}, "seed"), ({"shape": (8, 8, 8)}, "shape")]
)
def test_bad_options_write_nothing(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        write_bags(tmp_path, **{"count": 3, "shape": SMALL, **options})
    assert not list(tmp_path.iterdir())
