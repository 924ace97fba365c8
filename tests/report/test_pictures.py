import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from scipy import ndimage

from baggage_seg.errors import InputError
from baggage_seg.report.contact_sheet import draw_contact_sheet, thumbnail
from baggage_seg.report.pictures import close_view, draw_scan, save_figure

AWKWARD_NAME = "$\\oops{$ 行李 caf\udce9"


@pytest.fixture
def scan():
    image = np.random.default_rng(0).integers(1000, 1060, (40, 30, 50)).astype(np.uint16)
    mask = np.zeros(image.shape, np.uint8)
    mask[10:30, 12:15, 20:45] = 1
    mask[2:5, 22:25, 2:5] = 2
    image[mask > 0] = 12000
    return image, mask


def red(picture):
    return picture[..., 0] > 1.3 * picture[..., 2]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_projections_show_each_class_where_it_is_in_true_proportions(scan):
    image, mask = scan
    figure = draw_scan(image, mask, spacing=(0.5, 1, 3), label=mask)
    top, close, front, side = figure.axes
    for axes, seen, millimetres in [
        (top, mask.max(1), (25, 120)),
        (front, mask.max(0), (25, 30)),
        (side, mask.max(2).T, (120, 30)),
    ]:
        picture = axes.images[0].get_array()
        assert np.array_equal(red(picture), seen == 1)
        assert np.array_equal(red(picture[..., ::-1]), seen == 2)
        assert (np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())) == millimetres
        assert axes.get_aspect() == 1
    assert close.get_title() == "Slice 12 along y: largest masked part"
    for outline in close.collections:
        np.testing.assert_allclose(outline.get_paths()[0].get_extents().extents, (9.75, 28.5, 22.25, 88.5))
    assert len(close.collections) == 2
    assert legend(figure) == ["Mask, class 1", "Mask, class 2", "True label"]


def test_a_missed_object_is_shown_from_its_label(scan):
    image, label = scan
    figure = draw_scan(image, np.zeros_like(label), label=label)
    assert figure.axes[1].get_title() == "Slice 12 along y: largest labelled part"
    assert legend(figure) == ["The mask is empty", "True label"]


@pytest.mark.filterwarnings("error")
def test_a_blank_scan_with_an_awkward_name_is_saved_without_a_warning(tmp_path):
    blank = np.zeros((1, 5, 7), np.uint8)
    save_figure(draw_scan(blank, blank, title=AWKWARD_NAME), tmp_path / "new" / "blank.png")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["blank.png"]
    assert imread(tmp_path / "new" / "blank.png").shape[:2] == (1000, 1100)


def test_a_mismatched_mask_and_an_unwritable_place_are_refused(scan, tmp_path):
    image, mask = scan
    with pytest.raises(ValueError, match="does not fit"):
        draw_scan(image, mask[1:])
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        save_figure(draw_scan(image, mask), tmp_path / "file" / "picture.png")


@given(st.integers(0, 2**32))
def test_the_close_slice_is_the_widest_through_the_largest_part(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((20, 24, 28)), 2) > 0.05
    parts, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(parts[mask])
    largest = parts == sizes.argmax()
    widest = max(plane.sum() for axis in range(3) for plane in np.moveaxis(largest, axis, 0))
    assert close_view(mask, np.ones(3)).of(largest).sum() == widest or (sizes == sizes.max()).sum() > 1


@pytest.mark.parametrize("voxel", [(0, 0, 0), (201, 33, 77), (480, 100, 120)])
def test_a_thumbnail_shows_even_one_labelled_voxel(voxel):
    label = np.zeros((481, 101, 121), np.uint8)
    label[voxel] = 1
    assert red(thumbnail(label, label, spacing=(1, 1, 1))[:, :160]).any()


def test_a_thumbnail_tells_a_label_on_its_object_from_a_shifted_one(scan):
    image, label = scan
    good, shifted, clean = (
        thumbnail(image, array, spacing=(1, 1, 1)) for array in (label, np.roll(label, 6, 1), 0 * label)
    )
    assert (good.shape, good.dtype) == ((160, 322, 3), np.uint8)
    on_object, on_air = (picture[:, :160][red(picture[:, :160]), 0].mean() for picture in (good, shifted))
    assert on_object > on_air + 50
    assert not red(clean).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 48])
def test_a_contact_sheet_holds_every_thumbnail_and_name(tmp_path, count):
    names = [f"{AWKWARD_NAME} {index}" for index in range(count)]
    figure = draw_contact_sheet([(name, np.full((160, 322, 3), (255, 0, 0), np.uint8)) for name in names])
    save_figure(figure, tmp_path / "sheet.png")
    assert ndimage.label(red(imread(tmp_path / "sheet.png")))[1] == count
    assert [text.get_text() for text in figure.texts] == [name.replace("\udce9", "?") for name in names]


@pytest.mark.parametrize("count", [0, 49])
def test_a_contact_sheet_never_drops_a_scan(count):
    with pytest.raises(ValueError, match="1 to 48"):
        draw_contact_sheet([("bag", np.zeros((160, 322, 3), np.uint8))] * count)
