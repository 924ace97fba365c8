"""Call ``dicos_sdk.py`` under Python 3.11, with the packages that the Makefile installs for it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

PYTHON, PACKAGES = shutil.which("python3.11"), Path(sys.prefix, "dicos")
AVAILABLE = bool(PYTHON) and PACKAGES.is_dir()


def _call(*words: object) -> str:
    command = [PYTHON, Path(__file__).with_name("dicos_sdk.py"), *map(str, words)]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(PACKAGES)}, text=True)


def write_dicos(scan: np.ndarray, path: Path, spacing: tuple[float, ...] = (1, 1, 1)) -> Path:
    """In lossless JPEG."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(array := Path(folder, "scan.npy"), scan)
        _call("write_scan", array, path, *spacing)
    return path


def read_tdr(path: Path) -> dict[str, Any]:
    """The alarm ``decision`` and the ``objects``. Enumerations come by name."""
    return json.loads(_call("read_report", path))
