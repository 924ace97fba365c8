import numpy as np
import pytest
import scipy.io
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from baggage_seg.errors import InputError
from baggage_seg.io.shapes import Framing, framed, mesh_grid, read_shape

ELL = np.zeros((30, 30, 30), np.uint8)
ELL[3:27, 9:13, 12:18] = ELL[3:8, 9:21, 12:18] = 1


@pytest.mark.parametrize("grid", [16, 30, 64])
def test_a_ball_is_filled_to_its_radius(grid):
    framing = Framing.of(grid)
    found = mesh_grid("ball", trimesh.creation.icosphere(3).apply_translation((5, 0, 9)).triangles, framing) > 0
    distance = np.linalg.norm(np.indices(found.shape) + 0.5 - grid / 2, axis=0)
    assert found[distance < framing.extent / 2 - 0.2].all() and not found[distance > framing.extent / 2 + 0.9].any()


@given(st.integers(0, 1000), st.sampled_from([20, 30, 64]))
def test_a_closed_mesh_in_any_pose_is_filled(seed, grid):
    body = trimesh.creation.cylinder(1, 3) if seed % 2 else trimesh.creation.box((3, 2, 1.5))
    body.apply_transform(trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3)))
    found = mesh_grid("body", body.triangles, framing := Framing.of(grid))
    assert np.count_nonzero(found) >= body.volume * (framing.extent / body.extents.max()) ** 3


def test_axes_stay_and_winding_does_not_matter():
    triangles = trimesh.creation.box((24, 12, 6)).triangles.copy()
    triangles[::2] = triangles[::2, ::-1]
    assert ndimage.find_objects(mesh_grid("box", triangles, Framing()) // 255) == [np.s_[3:27, 9:21, 12:18]]
    assert not mesh_grid("box", triangles, Framing(solid=False))[4:26, 10:20, 13:17].any()


@pytest.mark.parametrize("change", [lambda t: t.replace("OFF\n", "OFF"), lambda t: t.replace("\n", "\r\n")])
def test_off_as_modelnet_has_it(tmp_path, change):
    text = trimesh.creation.cone(1, 3).export(file_type="off")
    (tmp_path / "a.off").write_text(text), (tmp_path / "b.OFF").write_bytes(change(text).encode())
    np.testing.assert_array_equal(read_shape(tmp_path / "a.off", Framing()), read_shape(tmp_path / "b.OFF", Framing()))


def test_grids_in_each_format_and_scale_are_the_same(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"instance": ELL.astype(np.int8), "note": "text"})
    for name, array in (("b", ELL > 0), ("c", ELL * 255), ("d", ELL[None] * 1.0), ("e", 2 * ELL.astype(int) - 1)):
        np.save(tmp_path / name, array)
    np.save(tmp_path / "f", np.kron(ELL, np.ones((2, 2, 2)))[4:])
    (tmp_path / "g.binvox").write_bytes(trimesh.voxel.VoxelGrid(np.roll(ELL, -3, 0) > 0).export(file_type="binvox"))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_shape(path, Framing()), ELL * 255, err_msg=path.name)


@given(st.tuples(*[st.integers(1, 70)] * 3), st.integers(8, 40))
def test_any_block_keeps_its_proportions(sides, grid):
    shape = framed("block", np.ones(sides), framing := Framing.of(grid), keep=False)
    found = [side.stop - side.start for side in ndimage.find_objects(shape // 255)[0]]
    assert shape.shape == (grid,) * 3 and max(found) == framing.extent
    np.testing.assert_allclose(found, np.multiply(sides, framing.extent / max(sides)), atol=1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.off", b"OFF\n3 1 0\n0 0 0\n1 0", "damaged"),
        ("a.off", b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n", "damaged"),
        ("a.off", b"OFF\n3 1 0\n1 1 1\n1 1 1\n1 1 1\n3 0 1 2\n", "one point"),
        ("a.binvox", b"#binvox 1\ndim 4 4 4\ndata\n\x01\x05", "do not fill"),
        ("a.binvox", b"#binvox 1\ndim 9999 9999 9999\ndata\n", "up to 1024"),
        ("a.mat", b"nothing", "damaged"),
        ("a.npy", np.zeros((9, 9, 9)), "empty"),
        ("a.npy", np.ones((9, 9)), "3D grid"),
        ("a.npy", np.full((9, 9, 9), np.nan), "no occupancies"),
        ("a.txt", b"", "no shape file"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content) if isinstance(content, bytes) else np.save(tmp_path / name, content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_shape(tmp_path / name, Framing())
