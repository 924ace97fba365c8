import signal
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
from baggage_seg.errors import InputError
from baggage_seg.io.mapped import map_voxels, mapping_files

def map_file(name):
    (path := Path(sys.argv[1], name)).write_bytes(b"\\1" * 2**22)
    with path.open("rb") as file:
        return path, map_voxels(path, file, np.dtype("u1"), 64, (63, 2**16))

with mapping_files():
    _, intact = map_file("intact")
    try:
        with mapping_files(), ThreadPoolExecutor(4) as executor:
            path, array = map_file("truncated")
            os.truncate(path, 0)
            list(executor.map(np.sum, array))
    except InputError as error:
        print(Path(error.source).name, intact.min(), flush=True)
    path.write_bytes(bytes(2**16))
    unregistered = np.memmap(path, mode="r")
    os.truncate(path, 0)
    unregistered.sum()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot truncate a mapped file")
def test_only_faults_in_registered_mappings_are_handled(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path)
    assert (process.stdout, process.returncode) == ("truncated 1\n", -signal.SIGBUS), process.stderr
