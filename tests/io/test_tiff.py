import numpy as np
import pytest
import tifffile
from PIL import Image

from baggage_seg.io import find_scans, read_volume, source_files


def save_slices(folder, array, name="slice_{}.tif"):
    paths = [folder / name.format(z + 5) for z in range(len(array))]
    for path, plane in zip(paths, array, strict=True):
        tifffile.imwrite(path, plane)
    return paths


def save_with_pillow(path, array, compression=None):
    first, *others = map(Image.fromarray, array)
    first.save(path, save_all=True, append_images=others, compression=compression)


def save_page_by_page(path, array):
    for plane in array:
        tifffile.imwrite(path, plane, append=True)


WRITERS = [
    tifffile.imwrite,
    save_with_pillow,
    save_page_by_page,
    lambda path, array: save_with_pillow(path, array, "tiff_lzw"),
    lambda path, array: tifffile.imwrite(path, array, byteorder=">", bigtiff=True),
    lambda path, array: tifffile.imwrite(path, array, compression="zlib", tile=(16, 16)),
    lambda path, array: tifffile.imwrite(path, array, imagej=True, truncate=True),
]


@pytest.mark.parametrize("write", WRITERS)
def test_stack_reads_whole_or_not_at_all(tmp_path, volume, refused, write):
    path = tmp_path / "a.tif"
    write(path, volume.array)
    found = read_volume(path)
    np.testing.assert_array_equal(found.array, volume.array, strict=True)
    assert not found.grid.has_spacing
    data = path.read_bytes()
    for share in (0.9, 0.5, 0.2):
        path.write_bytes(data[: int(len(data) * share)])
        assert find_scans(tmp_path) == [path]
        refused(path, "truncated")


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (1 / 500, 1 / 250), "metadata": {"axes": "ZYX", "unit": "um", "spacing": 2000}},
        {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 500, "PhysicalSizeY": 250, "PhysicalSizeZ": 2000}},
    ],
)
def test_stated_spacing(tmp_path, volume, options):
    tifffile.imwrite(tmp_path / "a.tif", volume.array, **options)
    assert read_volume(tmp_path / "a.tif").grid.spacing == pytest.approx((0.5, 0.25, 2))


@pytest.mark.parametrize(("shape", "cause"), [((5, 6), "2D"), ((5, 6, 3), "colour"), ((2, 5, 6, 7), "4D")])
def test_other_kinds_of_image(tmp_path, refused, shape, cause):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, np.uint8))
    refused(tmp_path / "a.tif", cause)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_false_size(tmp_path, volume, refused, compression):
    tifffile.imwrite(tmp_path / "a.tif", volume.array, metadata=None, compression=compression)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for page in tiff.pages:
            page.tags["ImageLength"].overwrite(10**7)
    refused(tmp_path / "a.tif", "damaged" if compression else "truncated")


def test_slices_are_ordered_by_number(tmp_path, volume):
    paths = save_slices(tmp_path, volume.array, "bag7_{}_ch0.TIF")
    tifffile.imwrite(tmp_path / "preview.tif", np.zeros((5, 6, 3), np.uint8))
    np.testing.assert_array_equal(read_volume(tmp_path).array, volume.array, strict=True)
    assert find_scans(tmp_path) == [tmp_path]
    assert source_files(tmp_path) == sorted(paths)


def test_broken_folders(tmp_path, volume, refused):
    paths = save_slices(tmp_path, volume.array)
    paths[-1].write_bytes(b"")
    refused(tmp_path, "damaged", naming=paths[-1])
    tifffile.imwrite(paths[-1], volume.array[0].astype(np.float32))
    refused(tmp_path, "size or type", naming=paths[-1])
    paths[3].unlink()
    refused(tmp_path, "gap after slice_7.tif")
    save_slices(tmp_path, volume.array, "other_{}.tif")
    refused(tmp_path, "several stacks")


def test_each_multi_page_file_is_a_scan(tmp_path, volume):
    paths = [tmp_path / f"bag{index}.tif" for index in range(len(WRITERS))]
    for write, path in zip(WRITERS, paths, strict=True):
        write(path, volume.array)
    assert find_scans(tmp_path) == paths
