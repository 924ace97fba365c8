import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from phantoms import iou
from scipy import ndimage

from baggage_seg.data.scanner_range import ScannerRange
from baggage_seg.simulate import simulate_bag
from baggage_seg.simulate.blooming import apply_blooming
from baggage_seg.simulate.catalogues import HARMLESS_KIND, HOUSEHOLD, KINDS, look_for
from baggage_seg.simulate.scanner import AIR
from baggage_seg.simulate.scanner_model import Scanner, apply_scanner, draw_scanner
from baggage_seg.simulate.sketch import Sketch

REFERENCE = np.full((48, 60, 72), AIR, np.uint16)
REFERENCE[12:36, 18:36, 12:30], REFERENCE[12:36, 18:36, 42:60] = AIR + 1000, AIR + 12000


def scan_reference(**properties):
    return apply_scanner(np.random.default_rng(0), REFERENCE, Scanner(**properties))


def test_the_default_scanner_changes_nothing():
    np.testing.assert_array_equal(scan_reference().array, REFERENCE)


@pytest.mark.parametrize(("saturation", "expected"), [(math.inf, 1.2 * 7000 - 1000), (4000, 3000)])
def test_gains_apply_before_saturation(saturation, expected):
    array = scan_reference(air=-1000, gain=1.2, metal_gain=0.5, saturation=saturation).array
    assert (array[0, 0, 0], array[24, 27, 21], array[24, 27, 51]) == (-1000, 200, expected)


def test_a_scanner_with_larger_voxels_samples_the_same_physical_points_as_simpleitk():
    volume = scan_reference(spacing=(3.0, 1.5, 1.5), blurs=False)
    grid, source = volume.grid, sitk.GetImageFromArray(REFERENCE.astype(np.float32))
    expected = sitk.Resample(source, grid.size, sitk.Transform(), sitk.sitkLinear, grid.origin, grid.spacing)
    assert grid.spacing == (1.5, 1.5, 3.0)
    np.testing.assert_allclose(volume.array, sitk.GetArrayFromImage(expected), atol=1)


def test_noise_streaks_and_padding_appear_where_they_belong():
    assert scan_reference(noise=30).array[:10].std() == pytest.approx(30, rel=0.05)
    streaked, padded = scan_reference(streaks=200).array, scan_reference(padding=-2000).array
    assert streaked[20, :12].std() > 10 and streaked[:12].std() == 0
    assert (padded[:, 0, 0] == -2000).all() and (padded == REFERENCE)[REFERENCE > AIR].all()


@given(st.integers(0, 2**32))
def test_a_drawn_scanner_lies_within_the_range(seed):
    scanner = draw_scanner(np.random.default_rng(seed), ScannerRange())
    assert 0.8 <= min(scanner.spacing) <= max(scanner.spacing) <= 3
    assert 0.7 <= scanner.gain <= 1.4 and 0.35 <= scanner.metal_gain <= 1.5
    assert scanner.saturation >= 3000 and scanner.noise <= 60


def test_each_object_has_an_instance_mask_and_a_type():
    bag = simulate_bag(3, weapons=2, shape=(200, 128, 200))
    assert ndimage.find_objects(bag.instances) == [item.box for item in bag.contents]
    threat_ids = [index for index, item in enumerate(bag.contents, start=1) if item.is_threat]
    np.testing.assert_array_equal(np.isin(bag.instances, threat_ids), bag.label > 0)
    assert all(item.object_type in KINDS for item in bag.contents)
    assert all((item.object_type == HARMLESS_KIND) != item.is_threat for item in bag.contents)


@pytest.mark.parametrize("design", HOUSEHOLD, ids=lambda design: design.__name__)
def test_a_household_object_has_a_body_that_fits_its_array(design):
    for seed in range(3):
        design(sketch := Sketch(rng := np.random.default_rng(seed)))
        model = sketch.render(look_for(design, rng), blur=0.6)
        assert 2_000 < model.body.sum() < 2_500_000 and model.density.max() > 50
        assert model.body.sum() == pytest.approx(model.body[1:-1, 1:-1, 1:-1].sum())


@given(st.integers(0, 2**32))
def test_blooming_keeps_a_blocks_position_and_material(seed):
    body = np.pad(np.ones((24, 30, 40), np.float32), 8)
    density, original = body * 12000, body > 0
    apply_blooming(np.random.default_rng(seed), density, body, cupping=0)
    bloomed = body > 0.5
    assert (bloomed & original).sum() / (bloomed | original).sum() > 0.5
    assert np.median(density[bloomed]) == pytest.approx(12000, rel=0.2)


def test_bags_from_random_scanners_have_labels_on_their_own_grids(command, tmp_path):
    options = ("--count", 3, "--size", 128, 96, 128, "--seed", 1)
    assert command("simulate", "--out", tmp_path / "reference", *options)[0] == 0
    assert command("simulate", "--out", tmp_path / "random", *options, "--random-scanners")[0] == 0
    spacings = set()
    for name in ("bag_000.mha", "bag_001.mha", "bag_002.mha"):
        image, label = (sitk.ReadImage(tmp_path / "random" / kind / name) for kind in ("images", "labels"))
        reference = sitk.ReadImage(tmp_path / "reference/labels" / name)
        expected = sitk.GetArrayFromImage(sitk.Resample(reference, image, interpolator=sitk.sitkNearestNeighbor))
        assert (label.GetSpacing(), label.GetOrigin()) == (image.GetSpacing(), image.GetOrigin())
        assert iou(sitk.GetArrayFromImage(label), expected) > 0.85
        spacings.add(image.GetSpacing())
    assert len(spacings) > 1
