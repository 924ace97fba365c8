import cc3d
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from baggage_seg.inferers import sift_objects
from baggage_seg.transforms import runs
from baggage_seg.transforms.pooling import average_pool


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 14)] * 3), st.floats(0.02, 0.6), st.integers(1, 3))
def test_objects_are_those_of_cc3d(seed, shape, share, classes):
    rng, runs.SLAB_VOXELS = np.random.default_rng(seed), 60 if seed % 2 else 2**19
    mask = (rng.random(shape) < share) * rng.integers(1, classes + 1, shape).astype(np.uint8)
    confidence, numbers = rng.integers(0, 256, shape, np.uint8), cc3d.connected_components(mask, connectivity=26)
    wanted = [numbers == n for n in range(1, numbers.max() + 1) if (numbers == n).sum() >= 2]
    kept, rejected = sift_objects(mask, confidence, min_voxels=2, min_confidence=0)
    runs.SLAB_VOXELS = 2**19
    assert rejected["too_small"] == numbers.max() - len(wanted)
    np.testing.assert_array_equal(mask > 0, sum(wanted, np.zeros(shape, int)))
    found = {tuple(np.ravel_multi_index(part.runs.voxels(), shape)): part for part in kept}
    for inside in wanted:
        part = found.pop(tuple(np.flatnonzero(inside)))
        assert abs(part.confidence - confidence[inside].mean() / 255) < 1e-4
        assert inside[part.box].sum() == part.voxels
    assert not found


@given(st.integers(0, 999), st.sampled_from(["u2", "i2"]), st.sampled_from([(4, 4, 4), (3, 2, 5), (1, 4, 4)]))
def test_pooling_in_16_bits_never_overflows(seed, dtype, factor):
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    scan = rng.integers(0, 1200, (12, 160, 160)).astype(dtype)
    for z, y, x in rng.integers(0, (8, 156, 156), (3, 3)):
        scan[z : z + 5, y : y + 3, x : x + 3] = rng.choice(
            [limits.min, limits.max, limits.max // 4 + 1, limits.min // 3 - (dtype == "i2")]
        )
    cells = [n for side, f in zip(scan.shape, factor, strict=True) for n in (side // f, f)]
    np.testing.assert_allclose(average_pool(scan, factor, 0), scan.reshape(cells).mean((1, 3, 5)), rtol=1e-6)
