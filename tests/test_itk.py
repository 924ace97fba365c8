"""ITK's bindings can crash while Python shuts down, so they are loaded only in a child process that skips that."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from phantoms import phantom, save

from baggage_seg.io import read_volume

CHILD = """
import gc, os, sys
import itk, numpy as np
import baggage_seg
from baggage_seg.io import as_volume, read_volume, write_volume

scan = read_volume("scan.mha")
source = itk.image_from_array(scan.array)
source.SetSpacing(scan.grid.spacing)
source.SetOrigin(scan.grid.origin)
source.SetDirection(itk.matrix_from_array(np.reshape(scan.grid.direction, (3, 3))))
found, mask = as_volume(source), baggage_seg.load(sys.argv[1]).segment(source).mask
assert mask.TransformIndexToPhysicalPoint((1, 2, 3)) == source.TransformIndexToPhysicalPoint((1, 2, 3))
del source
gc.collect()
write_volume(found, "found.mha")
write_volume(as_volume(mask), "mask.mha")
os._exit(0)
"""


@pytest.mark.skipif(importlib.util.find_spec("itk") is None, reason="needs the itk extra")
def test_an_itk_image_goes_in_and_one_comes_out(model, model_folder, tmp_path):
    geometry = {"spacing": (1.02, 0.99, 1), "origin": (10, -20, 30), "direction": (0, 1, 0, -1, 0, 0, 0, 0, 1)}
    path = save(phantom(100)[0], tmp_path / "scan.mha", **geometry)
    subprocess.run([sys.executable, "-c", CHILD, model_folder], cwd=tmp_path, check=True)
    scan = read_volume(path)
    for name, expected in (("found", scan.array), ("mask", model.segment(path).mask)):
        result = read_volume(tmp_path / f"{name}.mha")
        np.testing.assert_array_equal(result.array, expected)
        np.testing.assert_allclose(result.grid.affine, scan.grid.affine)
    assert result.array.any()
