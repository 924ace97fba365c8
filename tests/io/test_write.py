import json
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from baggage_seg.io import Grid, Volume, atomic_path, grid_difference, read_volume, write_json, write_volume

SUFFIXES = [".mha", ".nrrd", ".nii", ".nii.gz"]


def triples(low, high):
    return st.tuples(*[st.floats(low, high)] * 3)


@given(
    suffix=st.sampled_from(SUFFIXES),
    dtype=st.sampled_from(["u1", "i1", "i2", "u2", ">u2", "u4", "i8", "f4", "f8"]),
    compress=st.booleans(),
    spacing=triples(0.05, 20),
    origin=triples(-900, 900),
    angles=triples(-3, 3),
    mirror=st.sampled_from([1, -1]),
)
def test_simpleitk_finds_the_same_grid(tmp_path_factory, suffix, dtype, compress, spacing, origin, angles, mirror):
    direction = tuple((Rotation.from_euler("xyz", angles).as_matrix() * (1, 1, mirror)).ravel())
    array = np.arange(60).astype(dtype).reshape(5, 4, 3).T
    path = tmp_path_factory.mktemp("write") / f"é b{suffix}"
    write_volume(Volume(array, Grid((5, 4, 3), spacing, origin, direction)), path, compress=compress)
    image = sitk.ReadImage(path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), array)
    found = image.GetSpacing() + image.GetOrigin() + image.GetDirection()
    np.testing.assert_allclose(found, spacing + origin + direction, rtol=1e-6, atol=1e-6)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_sheared_grid_survives(tmp_path, volume, assert_same, suffix):
    volume = replace(volume, grid=replace(volume.grid, direction=(1, 0, 0, 0, 1, 0.6, 0, 0, 0.8)))
    path, affine = tmp_path / f"a{suffix}", volume.grid.affine
    write_volume(volume, path)
    assert_same(read_volume(path), volume)
    if suffix == ".mha":
        assert sitk.ReadImage(path).GetDirection() == pytest.approx(volume.grid.direction)
    elif suffix == ".nrrd":
        np.testing.assert_allclose(nrrd.read(str(path))[1]["space directions"].T, affine[:3, :3])
    else:
        image = nibabel.load(path)
        np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ image.affine, affine, atol=1e-6)
        assert image.header["qform_code"] == 0


@pytest.mark.parametrize("suffix", [".mha", ".nrrd"])
def test_header_is_kept_and_cannot_change_the_layout(tmp_path, volume, assert_same, suffix):
    header = {"DomainFirst": "1 2 3", "Offset": "0 0 0", "Note": "a\n\nb", "Tags": "x" * 900, "Empty": ""}
    path = tmp_path / f"a{suffix}"
    write_volume(replace(volume, header=header), path)
    assert_same(read_volume(path), volume)
    assert read_volume(path).header["DomainFirst"] == sitk.ReadImage(path).GetMetaData("DomainFirst") == "1 2 3"


def test_unwritable_targets(tmp_path, volume, refused):
    (tmp_path / "file").touch()
    refused(tmp_path / "a.png", "not a format", read=lambda path: write_volume(volume, path))
    refused(tmp_path / "file" / "a.mha", "cannot be written", read=lambda path: write_volume(volume, path))


def test_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "new" / "a.b.json"
    write_json({"name": "é\udcff"}, path)
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        assert temporary.name.startswith(".") and temporary.suffixes == path.suffixes
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert json.loads(path.read_text(encoding="utf-8")) == {"name": "é\udcff"}
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"origin": (1e-3, 0, 0), "spacing": (1.00001, 1, 1)}, None),
        ({"origin": (9, 9, 9), "has_spacing": False}, None),
        ({"size": (600, 400, 501)}, "size 600 x 400 x 500 against 600 x 400 x 501"),
        ({"origin": (0, 0.5, 0)}, "origin (0, 0, 0) against (0, 0.5, 0)"),
        ({"spacing": (1, 1, 1.002)}, "spacing (1, 1, 1) against (1, 1, 1.002)"),
    ],
)
def test_grid_difference(change, words):
    grid = Grid((600, 400, 500))
    assert grid_difference(grid, replace(grid, **change)) == words


def test_mirrored_grid_differs():
    grid = Grid((4, 4, 4))
    assert grid_difference(grid, replace(grid, direction=(-1, 0, 0, 0, 1, 0, 0, 0, 1))).startswith("direction")
