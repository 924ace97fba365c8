import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, read_volume


@pytest.fixture
def volume():
    """Oblique and anisotropic, with three different lengths and values that do not fit int16."""
    direction = Rotation.from_euler("xyz", (10, 20, 30), degrees=True).as_matrix()
    array = np.random.default_rng(0).integers(0, 60000, (9, 12, 14), dtype=np.uint16)
    return Volume(array, Grid((14, 12, 9), (0.5, 0.75, 2.0), (10.0, -20.0, 30.0), tuple(direction.ravel().tolist())))


@pytest.fixture
def image(volume):
    image = sitk.GetImageFromArray(volume.array)
    image.SetSpacing(volume.grid.spacing)
    image.SetOrigin(volume.grid.origin)
    image.SetDirection(volume.grid.direction)
    return image


@pytest.fixture
def assert_same():
    def check(found, expected):
        np.testing.assert_array_equal(found.array, expected.array, strict=True)
        np.testing.assert_allclose(found.grid.affine, expected.grid.affine, atol=1e-4)
        assert found.grid.size == expected.grid.size

    return check


@pytest.fixture
def refused(capfd):
    """Check for one line that names the file and the cause, and for silence on stderr."""

    def check(path, cause, *, read=read_volume, naming=None):
        capfd.readouterr()
        with pytest.raises(InputError) as caught:
            read(path)
        assert cause in caught.value.cause
        assert caught.value.source == str(naming or path)
        assert "\n" not in str(caught.value)
        assert capfd.readouterr().err == ""
        return caught.value

    return check
