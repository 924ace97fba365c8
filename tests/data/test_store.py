import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_files import make_case, write_image

from baggage_seg.data.arrays import StoredArray, get_checksum_path, write_array
from baggage_seg.data.prepare import prepare
from baggage_seg.data.store import Store
from baggage_seg.errors import InputError
from baggage_seg.io import read_volume
from baggage_seg.pipeline.simulation import simulate_store
from baggage_seg.simulate import write_bags

ARRAY = np.random.default_rng(0).normal(1024, 6, (70, 24, 40)).astype(np.uint16)
BAG_SHAPE = (192, 128, 192)


def flip_bit(path, fraction, bit=0):
    content = bytearray(path.read_bytes())
    content[int(fraction * (len(content) - 1))] ^= 1 << bit
    path.write_bytes(content)


@settings(max_examples=60)
@given(st.integers(0, 2**16), st.integers(0, 7))
def test_a_flipped_bit_never_gives_wrong_voxels(tmp_path_factory, position, bit):
    write_array(ARRAY, path := tmp_path_factory.mktemp("array") / "image.b2nd", usual=1024)
    flip_bit(path, position * 0.618034 % 1, bit)
    with pytest.raises(InputError, match="damaged"):
        stored = StoredArray(path)
        for z in range(0, 70, 10):
            np.testing.assert_array_equal(stored[z : z + 10, :8, :8], ARRAY[z : z + 10, :8, :8])


def test_a_window_verifies_only_its_own_chunks_and_checksums_cannot_go_missing(tmp_path):
    write_array(ARRAY, path := tmp_path / "image.b2nd")
    flip_bit(path, 0.8)
    np.testing.assert_array_equal(StoredArray(path)[:32], ARRAY[:32])
    with pytest.raises(InputError, match="damaged"):
        StoredArray(path)[..., 0]
    get_checksum_path(path).unlink()
    with pytest.raises(InputError, match=r"crc32\.json: is missing"):
        StoredArray(path)


def test_prepare_rewrites_damaged_cases(tmp_path):
    for index in range(3):
        for directory, array in zip(("images", "labels"), make_case(index), strict=True):
            write_image(array, tmp_path / f"raw/{directory}/bag{index}.mha")
    fingerprint = prepare(tmp_path / "raw", out := tmp_path / "out").fingerprint()
    flip_bit(out / "cases/bag0/image.b2nd", 0.5)
    record = json.loads((record_path := out / "cases/bag1/case.json").read_text())
    record["levels"]["air"] += 1
    record_path.write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"case\.json: does not match its checksum"):
        Store(out).fingerprint()
    store = prepare(tmp_path / "raw", out)
    assert store.fingerprint() == fingerprint
    np.testing.assert_array_equal(store.named(["bag0"])[0].array("image")[...], make_case(0)[0])


def test_checksums_do_not_change_the_digest_of_a_released_case(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/0.5.0.zip", tmp_path)
    store = Store(tmp_path / "data")
    assert (store.summaries["bag0"].digest[:16], store.is_simulated) == ("351e2d63e89eaca0", False)
    (case,) = store.named(["bag0"])
    case.record().write(case.folder / "case.json")
    assert case.record().checksum
    assert Store(tmp_path / "data").fingerprint() == store.fingerprint()


def test_a_store_is_simulated_only_if_all_its_cases_are(tmp_path):
    images = write_bags(tmp_path / "raw", count=2, shape=BAG_SHAPE, progress=False)
    assert prepare(tmp_path / "raw", tmp_path / "out").is_simulated
    write_image(read_volume(images[0]).array, images[0])
    assert not prepare(tmp_path / "raw", tmp_path / "out").is_simulated
    assert simulate_store(tmp_path / "direct", count=1, seed=0, shape=BAG_SHAPE).is_simulated
