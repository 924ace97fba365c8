import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from baggage_seg.errors import InputError
from baggage_seg.io import read_volume
from baggage_seg.io.meshes import read_mesh, voxelise
from baggage_seg.simulate import load_meshes, simulate_bag, write_bags

SMALL = (128, 96, 128)
BAR = trimesh.creation.box((70, 20, 12))


def put(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes):
        content = content.export(file_type=path.suffix[1:].lower())
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("seed", range(3))
def test_voxels_have_the_meshs_volume_at_any_pose_and_despite_holes(seed):
    rng = np.random.default_rng(seed)
    for mesh in (trimesh.creation.annulus(8, 15, 40), trimesh.creation.icosphere(2, 18)):
        triangles = mesh.triangles @ Rotation.from_quat(rng.standard_normal(4)).as_matrix()
        assert voxelise(triangles).sum() == pytest.approx(mesh.volume, rel=0.01)
        assert voxelise(triangles[rng.random(len(triangles)) > 0.05]).sum() == pytest.approx(mesh.volume, rel=0.03)


def test_overlaps_stay_solid_and_thin_walls_stay():
    assert voxelise(np.vstack([BAR.triangles, BAR.triangles + np.array([30, 0, 0])])).sum() == 100 * 20 * 12
    assert voxelise(trimesh.creation.box((30, 20, 0.3)).triangles).sum() == 30 * 20


@pytest.mark.parametrize("name", ["a.stl", "a.OBJ", "a.Ply", "a.off", "a.GLB"])
def test_each_format_is_read_even_with_faces_turned_over(tmp_path, name):
    faces = BAR.faces.copy()
    faces[::3] = faces[::3, ::-1]
    mask = voxelise(read_mesh(put(tmp_path, name, trimesh.Trimesh(BAR.vertices, faces))))
    assert [np.count_nonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))] == [12, 20, 70]
    assert mask.sum() == 70 * 20 * 12


def test_meshes_go_into_bags_and_only_threats_are_labelled(tmp_path):
    for index in range(4):
        put(tmp_path, f"Threats/mine_{index}.STL", BAR)
        put(tmp_path, f"harmless/tools/ball_{index}.ply", trimesh.creation.icosphere(1, 15))
    meshes = load_meshes(tmp_path)
    bags = [simulate_bag(seed, weapons=1, shape=SMALL, meshes=meshes) for seed in range(4)]
    found = {(item.kind[:4], item.is_threat) for bag in bags for item in bag.contents}
    assert found & {("mine", True), ("mine", False), ("ball", True), ("ball", False)} == {
        ("mine", True),
        ("ball", False),
    }
    for bag in bags:
        if bag.contents[0].kind.startswith("mine"):
            assert 0.9 < bag.label.sum() / BAR.volume < 1.5
    *_, clean = write_bags(tmp_path / "out", count=4, shape=SMALL, meshes=tmp_path, progress=False)
    assert np.array_equal(read_volume(clean).array, simulate_bag((0, 3), weapons=0, shape=SMALL, meshes=meshes).image)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("threats/a.stl", BAR.export(file_type="stl")[:200], r"a\.stl: (is damaged|holds no)"),
        ("threats/a.glb", b"nonsense", r"a\.glb: is damaged"),
        ("threats/a.obj", b"", r"a\.obj: (is damaged|holds no)"),
        ("threats/a.obj", b"v 0 0 0\nv 50 0 nan\nv 0 50 0\nf 1 2 3\n", r"a\.obj: has corners"),
        ("threats/a.obj", b"# \xe9\nv 0 0 0\nv 50 0 0\nv 0 50 0\nf 1 2 3\n", r"a\.obj: encloses no volume"),
        ("harmless/a.off", trimesh.creation.box((0.2, 0.1, 0.03)), r"a\.off: .* metres"),
        ("harmless/a.off", trimesh.creation.box((7, 5, 1)), r"a\.off: .* inches"),
        ("harmless/a.off", trimesh.creation.box((7e5, 5e5, 1e5)), r"a\.off: .* does not fit"),
        ("harmless/a.off", trimesh.creation.box((300, 50, 20)), r"a\.off: .* does not fit"),
        ("threats/notes.txt", b"", "threats: holds no meshes"),
        ("guns/a.stl", BAR, "holds neither"),
        ("a.stl", BAR, r"a\.stl: is neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_meshes_are_named_and_nothing_is_written(tmp_path, name, content, words):
    put(tmp_path / "meshes", name, content)
    with pytest.raises(InputError, match=words):
        write_bags(tmp_path / "out", count=1, shape=SMALL, meshes=tmp_path / "meshes", progress=False)
    assert not (tmp_path / "out").exists()
