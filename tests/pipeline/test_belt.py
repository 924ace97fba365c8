import bz2
import errno
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import SimpleITK as sitk
import tifffile
from phantoms import phantom, save

from baggage_seg.errors import InputError
from baggage_seg.io import arrivals
from baggage_seg.io.open_files import WriterDetector
from baggage_seg.pipeline import batch, belt
from baggage_seg.pipeline.batch import Batch, Outputs
from baggage_seg.pipeline.belt import Belt

ARMED, CLEAN = phantom(100)[0], phantom(101, armed=False)[0]


@pytest.fixture
def lane(model, tmp_path):
    (tmp_path / "in").mkdir()

    class Lane:
        scans, out = tmp_path / "in", tmp_path / "in/results"

        def belt(self, **options):
            return Belt(
                Batch(model, options.pop("outputs", Outputs())), self.scans, self.out, **{"patience": 1} | options
            )

        def drain(self, **options):
            return {line["name"]: line["verdict"] for line in self.belt(until_idle=True, **options)}

        @contextmanager
        def running(self, count, **options):
            """Gives the lines as they come, and waits for that many."""
            lines, deadline = [], time.monotonic() + 60
            watcher = self.belt(until=lambda: len(lines) >= count or time.monotonic() > deadline, **options)
            (thread := threading.Thread(target=lines.extend, args=(watcher,))).start()
            yield lines
            thread.join()

    return Lane()


def test_each_scan_is_reported_once_and_a_bad_one_stops_no_other(dicos, lane):
    save(ARMED, lane.scans / "a.mha")
    save(CLEAN, lane.scans / "day/b.nii.gz")
    dicos.write_dicos(ARMED, lane.scans / "c.dcs")
    (lane.scans / "cut.mha").write_bytes((lane.scans / "a.mha").read_bytes()[:9999])
    (lane.scans / "d.dcs.part").write_bytes((lane.scans / "c.dcs").read_bytes())
    (lane.scans / "notes.txt").write_text("no scan")
    assert lane.drain(outputs=Outputs(report=True, tdr=True)) == {
        "a": "alarm",
        "b": "clear",
        "c": "alarm",
        "cut": "error",
    }
    assert (lane.out / "index.html").read_text().count("<a href") == 4
    (lane.scans / "d.dcs.part").rename(lane.scans / "d.dcs")
    assert lane.drain() == {"d": "alarm"}
    assert len((lane.out / "results.jsonl").read_text().splitlines()) == 5


def test_scans_of_one_name_or_one_path_keep_their_own_results(lane):
    save(ARMED, lane.scans / "bag.mha")
    lane.drain()
    save(CLEAN, lane.scans / "bag.mha")
    save(CLEAN, lane.scans / "x/bag.mha")
    assert list(lane.drain().values()) == ["clear", "clear"]
    assert sorted(json.loads(path.read_text())["verdict"] for path in lane.out.glob("*.json")) == [
        "alarm",
        "clear",
        "clear",
    ]


@pytest.mark.parametrize("way", ["appending", "held open", "size first"])
def test_a_slow_copy_is_not_judged_half_written(lane, way, tmp_path):
    content = save(phantom(100, shape=(128, 96, 128))[0], tmp_path / "a.mha").read_bytes()
    with lane.running(1, patience=0.5 if way == "held open" else 20) as lines:
        with (lane.scans / "a.mha").open("wb", buffering=0) as file:
            file.write(content[:5000])
            if way == "size first":
                file.truncate(len(content))
            if way != "held open":
                file.close()
            time.sleep(1.2)
        assert not lines
        with (lane.scans / "a.mha").open("r+b") as file:
            file.write(content)
    assert [line["verdict"] for line in lines] == ["alarm"]


def test_a_copy_that_set_the_size_and_died_is_an_error(lane):
    scan = save(phantom(101, armed=False, shape=(128, 96, 128))[0], lane.scans / "a.mha")
    size = scan.stat().st_size
    os.truncate(scan, size - 1_500_000)
    os.truncate(scan, size)
    assert lane.drain() == {"a": "error"}


def test_scans_of_several_files_wait_for_all(lane):
    (lane.scans / "series").mkdir()
    with lane.running(2, patience=2) as lines:
        sitk.WriteImage(sitk.GetImageFromArray(ARMED), lane.scans.parent / "pair.mhd")
        (lane.scans.parent / "pair.mhd").rename(lane.scans / "pair.mhd")
        for number, plane in enumerate(ARMED):
            tifffile.imwrite(lane.scans / f"series/{number:03}.tif", plane)
            time.sleep(0.4 * (number in (0, 40)))
        (lane.scans.parent / "pair.raw").rename(lane.scans / "pair.raw")
    assert {line["name"]: line["verdict"] for line in lines} == {"pair": "alarm", "series": "alarm"}
    assert sitk.ReadImage(lane.out / "series_mask.nii.gz").GetSize() == ARMED.shape[::-1]
    assert lane.drain() == {}


def test_a_line_that_a_kill_cut_short_is_written_again(lane):
    save(ARMED, lane.scans / "a.mha")
    lane.drain()
    journal = lane.out / "results.jsonl"
    os.truncate(journal, journal.stat().st_size - 20)
    assert lane.drain() == {"a": "alarm"}
    assert json.loads(journal.read_text())["name"] == "a"
    journal.write_text("mine")
    with pytest.raises(InputError, match="line 1 is none that watch wrote"):
        lane.drain()
    assert journal.read_text() == "mine"


def test_a_full_disk_stops_the_belt_and_blames_no_scan(lane, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(ARMED, lane.scans / "a.mha")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr("baggage_seg.io.metaimage.write", full)
        lane.drain()
    assert lane.drain() == {"a": "alarm"}


def test_a_fault_of_ours_is_an_error_and_never_clear(lane, monkeypatch):
    save(CLEAN, lane.scans / "a.mha")
    monkeypatch.setattr(batch.Model, "judge", lambda *_: 1 / 0)
    assert lane.drain() == {"a": "error"}


def test_two_belts_do_not_share_a_folder(lane):
    save(ARMED, lane.scans / "a.mha")
    next(first := iter(lane.belt()))
    with pytest.raises(InputError, match="in use by another"):
        lane.drain()
    first.close()


def test_a_killed_belt_loses_no_scan_and_reports_none_twice(model_folder, tmp_path):
    script, scan = Path(__file__).parents[2] / "benchmarks/belt.py", save(ARMED, tmp_path / "a.mha")
    options = [model_folder, scan, "--count", "30", "--kills", "1", "--patience", "3"]
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["kills"], figures["lost"], figures["reported_twice"], figures["wrong_verdicts"]) == (1, 0, 0, 0)


def test_a_replacement_at_the_same_size_and_mtime_is_new_but_a_metadata_change_is_not(lane, model, monkeypatch):
    for image, verdict in ((ARMED, "alarm"), (CLEAN, "clear"), (ARMED, "alarm")):
        os.utime(scan := save(image, lane.scans / "a.mha"), (1.7e9, 1.7e9))
        (line,) = lane.belt(until_idle=True)
        assert (line["verdict"], line["model_name"], line["model_digest"]) == (verdict, "model", model.digest)
        assert line["time"] == json.loads(Path(line["result"]).read_text())["time"]
    scan.chmod(0o600)
    assert lane.drain() == {}
    monkeypatch.setattr(Batch, "read", lambda *_: pytest.fail("the scan was read again"))
    assert lane.drain() == {}


def test_namesakes_keep_their_directory_in_the_name(lane):
    for index in range(3):
        os.utime(save(CLEAN, lane.scans / f"bag{index}/recon/ct.mha"), (index, index))
    assert list(lane.drain()) == ["ct", "bag1_recon_ct", "bag2_recon_ct"]


def write_journal_of_version_0_6(lane, files_by_scan):
    lane.out.mkdir()
    with (lane.out / "results.jsonl").open("w") as journal:
        for scan, files in files_by_scan.items():
            states = {str(file): (file.stat().st_size, file.stat().st_mtime_ns) for file in files}
            identity = hashlib.sha256(ascii(states).encode()).hexdigest()[:24]
            print(json.dumps({"format": "baggage_seg line 1", "scan": str(scan), "id": identity}), file=journal)


def test_a_restart_opens_no_reported_scan_even_with_a_journal_of_version_0_6(lane, monkeypatch):
    (series := lane.scans / "series").mkdir()
    files_by_scan = {lane.scans / f"{index}.dcs": [lane.scans / f"{index}.dcs"] for index in range(200)}
    files_by_scan[lane.scans / "pair.mhd"] = [lane.scans / "pair.mhd", lane.scans / "pair.dat"]
    files_by_scan[series] = [series / f"{index}.dcm" for index in range(3)]
    for file in (file for files in files_by_scan.values() for file in files):
        file.write_text("unreadable")
    os.utime(scan := save(CLEAN, lane.scans / "a.mha"), (1.7e9, 1.7e9))
    write_journal_of_version_0_6(lane, files_by_scan | {scan: [scan]})
    examined, list_folder = set(), arrivals.list_folder
    monkeypatch.setattr(arrivals, "list_folder", lambda path, only: examined.update(only) or list_folder(path, only))
    assert (lane.drain(), examined) == ({}, set())
    os.utime(save(ARMED, scan), (1.7e9, 1.7e9))
    assert (lane.drain(), examined) == ({"a": "alarm"}, {scan})


def test_a_slow_listing_delays_no_arrival_at_an_idle_watcher(lane, monkeypatch):
    look, clock_offset, read_clock = arrivals.Arrivals.look, [0], time.monotonic

    def look_slowly_once(*arguments):
        look(*arguments)
        if not clock_offset[0]:
            clock_offset[0] = 10
            save(ARMED, lane.scans / "a.mha")

    monkeypatch.setattr(belt.time, "monotonic", lambda: read_clock() + clock_offset[0])
    monkeypatch.setattr(arrivals.Arrivals, "look", look_slowly_once)
    with lane.running(1) as lines:
        pass
    assert [line["verdict"] for line in lines] == ["alarm"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")
def test_a_share_that_refuses_every_lease_delays_only_files_with_a_writer(lane, monkeypatch):
    import fcntl

    def refuse_leases(file, operation, *arguments, original=fcntl.fcntl):
        if operation == fcntl.F_SETLEASE:
            raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
        return original(file, operation, *arguments)

    monkeypatch.setattr(fcntl, "fcntl", refuse_leases)
    scan = save(ARMED, lane.scans / "a.mha")
    for mode, has_writer in (("rb", False), ("ab", True)):
        with scan.open(mode):
            assert WriterDetector().has_writer([scan]) == has_writer
    with lane.running(1, patience=15) as lines:
        pass
    assert [line["verdict"] for line in lines] == ["alarm"]


def test_a_long_bzip2_stream_stops_no_other_scan(lane):
    header = (
        b"NRRD0004\ntype: uint16\ndimension: 3\nsizes: 10 10 10\nendian: little\nencoding: bzip2\nbyte skip: -1\n\n"
    )
    (lane.scans / "a.nrrd").write_bytes(header + bz2.compress(bytes(5_000_000)) * 10_000)
    save(ARMED, lane.scans / "b.mha")
    with lane.running(2, patience=0.1) as lines:
        pass
    assert {line["name"]: line["verdict"] for line in lines} == {"a": "error", "b": "alarm"}
