import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from baggage_seg.data.store import Store

ROOT = Path(__file__).parents[1]


def script(name, *arguments):
    return subprocess.run([sys.executable, ROOT / name, *arguments], capture_output=True, text=True, check=True).stdout


def test_a_listed_dataset_prepares_like_its_folder(dataset, prepared, tmp_path):
    (tmp_path / "cases.csv").write_text(script("data_prep/list_cases.py", dataset))
    script("data_prep/prepare_scans.py", tmp_path / "cases.csv", "--out", tmp_path / "data")
    assert (Store(tmp_path / "data").index, Store(tmp_path / "data").plan) == (prepared.index, prepared.plan)


def test_the_speed_benchmark_runs_ours_beside_both_peers():
    sections = ("--only", "fp32", "kinds", "outputs")
    lines = script("benchmarks/speed.py", "demo", "--size", "128", "96", "128", "--count", "1", *sections)
    figures = {key: value for line in lines.splitlines() for key, value in json.loads(line).items()}
    assert figures["fp32"].keys() == {
        "scans",
        "seconds",
        "slowest",
        "times_faster_than_sliding",
        "times_faster_than_coarse",
    }
    assert list(figures["kinds"]) == ["tiny", "clean", "crowded", "metal-filled"]
    assert 4 < figures["outputs"]["report"]["megabytes"] < 8


def test_the_data_benchmark_bounds_the_queue(dataset):
    assert json.loads(script("benchmarks/data_path.py", dataset, "--steps", "2"))["dataset_over_queue_bound"] >= 4


def test_the_wheel_holds_every_module_and_bundle_file_and_the_shipped_model(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "__pycache__"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], capture_output=True, check=True
    )
    (wheel,) = (source / "dist").glob("*.whl")
    wanted = {path.relative_to(source).as_posix() for path in source.glob("baggage_seg/**/*.*")}
    wanted |= {f"baggage_seg/{path.relative_to(source).as_posix()}" for path in source.glob("bundles/*/*/*")}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())
