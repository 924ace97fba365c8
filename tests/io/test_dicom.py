import shutil
from dataclasses import replace

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, uid

from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume, as_volume, find_scans, read_volume, source_files, write_volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def dataset(**fields):
    result = Dataset()
    result.update(fields)
    return result


def save(path, pixels=None, *, syntax=uid.ExplicitVRLittleEndian, **fields):
    defaults = {"SOPClassUID": uid.CTImageStorage, "SOPInstanceUID": uid.generate_uid(), "SeriesInstanceUID": "1.2"}
    file = dataset(**defaults | fields)
    if pixels is not None:
        file.set_pixel_data(pixels, "RGB" if pixels.ndim == 4 else "MONOCHROME2", 8 * pixels.itemsize)
    file.ensure_file_meta()
    if syntax.is_compressed:
        file.compress(syntax)
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as(path, enforce_file_format=True)
    return path


def decimals(values):
    return [f"{value:.6f}" for value in values]


def save_series(folder, volume, *, suffix="", **fields):
    """Slices in z order, whose names and numbers are in another."""
    folder.mkdir(exist_ok=True)
    grid, paths = volume.grid, []
    for z, number in enumerate(np.random.default_rng(0).permutation(len(volume.array))):
        geometry = {
            "ImagePositionPatient": decimals((grid.affine @ (0, 0, z, 1))[:3]),
            "ImageOrientationPatient": decimals(grid.direction[0::3] + grid.direction[1::3]),
            "PixelSpacing": decimals(grid.spacing[1::-1]),
            "InstanceNumber": int(number),
        }
        paths.append(save(folder / f"IM{number}{suffix}", volume.array[z], **geometry | fields))
    return paths


def save_frames(path, array, heights, **fields):
    own = [dataset(PlanePositionSequence=[dataset(ImagePositionPatient=[1, 2, z])]) for z in heights]
    shared = dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[0.75, 0.5], SliceThickness=9)])
    groups = {"PerFrameFunctionalGroupsSequence": own, "SharedFunctionalGroupsSequence": [shared]}
    return save(path, array, SOPClassUID=uid.EnhancedCTImageStorage, **groups | fields)


@pytest.mark.parametrize(
    "syntax",
    [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless],
)
def test_series_among_stray_files(tmp_path, volume, assert_same, syntax):
    paths = save_series(tmp_path, volume, syntax=syntax)
    save(tmp_path / "RS.dcm", SOPClassUID=uid.RTStructureSetStorage, SeriesInstanceUID="1.3")
    (tmp_path / "README").write_text("A bag")
    shutil.copy(paths[0], tmp_path / "._IM0")
    assert_same(read_volume(tmp_path), volume)
    assert find_scans(tmp_path) == [tmp_path]
    assert source_files(tmp_path) == sorted(paths)


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
@pytest.mark.parametrize(("compressor", "syntax"), [("JPEG", uid.JPEGLosslessSV1), ("JPEG2000", uid.JPEG2000Lossless)])
def test_series_compressed_by_simpleitk(tmp_path, volume, assert_same, compressor, syntax, dtype):
    volume = Volume(volume.array.view(dtype), replace(volume.grid, direction=Grid.direction))
    for path in save_series(tmp_path, volume, suffix=".dcm"):
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetImageIO("GDCMImageIO")
        writer.SetCompressor(compressor)
        writer.Execute(sitk.ReadImage(path), str(path), True, -1)
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    assert_same(read_volume(tmp_path), volume)


def test_twelve_signed_bits_as_jpeg_ls(tmp_path, volume):
    array = volume.array.view(np.int16) >> 4
    file = pydicom.dcmread(save_frames(tmp_path / "a.dcm", array, range(9)))
    frames = [imagecodecs.jpegls_encode(plane.view(np.uint16) & 0xFFF) for plane in array]
    file.update({"PixelData": pydicom.encaps.encapsulate(frames), "BitsStored": 12, "HighBit": 11})
    file.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    file.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(read_volume(tmp_path / "a.dcm").array, array, strict=True)


def test_series_without_preamble(tmp_path, volume, assert_same):
    for path in save_series(tmp_path, volume, syntax=uid.ImplicitVRLittleEndian):
        pydicom.dcmwrite(path, dataset(**{e.keyword: e.value for e in pydicom.dcmread(path)}), implicit_vr=True)
    assert_same(read_volume(tmp_path), volume)


def test_gantry_tilt_gives_a_sheared_grid(tmp_path, volume, assert_same):
    volume = replace(volume, grid=replace(volume.grid, direction=(1, 0, 0, 0, 1, 0.6, 0, 0, 0.8)))
    save_series(tmp_path, volume)
    assert_same(read_volume(tmp_path), volume)


@pytest.mark.parametrize(("slope", "dtype"), [(2, "int16"), (0.5, "float32")])
def test_each_slice_has_its_own_rescale(tmp_path, volume, slope, dtype):
    volume = replace(volume, array=volume.array // 16)
    path = save_series(tmp_path, volume, RescaleSlope=1, RescaleIntercept=-1024)[3]
    edit(path, RescaleSlope=slope)
    expected = volume.array * np.where(np.arange(9) == 3, slope, 1)[:, None, None] - 1024
    np.testing.assert_array_equal(read_volume(tmp_path).array, expected.astype(dtype), strict=True)


def edit(path, **fields):
    file = pydicom.dcmread(path)
    file.update(fields)
    file.save_as(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "gap or uneven slices: 4 mm after slice 4, 2 mm elsewhere"),
        (lambda path: shutil.copy(path, path.with_name("copy")), "same position"),
        (lambda path: edit(path, SeriesInstanceUID="1.9"), "mixes 2 DICOM series"),
        (lambda path: edit(path, Rows=14, Columns=12), "different sizes"),
        (lambda path: edit(path, PixelSpacing=[1, 1]), "pixel spacing"),
        (lambda path: edit(path, ImagePositionPatient=None), "no position"),
    ],
)
def test_broken_series(tmp_path, volume, refused, spoil, cause):
    spoil(save_series(tmp_path, volume)[4])
    refused(tmp_path, cause)


@pytest.mark.parametrize(("kept", "cause"), [(0, "damaged"), (100, "damaged"), (420, "damaged"), (-1, "truncated")])
def test_cut_last_slice_is_not_dropped(tmp_path, volume, refused, kept, cause):
    path = save_series(tmp_path, volume)[-1]
    path.write_bytes(path.read_bytes()[:kept])
    assert find_scans(tmp_path) == [tmp_path]
    refused(tmp_path, cause, naming=path)


def test_files_that_are_not_scans(tmp_path, volume, refused):
    assert str(tmp_path) in refused(save_series(tmp_path, volume)[0], "single 2D DICOM slice").remedy
    refused(save(tmp_path / "RS", SOPClassUID=uid.RTStructureSetStorage), "RT Structure Set")
    refused(save(tmp_path / "film", np.zeros((4, 5, 6, 3), np.uint8)), "colour")


@pytest.mark.parametrize(("order", "sign"), [(np.arange(9), 1), (np.arange(9)[::-1], -1)])
def test_frames_keep_their_order(tmp_path, volume, assert_same, order, sign):
    path = save_frames(tmp_path / "scan", volume.array, (3 * order).tolist())
    grid = Grid((14, 12, 9), (0.5, 0.75, 3), (1, 2, 3 * order[0]), (1, 0, 0, 0, 1, 0, 0, 0, sign))
    assert_same(read_volume(path), Volume(volume.array, grid))


def test_shuffled_frames_are_sorted(tmp_path, volume):
    order = np.random.default_rng(1).permutation(9)
    path = save_frames(tmp_path / "a.dcm", volume.array[order], order.tolist())
    np.testing.assert_array_equal(read_volume(path).array, volume.array)


def test_frames_without_positions(tmp_path, volume):
    path = save(tmp_path / "a.dcm", volume.array, PixelSpacing=[2, 1], SpacingBetweenSlices=3, SliceThickness=4)
    assert read_volume(path).grid == Grid((14, 12, 9), (1, 2, 3))
    assert not read_volume(save(path, volume.array)).grid.has_spacing


@pytest.mark.parametrize(("frames", "cause"), [(2 * 10**9, "limit"), (10**7, "truncated"), (8, "damaged")])
def test_false_frame_count(tmp_path, volume, refused, frames, cause):
    path = save(tmp_path / "a.dcm", volume.array)
    edit(path, NumberOfFrames=frames)
    refused(path, cause)


def test_each_multi_frame_file_is_a_scan_even_if_damaged(tmp_path, volume):
    paths = [save_frames(tmp_path / name, volume.array, range(9)) for name in ("bag1.dcs", "bag2.DCS", "bag3")]
    paths[0].write_bytes(paths[0].read_bytes()[:200])
    save(tmp_path / "bag2_tdr.dcs", SOPClassUID=uid.DICOSThreatDetectionReportStorage)
    assert find_scans(tmp_path) == paths


@pytest.mark.parametrize("values", [np.arange(65536), [0, 32768], [1030], np.arange(1000, 1060)])
def test_dicos_from_pydicos(dicos, tmp_path, assert_same, values):
    array = np.random.default_rng(0).choice(values, (12, 30, 40)).astype(np.uint16)
    found = read_volume(dicos.write_dicos(array, tmp_path / "a.dcs", (0.5, 0.75, 2)))
    assert_same(found, Volume(array, Grid((40, 30, 12), (0.5, 0.75, 2), (10, 20, 30))))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-900], "truncated"),
        (lambda data: data[:-600] + bytes(200) + data[-400:], "frame 3 is corrupt"),
        (lambda data: data[:-600] + b"\xff\xd9" + data[-598:], "frame 3 is corrupt"),
    ],
)
def test_damaged_dicos(dicos, tmp_path, refused, spoil, cause):
    path = dicos.write_dicos(np.random.default_rng(0).integers(900, 1200, (3, 30, 40), np.uint16), tmp_path / "a.dcs")
    path.write_bytes(spoil(path.read_bytes()))
    refused(path, cause)


def test_series_without_positions_is_ordered_by_number(tmp_path, volume, assert_same, refused):
    for z, plane in enumerate(volume.array):
        save(tmp_path / f"{9 - z}.dcm", plane, InstanceNumber=z + 1, PixelSpacing=[2, 1], SliceThickness=3)
    assert_same(read_volume(tmp_path), Volume(volume.array, Grid((14, 12, 9), (1, 2, 3))))
    (tmp_path / "5.dcm").unlink()
    refused(tmp_path, "gap")


def test_concatenation_is_one_scan(tmp_path, volume, refused):
    for name, part in (("b", range(5)), ("a", range(5, 9))):
        save_frames(tmp_path / name, volume.array[part], part, ConcatenationUID="1.5")
    np.testing.assert_array_equal(read_volume(tmp_path).array, volume.array)
    refused(tmp_path / "a", "one part")


def save_numbered_series(directory, array, indices, **fields):
    for z in indices:
        geometry = {"ImagePositionPatient": [0, 0, 2 * z], "PixelSpacing": [1, 1], "SliceThickness": 2}
        save(directory / f"{z}.dcm", array[z], **geometry | {"InstanceNumber": z + 1, "Modality": "CT"} | fields)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 5), min_size=2, max_size=5))
def test_no_subset_of_a_counted_series_is_read(tmp_path_factory, indices):
    directory = tmp_path_factory.mktemp("series")
    save_numbered_series(directory, np.ones((6, 4, 4), np.uint16), indices, ImagesInAcquisition=6)
    with pytest.raises(InputError, match=r"gap|of the 6 slices"):
        read_volume(directory)


@pytest.mark.parametrize(("indices", "cause"), [(range(1, 9), "start at 2"), (range(0, 9, 2), "jump from 1 to 3")])
def test_numbering_shows_missing_slices(tmp_path, volume, refused, indices, cause):
    save_numbered_series(tmp_path, volume.array, indices)
    refused(tmp_path, cause)


@pytest.mark.parametrize("series_uid", ["1.2", "1.3"])
def test_localizer_is_left_out(tmp_path, volume, series_uid):
    first = int(series_uid == "1.2")  # Its own series' localizer takes the first number.
    save_numbered_series(tmp_path, volume.array, range(first, 9), ImagesInAcquisition=9)
    fields = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "SeriesInstanceUID": series_uid, "InstanceNumber": 1}
    save(tmp_path / "scout.dcm", np.ones((5, 5), np.uint16), **fields)
    found = read_volume(tmp_path)
    np.testing.assert_array_equal(found.array, volume.array[first:])
    assert found.modality == "CT"


def test_frames_with_one_position(tmp_path, volume, assert_same):
    path = save_frames(tmp_path / "a.dcm", volume.array, [7] * 9)
    assert_same(read_volume(path), Volume(volume.array, Grid((14, 12, 9), (0.5, 0.75, 9), (1, 2, 7))))
    assert not read_volume(save(path, volume.array, PixelSpacing=[1, 1])).grid.has_spacing


def test_frame_order_names_the_files_own_frames(tmp_path, volume):
    heights = [6, 7, 8, 0, 1, 2, 3, 4, 5]
    found = read_volume(save_frames(tmp_path / "a.dcs", volume.array, heights))
    assert found.header["FrameOrder"] == "3 4 5 6 7 8 0 1 2"


def test_sections_are_one_scan_and_none_is_read_alone(tmp_path, volume, refused):
    for name, part in (("b.dcs", range(5)), ("a.dcs", range(5, 9))):
        save_frames(tmp_path / name, volume.array[part], part)
    assert find_scans(tmp_path) == [tmp_path]
    np.testing.assert_array_equal(read_volume(tmp_path).array, volume.array)
    refused(tmp_path / "a.dcs", "one section")
    for name, part in (("c.dcs", range(5)), ("d.dcs", range(5, 9))):
        save_frames(tmp_path / name, volume.array[part], part, SeriesInstanceUID="1.3")
    paths = find_scans(tmp_path)
    assert len(paths) == 4
    for path in paths:
        refused(path, "one section")


def test_incomplete_concatenation(tmp_path, volume, refused):
    for name, part in (("a", range(3)), ("b", range(3, 6))):
        save_frames(tmp_path / name, volume.array[part], part, ConcatenationUID="1.5", InConcatenationTotalNumber=3)
    refused(tmp_path, "2 of the 3 files")


@pytest.mark.parametrize(
    ("dtype", "class_number", "element_header"),
    [
        ("i4", 1, b"\x11\0OL\0\0"),
        ("u4", 1, b"\x11\0OL\0\0"),
        ("i8", 2, b"\x12\0OD"),  # The DICOS SDK omits the reserved bytes here.
        ("u8", 2, b"\x12\0OD\0\0"),
        ("f4", 3, b"\x13\0OF\0\0"),
    ],
)
def test_dicos_with_wide_pixels(tmp_path, volume, refused, dtype, class_number, element_header):
    array, path = (volume.array * 1000.25).astype(dtype), tmp_path / "a.dcs"
    bits = {"BitsAllocated": 8 * array.itemsize, "BitsStored": 8 * array.itemsize}
    layout = {"Rows": 12, "Columns": 14, "NumberOfFrames": 9, "PixelRepresentation": int(dtype[0] != "u")}
    save(path, SOPClassUID=f"{uid.DICOSCTImageStorage}.{class_number}", **bits, **layout)
    data = path.read_bytes() + b"\xe0\x7f" + element_header + array.nbytes.to_bytes(4, "little") + array.tobytes()
    path.write_bytes(data)
    np.testing.assert_array_equal(read_volume(path).array, array, strict=True)
    path.write_bytes(data[:-1])
    refused(path, "truncated")


@pytest.mark.parametrize(
    ("modality", "image_type", "expected"),
    [
        ("CT", ["ORIGINAL", "HIGH ENERGY", "VOLUME"], "CT"),
        ("CT", ["ORIGINAL", "Z_EFFECTIVE", "VOLUME"], "Z_EFFECTIVE"),
        ("CT", ["ORIGINAL", "HIGH ENERGY", "PROJECTION"], "PROJECTION"),
        ("MR", ["ORIGINAL", "PRIMARY"], "MR"),
        ("OT", ["DERIVED", "SECONDARY"], None),
    ],
)
def test_modality_survives_a_spacing_and_a_conversion(tmp_path, volume, modality, image_type, expected):
    path = save_frames(tmp_path / "a.dcs", volume.array, range(9), Modality=modality, ImageType=image_type)
    found = as_volume(path, spacing=(1, 1, 1))
    write_volume(found, tmp_path / "a.mha")
    assert found.modality == read_volume(tmp_path / "a.mha").modality == expected


def test_padding_is_replaced_only_outside_the_field_of_view(tmp_path):
    array = np.full((3, 5, 6), 30, np.uint16)
    array[:, :, 0], array[:, 2, 3], array[0, 1, 1] = 4095, 4095, 20
    path = save_frames(tmp_path / "a.dcm", array, range(3))
    file = pydicom.dcmread(path)
    file.add_new("PixelPaddingValue", "US", 4095)
    file.save_as(path)
    array[:, :, 0] = 20
    np.testing.assert_array_equal(read_volume(path).array, array)


def test_modality_lut(tmp_path):
    array, table = np.arange(24, dtype=np.uint16).reshape(2, 3, 4), Dataset()
    table.add_new("LUTDescriptor", "US", [24, 0, 16])
    table.add_new("LUTData", "US", [value**2 for value in range(24)])
    path = save_frames(tmp_path / "a.dcm", array, range(2), ModalityLUTSequence=[table])
    np.testing.assert_array_equal(read_volume(path).array, array**2)
