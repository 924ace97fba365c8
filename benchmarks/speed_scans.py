"""The scans that the speed benchmark makes, as arrays and as files."""

import sys
from collections.abc import Callable
from pathlib import Path

import dicos_peer
import numpy as np
import SimpleITK as sitk

from baggage_seg.io import Grid, Volume, write_volume
from baggage_seg.simulate import simulate_bag
from baggage_seg.transforms.regions import hull

SEED, STEEL = 9001, 14_000


def metal_filled(shape: tuple[int, ...]) -> np.ndarray:
    """A bag with 150 steel bars on top of its contents."""
    bag, rng = simulate_bag((SEED, 3), weapons=1, shape=shape), np.random.default_rng(SEED)
    low, high = np.array([(side.start, side.stop) for side in hull([item.box for item in bag.contents], 3)]).T
    for _ in range(150):
        sides, corner = rng.permutation([8, 16, 70]), rng.integers(low, high)
        bag.image[tuple(slice(a, a + n) for a, n in zip(corner, sides, strict=True))] = STEEL
    return bag.image


def kinds(shape: tuple[int, ...], crowd: int) -> dict[str, Callable[[], np.ndarray]]:
    return {
        "tiny": lambda: simulate_bag((SEED, 0), weapons=1, shape=(128, 96, 128)).image,
        "clean": lambda: simulate_bag((SEED, 1), weapons=0, shape=shape).image,
        "crowded": lambda: simulate_bag((SEED, 2), weapons=crowd, shape=shape).image,
        "metal-filled": lambda: metal_filled(shape),
    }


def write_ten_times(scan: np.ndarray, path: Path) -> Path:
    """Ten of it in a row, as on a belt."""
    depth, height, width = scan.shape
    header = f"NDims = 3\nDimSize = {width} {height} {10 * depth}\nElementType = MET_USHORT\nElementDataFile = LOCAL\n"
    with path.open("wb") as file:
        file.writelines([header.encode(), *[scan.astype("<u2").data] * 10])
    return path


def _write_series(scan: np.ndarray, folder: Path) -> None:
    folder.mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for number, plane in enumerate(scan):
        image = sitk.GetImageFromArray(plane[None])
        tags = {"0008|0060": "CT", "0020|000d": "2.25.1", "0020|000e": "2.25.2", "0008|0018": f"2.25.3{number}"}
        for tag, value in (tags | {"0020|0032": f"0\\0\\{number}", "0020|0013": str(number)}).items():
            image.SetMetaData(tag, value)
        writer.SetFileName(folder / f"{number:04}.dcm")
        writer.Execute(image)


def write_formats(scan: np.ndarray, folder: Path) -> dict[str, Path]:
    paths = {"raw": folder / "bag.mha", "gzip": folder / "bag.nii.gz", "DICOM": folder / "bag"}
    sitk.WriteImage(sitk.GetImageFromArray(scan), paths["raw"])
    write_volume(Volume(scan, Grid(scan.shape[::-1])), paths["gzip"])
    _write_series(scan, paths["DICOM"])
    if dicos_peer.AVAILABLE:
        paths["DICOS"] = dicos_peer.write_dicos(scan, folder / "bag.dcs")
    else:
        print("DICOS is left out: it needs python3.11, and the environment of `make test`.", file=sys.stderr)
    return paths
