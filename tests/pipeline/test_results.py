"""No result outlives the content that it describes, and no two scans share one."""

import errno
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import phantom, save

from baggage_seg.errors import DiskFull, InputError
from baggage_seg.io.atomic import hold_lock
from baggage_seg.pipeline import jobs
from baggage_seg.pipeline.batch import Batch, Outputs
from baggage_seg.pipeline.jobs import find_jobs

ARMED, CLEAN = phantom(100)[0], phantom(101, armed=False)[0]
FILE_KEYS = ("mask", "probabilities", "mesh", "slicer", "tdr", "report")


@pytest.fixture
def segment(model, tmp_path):
    return lambda *scans, **outputs: Batch(model, Outputs(**outputs)).run(find_jobs(scans, tmp_path / "out")[0])


def read_results(directory):
    return {path.stem: json.loads(path.read_text()) for path in directory.glob("*.json")}


def read_verdicts(directory):
    return {name: result["verdict"] for name, result in read_results(directory).items()}


def fail_with_full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def create_empty_files(root, relative_paths):
    for path in (paths := [root / relative_path for relative_path in relative_paths]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths


@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_scan_replaced_at_the_same_size_and_mtime_is_segmented_again(segment, tmp_path, is_in_place):
    scan, replacement = save(CLEAN, tmp_path / "a.mha"), save(ARMED, tmp_path / "b.mha")
    os.utime(scan, (1.7e9, 1.7e9))
    segment(scan)
    assert (read_verdicts(tmp_path / "out"), scan.stat().st_size) == ({"a": "clear"}, replacement.stat().st_size)
    if is_in_place:
        scan.write_bytes(replacement.read_bytes())
    else:
        replacement.replace(scan)
    os.utime(scan, (1.7e9, 1.7e9))
    segment(scan)
    assert read_verdicts(tmp_path / "out") == {"a": "alarm"}


def test_a_scan_replaced_during_inference_is_an_error(model, segment, tmp_path, monkeypatch):
    scan, segment_volume = save(CLEAN, tmp_path / "a.nii.gz"), model.segment_volume
    monkeypatch.setattr(model, "segment_volume", lambda *a, **k: (segment_volume(*a, **k), save(ARMED, scan))[0])
    (problem,) = segment(scan)
    assert ("changed while" in problem.cause, read_verdicts(tmp_path / "out")) == (True, {"a": "error"})


def test_python_writes_no_report_for_a_replaced_file(model, tmp_path):
    result = model.segment(scan := save(CLEAN, tmp_path / "a.mha"))
    save(ARMED, scan)
    for write in (result.write_report, result.write_tdr):
        with pytest.raises(InputError, match="has changed"):
            write(tmp_path / "report")


def test_a_full_disk_leaves_no_outdated_file(segment, tmp_path, monkeypatch):
    segment(scan := save(CLEAN, tmp_path / "a.mha"), report=True, tdr=True)
    save(ARMED, scan)
    for target in ("pathlib.Path.write_text", "pydicom.Dataset.save_as", "filelock.FileLock"):
        monkeypatch.setattr(target, fail_with_full_disk)
    assert isinstance(segment(scan, report=True, tdr=True)[0], DiskFull)
    assert list((tmp_path / "out").iterdir()) == []


def test_a_users_file_in_the_way_leaves_no_outdated_verdict(segment, tmp_path):
    segment(scan := save(CLEAN, tmp_path / "a.mha"))
    save(ARMED, scan)
    (page := tmp_path / "out/a.html").write_text("mine")
    for _ in range(2):
        segment(scan, report=True)
        assert (read_verdicts(tmp_path / "out"), page.read_text()) == ({"a": "error"}, "mine")


def test_the_index_follows_a_run_without_report(segment, tmp_path):
    segment(scan := save(CLEAN, tmp_path / "a.mha"), report=True)
    index = tmp_path / "out/index.html"
    assert ">CLEAR<" in index.read_text()
    segment(save(ARMED, scan))
    assert (index.read_text().count(">ALARM<"), ">CLEAR<" in index.read_text()) == (1, False)
    segment(save(ARMED, tmp_path / "b.mha"))
    assert index.read_text().count(">ALARM<") == 2


def test_an_interrupted_run_names_no_file_leaves_no_index_and_resumes(model, tmp_path, monkeypatch):
    def run_batch():
        return Batch(model, Outputs(report=True)).run(find_jobs([tmp_path], tmp_path)[0])

    def interrupt(*_):
        raise KeyboardInterrupt

    save(CLEAN, tmp_path / "a.mha")
    run_batch()
    save(ARMED, tmp_path / "a.mha")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("baggage_seg.pipeline.segmentation.Segmentation.write_report", interrupt)
        run_batch()
    result = read_results(tmp_path)["a"]
    assert (result["verdict"], result.keys() & FILE_KEYS) == ("error", set())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.mha", "a_mask.mha"]
    assert (run_batch(), read_verdicts(tmp_path)) == ([], {"a": "alarm"})


def test_every_output_names_the_model_and_the_time_and_only_existing_files(model, segment, tmp_path):
    start = datetime.now(UTC).replace(microsecond=0)
    (tmp_path / "b.mha").write_text("ObjectType = Image")
    segment(save(ARMED, tmp_path / "a.mha"), tmp_path / "b.mha", report=True, tdr=True, slicer=True)
    results = read_results(output_directory := tmp_path / "out")
    named_files = {result[key] for result in results.values() for key in result.keys() & FILE_KEYS}
    assert named_files | {"a.json", "b.json", "index.html"} == {path.name for path in output_directory.iterdir()}
    for result in results.values():
        assert (result["model_name"], result["model_digest"], len(model.digest)) == ("model", model.digest, 32)
        assert start <= datetime.fromisoformat(result["time"]) <= datetime.now(UTC)
        assert f"model ({model.digest}), {result['time']}" in (output_directory / result["report"]).read_text()
        assert result["time"] in (output_directory / "index.html").read_text()
        report = pydicom.dcmread(output_directory / result["tdr"])
        assert report.ThreatDetectionAlgorithmAndVersion[2:] == ["model_name=model", f"model_digest={model.digest}"]
        assert start <= pydicom.valuerep.DT(report.AlarmDecisionTime) <= datetime.now(UTC)


def test_concurrent_batches_keep_each_others_results(model, tmp_path):
    for lane, image in (("lane1", ARMED), ("lane2", CLEAN)):
        for index in range(2):
            save(image, tmp_path / f"{lane}/bag{index}.mha")
    job_lists = [find_jobs([tmp_path / lane], tmp_path / "out")[0] for lane in ("lane1", "lane2")]
    assert [job.name for job in job_lists[0]] == [job.name for job in job_lists[1]]
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(lambda job_list: Batch(model).run(job_list), job_lists)) == [[], []]
    results = read_results(tmp_path / "out").values()
    assert sorted((Path(result["scan"]).parent.name, result["verdict"]) for result in results) == [
        *[("lane1", "alarm")] * 2,
        *[("lane2", "clear")] * 2,
    ]


def test_a_lock_excludes_although_its_file_is_deleted_at_each_release(tmp_path):
    counter = [0]

    def increment(_):
        with hold_lock(tmp_path, "key"):
            value = counter[0]
            time.sleep(0.001)
            counter[0] = value + 1

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment, range(60)))
    assert (counter, list(tmp_path.iterdir())) == ([60], [])


def test_a_scan_keeps_its_result_name_when_a_namesake_appears(segment, tmp_path):
    segment(first := save(CLEAN, tmp_path / "in/bag1/recon/ct.mha"))
    segment(save(CLEAN, tmp_path / "in/bag2/recon/ct.mha"))
    save(ARMED, first)
    segment(tmp_path / "in")
    assert read_verdicts(tmp_path / "out") == {"ct": "alarm", "bag2_recon_ct": "clear"}


def test_naming_namesakes_takes_linear_time(tmp_path, monkeypatch):
    scans = create_empty_files(tmp_path, [f"bag{index}/recon/ct.mha" for index in range(300)])
    checked_names = []
    monkeypatch.setattr(jobs, "name_key", lambda name: checked_names.append(name) or name)
    assert [job.name for job in find_jobs(scans, tmp_path / "out")[0]] == [f"bag{n}_recon_ct" for n in range(300)]
    assert len(checked_names) < 5 * len(scans)


DIRECTORY_NAMES = st.sampled_from(["a", "A", "b", "a_b", "ct", "2", "é" * 90])
FILE_NAMES = st.sampled_from(["ct.mha", "ct.nrrd", "CT.mha", "a_ct.mha", "a_ct_2.mha"])


@given(st.sets(st.builds(lambda parts, name: Path(*parts, name), st.lists(DIRECTORY_NAMES, max_size=3), FILE_NAMES)))
def test_each_scan_gets_one_unique_valid_name(tmp_path_factory, relative_paths):
    root = tmp_path_factory.mktemp("names")
    scans = create_empty_files(root, sorted(relative_paths))
    job_list, problems = find_jobs(scans, root / "out")
    assert ([job.scan for job in job_list], problems) == (scans, [])
    assert len({job.name.casefold() for job in job_list}) == len(scans)
    assert all(len(job.name.encode()) < 220 for job in job_list)


TRUNCATING_SCRIPT = """
import os, sys
from pathlib import Path
import baggage_seg
from baggage_seg.errors import InputError
from baggage_seg.pipeline.batch import Batch
from baggage_seg.pipeline.jobs import find_jobs

model, root = baggage_seg.load(sys.argv[1]), Path(sys.argv[2])
segment_volume = model.segment_volume

def truncate_and_segment(volume, path, **options):
    assert not volume.array.flags.writeable, "the scan was copied, not mapped"
    if path.stem != "whole":
        os.truncate(path, 9000)
    return segment_volume(volume, path, **options)

model.segment_volume = truncate_and_segment
Batch(model).run(find_jobs([root / "in"], root / "out")[0])
try:
    model.segment(root / "python.mha")
except InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot truncate a mapped file")
def test_a_mapped_file_that_shrinks_costs_only_its_scan(model_folder, tmp_path):
    for name in ("in/first.mha", "in/second.nii", "in/whole.mha", "python.mha"):
        save(ARMED, tmp_path / name)
    command = [sys.executable, "-X", "faulthandler", "-c", TRUNCATING_SCRIPT, model_folder, tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert read_verdicts(tmp_path / "out") == {"first": "error", "second": "error", "whole": "alarm"}
    assert process.stderr.count("changed while it was being read") == 2
    assert "python.mha: changed while it was being read" in process.stdout
