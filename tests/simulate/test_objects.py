import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from baggage_seg.simulate import pistols
from baggage_seg.simulate.appearance import draw_look
from baggage_seg.simulate.case import Case
from baggage_seg.simulate.catalogues import BELONGINGS, HARDWARE, THREATS
from baggage_seg.simulate.packing import Packing
from baggage_seg.simulate.sketch import Sketch
from baggage_seg.simulate.solids import box, plate, ring, rod

THREAT, HARMLESS = 1, 2  # instance ids
seeds = st.integers(0, 2**32)


def sketch_of(design, seed):
    sketch = Sketch(np.random.default_rng(seed))
    design(sketch)
    return sketch


def empty_packing(shape, seed=0):
    rng = np.random.default_rng(seed)
    return Packing(rng, Case(rng, shape))


@pytest.mark.parametrize(
    ("solid", "volume"),
    [
        (box((1, 2, 3), (30, 20.5, 10)), 30 * 20.5 * 10),
        (box((0, 0, 0), (30, 30, 30), rounding=99), 4 / 3 * math.pi * 15**3),
        (rod((0, 0, 0), (0, 40, 0), 8), math.pi * 64 * 40),
        (rod((0, 0, 0), (20, -40, 40), 8), math.pi * 64 * 60),
        (rod((0, 0, 0), (60, 0, 0), 15, 0), math.pi * 225 * 60 / 3),
        (ring((0, 0, 0), 20, 5, axis=1, stretch=30), math.pi * 25 * (2 * math.pi * 20 + 60)),
        (plate([(0, 0), (40, 0), (40, 10), (10, 10), (10, 40), (0, 40)], 12, at=5), 700 * 12),
    ],
)
def test_a_solid_has_the_volume_of_its_formula(solid, volume):
    model = sketch_of(lambda s: s.add("steel", solid), 0).render()
    assert model.body.sum() == pytest.approx(volume, rel=0.02)


def test_a_hollow_belongs_to_the_outline_and_a_cut_does_not():
    def design(s):
        s.add("steel", box((0, 0, 0), (41, 21, 21)))
        s.add("hollow", box((-10, 0, 0), (9, 9, 9)))
        s.cut(box((10, 0, 0), (9, 9, 9)))

    model = sketch_of(design, 0).render()
    assert np.count_nonzero(model.body > 0.5) == 41 * 21 * 21 - 9**3
    assert np.count_nonzero(model.density > 1) == 41 * 21 * 21 - 2 * 9**3


def test_blur_is_scipys_and_cupping_darkens_only_the_inside():
    sketch = sketch_of(lambda s: s.add("steel", box((0, 0, 0), (21, 21, 21))), 0)
    expected = sharp = sketch.render().density
    for axis in range(3):
        expected = ndimage.convolve1d(expected, [0.18, 0.64, 0.18], axis)
    np.testing.assert_allclose(sketch.render(blur=0.6).density, expected, atol=0.05)
    cupped = sketch.render(cupping=0.3).density
    assert cupped[15, 15, 15] == pytest.approx(0.7 * sharp.max(), rel=1e-4)
    assert cupped.max() > 0.95 * sharp.max()


@pytest.mark.parametrize("design", [*THREATS, *HARDWARE, *BELONGINGS], ids=lambda design: design.__name__)
def test_every_design_varies_and_stays_inside_its_rendering(design):
    volumes = set()
    for seed in range(3):
        look = draw_look(np.random.default_rng(seed))
        model = sketch_of(design, seed).render(look, blur=0.4 + 0.45 * seed, cupping=0.4)
        assert model.density.min() > -1
        assert np.count_nonzero(model.density) == np.count_nonzero(model.density[1:-1, 1:-1, 1:-1])
        volumes.add(np.count_nonzero(model.body >= 0.5))
        assert design not in THREATS or model.density.max() > 3000
    assert len(volumes) == 3
    assert min(volumes) > 1000


@given(seeds)
def test_painting_equals_scipys_resampling(seed):
    def design(s):
        s.add("steel", rod((-25, 0, 0), (25, 9, 4), 1.2), box((0, -9, 0), (20, 11, 7)))
        s.add("foam", box((0, 12, 0), (9, 9, 9)))

    model, packing = sketch_of(design, seed).render(blur=0.5), empty_packing((80, 78, 81))
    rotation = Rotation.from_quat(np.random.default_rng(seed).standard_normal(4)).as_matrix()
    shift = 39.3 + rotation @ model.origin[::-1]
    found = packing.paint(model, rotation, shift, THREAT)
    density, body = (
        ndimage.affine_transform(array, rotation.T, -rotation.T @ shift, (80, 78, 81), order=1)
        for array in (model.density, model.body)
    )
    assert np.abs(packing.density - density).max() < 0.002 * density.max()
    assert ((packing.owner == THREAT) == (body >= 0.5))[np.abs(body - 0.5) > 1e-3].all()
    assert [found] == ndimage.find_objects(packing.owner)


def test_objects_touch_but_lose_no_volume_to_each_other():
    touching = 0
    for seed in range(6):
        packing = empty_packing((200, 110, 200), seed)
        gun = sketch_of(pistols.compact_pistol, seed).render()
        assert packing.place(gun, THREAT, attempts=200)
        threat = packing.owner == THREAT
        block = sketch_of(lambda s: s.add("steel", box((0, 0, 0), (60, 30, 20))), seed).render()
        placed = sum(bool(packing.place(block, HARMLESS, attempts=50)) for _ in range(5))
        assert placed >= 3
        assert np.array_equal(packing.owner == THREAT, threat)
        assert np.count_nonzero(packing.owner == HARMLESS) == pytest.approx(placed * 36000, rel=0.015)
        assert packing.case.holds(*np.nonzero(packing.owner)).mean() > 0.995
        touching += (packing.owner[ndimage.maximum_filter(threat, 3)] == HARMLESS).any()
    assert touching >= 3
