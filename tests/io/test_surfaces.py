import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from baggage_seg.io import Grid
from baggage_seg.io.surfaces import surface, write_mesh
from baggage_seg.transforms.regions import occupied_boxes


@pytest.mark.parametrize("kind", ["stl", "ply"])
@pytest.mark.parametrize(
    "direction", [(1, 0, 0, 0, 1, 0, 0, 0, 1), (0, 1, 0, 1, 0, 0, 0, 0, 1)], ids=["plain", "mirrored"]
)
def test_a_mesh_lies_where_simpleitk_puts_the_voxels(tmp_path, kind, direction):
    mask = np.zeros((30, 40, 50), np.uint8)
    mask[:20, 5:15, 10:50] = mask[:6, 15:35, 10:20] = 1
    grid = Grid(mask.shape[::-1], (0.5, 1.0, 2.0), (10.0, -20.0, 300.0), direction)
    write_mesh(surface(mask, grid, occupied_boxes(mask)), tmp_path / f"a.{kind}")
    mesh, image, facts = (
        trimesh.load(tmp_path / f"a.{kind}"),
        sitk.GetImageFromArray(mask),
        sitk.LabelShapeStatisticsImageFilter(),
    )
    image.SetSpacing(grid.spacing), image.SetOrigin(grid.origin), image.SetDirection(direction)
    facts.Execute(image)
    assert mesh.is_watertight and mesh.volume == pytest.approx(facts.GetPhysicalSize(1), rel=0.01)
    np.testing.assert_allclose(mesh.center_mass, facts.GetCentroid(1), atol=0.05)


@given(st.integers(0, 1000))
def test_any_mask_gives_a_closed_surface(seed):
    mask = (np.random.default_rng(seed).random((6, 6, 6)) < 0.4).astype(np.uint8)
    mesh = surface(mask, Grid((6, 6, 6)), occupied_boxes(mask))
    assert mesh.is_watertight and mesh.volume > 0
