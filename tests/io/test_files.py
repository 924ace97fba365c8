"""MetaImage, NIfTI, NRRD and .npy, against files that other libraries write."""

import gzip
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from baggage_seg.io import Grid, Volume, class_names, describe, read_label, read_volume, source_files, write_volume
from baggage_seg.io.rescale import rescaled

RAS = np.diag([-1, -1, 1, 1])
ATTACHED = [(".mha", False), (".mha", True), (".nrrd", False), (".nrrd", True), (".nii", False), (".nii.gz", True)]
DETACHED = [(".mhd", False), (".mhd", True), (".nhdr", False), (".nhdr", True)]


@pytest.mark.parametrize(("suffix", "compress"), ATTACHED + DETACHED)
def test_reads_what_simpleitk_writes_in_any_letter_case(tmp_path, image, volume, assert_same, suffix, compress):
    sitk.WriteImage(image, tmp_path / f"valise é{suffix}", compress)
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    path = tmp_path / f"valise é{suffix}".upper()
    assert_same(read_volume(path), volume)
    assert sorted(source_files(path)) == sorted(tmp_path.iterdir())


@pytest.mark.parametrize("lost", [1, 600])
@pytest.mark.parametrize(("suffix", "compress"), ATTACHED + DETACHED)
def test_truncated(tmp_path, image, refused, suffix, compress, lost):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(image, path, compress)
    data = source_files(path)[-1]
    data.write_bytes(data.read_bytes()[:-lost])
    refused(path, "truncated", naming=data)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii.gz"])
def test_one_flipped_bit_fails_the_checksum(tmp_path, image, refused, suffix):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(image, path, True)
    data = bytearray(path.read_bytes())
    data[-500] ^= 1
    path.write_bytes(data)
    refused(path, "damaged")


@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii", ".nii.gz", ".npy", ".tif", ".dcm"])
def test_missing_empty_and_foreign_files(tmp_path, refused, suffix):
    path = tmp_path / f"a{suffix}"
    refused(path, "does not exist")
    path.touch()
    refused(path, "empty")
    path.write_text("<html>Not found</html>\n" * 50)
    refused(path, "damaged")


def test_missing_data_file_and_data_file_given_alone(tmp_path, image, refused):
    sitk.WriteImage(image, tmp_path / "a.mhd")
    refused(tmp_path / "a.raw", "no header")
    (tmp_path / "a.raw").unlink()
    refused(tmp_path / "a.mhd", "a.raw is missing")


@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii.gz"])
@pytest.mark.parametrize(
    ("shape", "vector", "cause"),
    [((5, 6), False, "2D"), ((1, 5, 6), False, "2D"), ((2, 4, 5, 6), False, "4D"), ((4, 5, 6, 3), True, "colour")],
)
def test_other_kinds_of_image(tmp_path, refused, suffix, shape, vector, cause):
    sitk.WriteImage(sitk.GetImageFromArray(np.ones(shape, np.uint8), isVector=vector), tmp_path / f"a{suffix}")
    refused(tmp_path / f"a{suffix}", cause)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii.gz"])
def test_trailing_singleton_axis(tmp_path, image, volume, assert_same, suffix):
    sitk.WriteImage(sitk.JoinSeries([image]), tmp_path / f"a{suffix}")
    assert_same(read_volume(tmp_path / f"a{suffix}"), volume)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(tmp_path, refused, suffix, value):
    array = np.ones((3, 4, 5), np.float32)
    array[2, 1, 1] = value
    sitk.WriteImage(sitk.GetImageFromArray(array), tmp_path / f"a{suffix}")
    refused(tmp_path / f"a{suffix}", "NaN or infinite values in 1 ")


@pytest.mark.parametrize(("length", "cause"), [(30000, "limit"), (1000, "truncated")])
@pytest.mark.parametrize(("suffix", "compress"), [*ATTACHED, (".npy", False)])
def test_false_size_is_refused_without_allocating(tmp_path, image, refused, suffix, compress, length, cause):
    path = tmp_path / f"a{suffix}"
    if suffix == ".npy":
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": (length,) * 3})
    elif "nii" in suffix:
        header = nibabel.Nifti1Header()
        header.set_data_shape((length,) * 3)
        path.write_bytes((gzip.compress if compress else bytes)(header.binaryblock + bytes(100)))
    else:
        sitk.WriteImage(image, path, compress)
        path.write_bytes(path.read_bytes().replace(b"14 12 9", b"%d %d %d" % ((length,) * 3)))
    assert peak_bytes(lambda: refused(path, cause)) < 2e7


@pytest.mark.parametrize("compress", [False, True])
def test_header_that_understates_the_size(tmp_path, image, refused, compress):
    path = tmp_path / "a.mha"
    sitk.WriteImage(image, path, compress)
    path.write_bytes(path.read_bytes().replace(b"MET_USHORT", b"MET_UCHAR"))
    refused(path, "more voxels than its header says")


@pytest.mark.parametrize(("suffix", "compress"), ATTACHED)
def test_reading_and_describing_hold_one_copy(tmp_path, suffix, compress):
    array, path = np.full((64, 256, 256), 2.5, np.float32), tmp_path / f"a{suffix}"
    write_volume(Volume(array, Grid(array.shape[::-1])), path, compress=compress)
    assert peak_bytes(lambda: describe(read_volume(path))) < 1.3 * array.nbytes


def test_describe(volume):
    summary = describe(volume)
    values = volume.array.ravel().tolist()
    assert (summary["min"], summary["max"], summary["dtype"]) == (min(values), max(values), "uint16")
    assert summary["mean"] == pytest.approx(sum(values) / len(values))
    assert (summary["size"], summary["spacing"]) == ([14, 12, 9], [0.5, 0.75, 2.0])


def test_threads_get_their_own_results(tmp_path, volume):
    def round_trip(index):
        path = tmp_path / f"{index}{ATTACHED[index % 6][0]}"
        write_volume(Volume(volume.array + index, volume.grid), path)
        return np.array_equal(read_volume(path).array, volume.array + index)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, range(24)))


def test_metaimage_typed_by_hand(tmp_path, volume, assert_same):
    (tmp_path / "a.raw").write_bytes(b"skip" + volume.array.astype(">u2").tobytes())
    lines = "NDims=3|DimSize = 14 12 9|ElementSize = 1 2 3|Position = 4 5 6|ElementByteOrderMSB = true|HeaderSize = -1"
    lines += "|DomainFirst = 7 8 9|ElementType = MET_USHORT|ElementDataFile = a.raw"
    (tmp_path / "a.mhd").write_text(lines.replace("|", "\r\n"), encoding="utf-8-sig")
    found = read_volume(tmp_path / "a.mhd")
    assert_same(found, Volume(volume.array, Grid((14, 12, 9), (1, 2, 3), (4, 5, 6))))
    assert found.header == {"DomainFirst": "7 8 9"}


def test_zero_spacing(tmp_path, image, refused):
    path = tmp_path / "a.mha"
    sitk.WriteImage(image, path)
    path.write_bytes(path.read_bytes().replace(b"0.5 0.75 2", b"0.5 0 2"))
    refused(path, "impossible geometry")


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("slope", "intercept", "dtype"), [(1, -1024, "int32"), (0.5, 3, "float32"), (1, 0, "uint16")])
def test_nifti_scaled_sheared_and_big_endian(tmp_path, volume, kind, slope, intercept, dtype):
    affine = RAS @ volume.grid.affine
    affine[0, 2] += 0.6
    image = kind(volume.array.T, affine, kind.header_class(endianness=">"), dtype=np.uint16)
    image.header.set_slope_inter(slope, intercept)
    image.to_filename(tmp_path / "a.nii.gz")
    found = read_volume(tmp_path / "a.nii.gz")
    assert found.array.dtype == dtype
    np.testing.assert_array_equal(found.array, volume.array * float(slope) + intercept)
    np.testing.assert_allclose(RAS @ found.grid.affine, affine, atol=1e-5)


@pytest.mark.parametrize(("qform", "unit"), [(1, "mm"), (0, "mm"), (1, "micron")])
def test_nifti_without_sform_lies_where_itk_puts_it(tmp_path, volume, qform, unit):
    image = nibabel.Nifti1Image(volume.array.T, None)
    image.header.set_qform(RAS @ volume.grid.affine, code=qform)
    image.header.set_xyzt_units(unit)
    image.to_filename(tmp_path / "a.nii")
    grid, other = read_volume(tmp_path / "a.nii").grid, sitk.ReadImage(tmp_path / "a.nii")
    expected = other.GetSpacing() + other.GetOrigin() + other.GetDirection()
    np.testing.assert_allclose(grid.spacing + grid.origin + grid.direction, expected, atol=1e-6)


@given(st.sampled_from(["u1", "i2", "u2", "i4"]), st.integers(-300, 300), st.integers(-70000, 70000))
def test_whole_rescale_never_wraps(dtype, slope, intercept):
    limits = np.iinfo(dtype)
    values = [limits.min, 0, 1, limits.max]
    found = rescaled(np.array(values, dtype).reshape(2, 2, 1), slope, intercept)
    assert found.dtype.kind in "iu"
    assert found.ravel().tolist() == [value * slope + intercept for value in values]


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize(
    ("space", "signs"),
    [("right-anterior-superior", (-1, -1, 1)), ("LAS", (1, -1, 1)), ("scanner-xyz", (1, 1, 1))],
)
def test_nrrd_encodings_and_spaces(tmp_path, volume, assert_same, encoding, space, signs):
    affine = np.diag([*signs, 1]) @ volume.grid.affine
    header = {"encoding": encoding, "space": space, "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), volume.array.astype(">u2"), header, index_order="C")
    assert_same(read_volume(tmp_path / "a.nrrd"), volume)


@pytest.mark.parametrize(
    ("fields", "encode"),
    [
        ("encoding: hex", lambda data: data.hex("\n", 35).encode()),
        ("encoding: raw\nline skip: 2\nbyte skip: 3", lambda data: b"one\ntwo\nabc" + data),
        ("encoding: gz\nbyte skip: 3", lambda data: gzip.compress(b"abc") + gzip.compress(data)),
        ("encoding: gz\nbyteskip: -1", lambda data: gzip.compress(b"abc" + data)),
    ],
)
def test_nrrd_skips_and_hex(tmp_path, volume, assert_same, fields, encode):
    header = f"NRRD0004\ntype: ushort\ndimension: 3\nsizes: 14 12 9\nspacings: 1 2 3\nendian: little\n{fields}\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + encode(volume.array.tobytes()))
    assert_same(read_volume(tmp_path / "a.nrrd"), Volume(volume.array, Grid((14, 12, 9), (1, 2, 3))))


def test_slicer_layers_merge_unless_they_overlap(tmp_path, refused):
    path, layers = tmp_path / "a.seg.nrrd", np.zeros((4, 5, 6, 2), np.uint8)
    layers[0, ..., 0], layers[1, ..., 0], layers[2, ..., 1] = 1, 2, 1
    header = {"kinds": ["list", *["domain"] * 3], "space": "LPS", "space directions": [[np.nan] * 3, *np.eye(3)]}
    for index, (name, layer, value) in enumerate([("gun", 0, 1), ("knife", 0, 2), ("NAME", 1, 1)]):
        fields = {"ID": name, "Name": name, "Layer": layer, "LabelValue": value}
        header |= {f"Segment{index}_{key}": value for key, value in fields.items()}
    nrrd.write(str(path), layers, header, index_order="C")
    path.write_bytes(path.read_bytes().replace(b"NAME", "épée".encode()))
    label = read_label(path)
    assert label.array[:, 0, 0].tolist() == [1, 2, 3, 0]
    assert class_names(label) == {1: "gun", 2: "knife", 3: "épée"}
    layers[1, 0, 0, 1] = 1
    nrrd.write(str(path), layers, header, index_order="C")
    refused(path, "'knife' and 'NAME' overlap")


@pytest.mark.parametrize("change", [np.asarray, np.asfortranarray, lambda a: a.astype(">u2"), lambda a: a[..., None]])
def test_npy(tmp_path, volume, change):
    np.save(tmp_path / "a.npy", change(volume.array))
    found = read_volume(tmp_path / "a.npy")
    np.testing.assert_array_equal(found.array, volume.array, strict=True)
    assert found.grid == Grid((14, 12, 9), has_spacing=False)


@pytest.mark.parametrize("dtype", [object, complex])
def test_npy_of_other_things(tmp_path, refused, dtype):
    np.save(tmp_path / "a.npy", np.zeros((2, 2, 2), dtype))
    refused(tmp_path / "a.npy", "not real numbers")


@pytest.mark.parametrize(("dtype", "value"), [(bool, 1), ("u1", 255), ("i8", 3), ("f4", 255)])
def test_labels_keep_whole_values(tmp_path, dtype, value):
    expected = np.uint8(value) * (np.arange(24).reshape(2, 3, 4) > 9)
    np.save(tmp_path / "a.npy", expected.astype(dtype))
    label = read_label(tmp_path / "a.npy")
    np.testing.assert_array_equal(label.array, expected, strict=True)
    assert class_names(label) == {}


@pytest.mark.parametrize(("value", "cause"), [(0.999, "fractions such as 0.999"), (-1, "from -1"), (1030, "to 1030")])
def test_labels_with_other_values(tmp_path, refused, value, cause):
    np.save(tmp_path / "a.npy", np.full((2, 3, 4), value))
    refused(tmp_path / "a.npy", cause, read=read_label)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
