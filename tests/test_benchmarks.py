import importlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from phantoms import LIGHT, write_dataset
from scipy import ndimage

from baggage_seg.data.plan import Plan
from baggage_seg.data.store import Layout, StoredCase, write_case
from baggage_seg.errors import InputError
from baggage_seg.io import Grid, Volume
from baggage_seg.pipeline.model_folder import SHIPPED

SMALL = ["--size", "160", "96", "160"]
BLOCK = (slice(32, 64), slice(24, 48), slice(56, 80))


@pytest.fixture(scope="module")
def bench():
    with pytest.MonkeyPatch.context() as patch:
        folder = Path(__file__).parents[1] / "benchmarks"
        patch.syspath_prepend(folder)
        names = {path.stem for path in folder.glob("*.py")} - {"dicos_sdk"}  # that one is for another Python
        yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Air, a labelled block and a small unlabelled one of the same steel. No side is a multiple of eight."""
    image, label = np.full((101, 75, 110), 1024, np.uint16), np.zeros((101, 75, 110), np.uint8)
    image[BLOCK], label[BLOCK] = 11024, 1
    image[80:88, 56:64, 16:24] = 11024
    folder = tmp_path_factory.mktemp("case")
    write_case(folder, Volume(image, Grid(image.shape[::-1])), label, Plan(), "test")
    return StoredCase("case", folder, image.shape, Layout.of(Plan()))


def thresholding(bench, name, mm):
    """A peer whose logit is positive where a cell is over half steel."""
    peer = bench.accuracy.new_peer(name, "cpu", mm)
    peer.forward = lambda raw: (raw - 6024) / 100
    return peer


@pytest.mark.parametrize(("name", "mm"), [("sliding", 1), ("coarse", 4), ("segresnet", 2), ("segresnet", 8)])
def test_a_peer_puts_its_mask_where_the_object_is(bench, case, name, mm):
    peer, label = thresholding(bench, name, mm), case.array("label")[...]
    peer.post = bench.peers.PostProcessing(least_voxels=1000)
    mask = peer.segment(case.array("image")[...])
    assert (mask & label).sum() / (mask | label).sum() > 0.85
    assert np.allclose(ndimage.center_of_mass(mask), ndimage.center_of_mass(label), atol=0.1)
    assert not peer.segment(np.full((40, 40, 40), 1024, np.uint16)).any()


@pytest.mark.parametrize("seed", range(5))
def test_small_objects_are_erased_as_scipy_finds_them(bench, seed):
    mask = (np.random.default_rng(seed).random((40, 40, 40)) < 0.06).astype(np.uint8)
    mask[20] = 0
    numbers, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    wanted = mask * (np.bincount(numbers.ravel())[numbers] >= 3 + seed)
    bench.peers.erase_small(mask, 3 + seed)
    assert wanted.any() and np.array_equal(mask, wanted)


@pytest.mark.parametrize(("name", "mm"), [("sliding", 1), ("coarse", 4), ("segresnet", 2), ("segresnet", 8)])
def test_crops_keep_image_and_label_together(bench, case, name, mm):
    peer = bench.accuracy.new_peer(name, "cpu", mm)
    crops = bench.peer_crops.Crops([case], peer)
    for step in range(3):
        raw, shares = crops.batch(step)
        assert raw.shape == shares.shape == (peer.batch_size, 1, *peer.crop)
        gains = (raw[0] - 1024)[shares[0] > 0.3] / shares[0][shares[0] > 0.3] / 10000
        assert 0.82 < gains.min() <= gains.max() < 1.21 and gains.max() - gains.min() < 0.03


def test_validation_shows_which_size_limit_erases_the_false_object(bench, case):
    scores = bench.peer_training.validate(thresholding(bench, "sliding", 1), [case])
    found = {post.least_voxels: (score.whole.iou, score.false_objects) for post, (score,) in scores.items()}
    block = 32 * 24 * 24
    assert found == {300: (block / (block + 8**3), 1), 5000: (1, 0), 20000: (0, 0)}


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_reading_ahead_keeps_the_order(bench, workers):
    assert list(bench.read_ahead.read_ahead(str, range(7), workers, ThreadPoolExecutor)) == list("0123456")


def test_each_figure_is_compared_with_its_own_best_peer(bench):
    peers = {"a": {"iou": 0.6, "false_objects": 2}, "b": {"iou": 0.5, "false_objects": 0.4}}
    compared = bench.tables.against_best({"iou": 0.9, "false_objects": 0.2}, peers)
    assert [(entry["best"], entry["ratio"]) for entry in compared.values()] == [("a", 0.25), ("b", 0.5)]


def test_scoring_matches_brute_force_and_refuses_a_changed_simulator(bench, tmp_path, monkeypatch):
    given, scoring = bench.accuracy.arguments([str(tmp_path), *SMALL]), bench.scoring
    work = bench.work_folder.WorkFolder(given, scans=2, validation=0.5, minutes=1)
    image, label = scoring.make_bag(0, work.shape)
    bright = scoring.Method(lambda scan: (scan > 3000).view(np.uint8), [0])
    scoring.score_methods(work, {"bright": bright})
    (result,) = scoring.read_results(work, "bright", [0])
    assert result.score.whole.iou == ((image > 3000) & label).sum() / ((image > 3000) | label).sum()
    assert scoring.read_results(work, "bright", [0, 1]) is None
    monkeypatch.setattr(scoring, "make_bag", lambda number, shape: (image + 1, label))
    with pytest.raises(InputError, match="another bag"):
        scoring.score_methods(work, {"later": bright})


def test_the_accuracy_benchmark_does_only_what_is_missing(bench, tmp_path, capsys):
    def run(*more):
        bench.accuracy.main([str(tmp_path), *SMALL, "--minutes", "0.002", "--train-bags", "2", "--bags", "1", *more])
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/**/*.*")}

    first = run("--only", "coarse", "segresnet", "--segresnet-mm", "8")
    assert "| segresnet |" in capsys.readouterr().out
    assert run("--stage", "score") == first
    shutil.rmtree(tmp_path / "coarse")
    again = run("--only", "coarse", "segresnet")
    assert {path.relative_to(tmp_path).parts[0] for path in first if first[path] != again[path]} == {"coarse"}
    results = json.loads((tmp_path / "results.json").read_text())["methods"]
    assert list(results) == ["coarse", "segresnet"] and results["segresnet"]["training"]["mm"] == 8
    with pytest.raises(InputError, match=r"begun with minutes 0\.002"):
        run("--minutes", "1")
    with pytest.raises(InputError, match="trained at 8 mm"):
        run("--segresnet-mm", "4")


def test_a_folder_of_other_files_is_left_alone(bench, tmp_path):
    (tmp_path / "ours").mkdir()
    with pytest.raises(InputError, match="other than a benchmark"):
        bench.accuracy.main([str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["ours"]


@pytest.mark.slow
def test_the_insertion_benchmark_differs_in_insertion_alone(bench, tmp_path, capsys):
    bench.insertion.main([str(tmp_path), *SMALL, "--steps", "1", "--scans", "2", "--bags", "1"])
    names = ("with_insertion", "without_insertion")
    used, unused = (json.loads((tmp_path / name / "model/plan.json").read_text())["augmentation"] for name in names)
    assert used["insertions"] > 0 and unused == used | {"insertions": 0}
    assert "| without_insertion |" in capsys.readouterr().out


@pytest.mark.slow
def test_the_speed_benchmarks_jobs_leave_the_same_results_through_each_interface(bench, tmp_path, command, monkeypatch):
    def call_in_this_process(*words):
        assert command(*words[len(bench.timing.COMMAND) :])[0] == 0

    monkeypatch.setattr(bench.speed_jobs, "call", call_in_this_process)
    monkeypatch.setattr(bench.speed_jobs, "MESHES", 2)
    times = bench.speed_jobs.time_jobs(write_dataset(tmp_path / "raw", 4), SHIPPED, tmp_path)
    assert all({"python", "command", "peer"} <= ways.keys() for ways in times.values())
    for job, name in (("prepare", "plan.json"), ("evaluate", "scores.json"), ("classify", "predictions.csv")):
        results = [(tmp_path / f"{job}_{way}" / name).read_text() for way in times[job].keys() - {"peer"}]
        assert results == results[:1] * len(results)


@pytest.mark.slow
def test_the_learning_benchmark_scores_as_evaluate_does(
    bench, tmp_path_factory, tmp_path, capsys, command, monkeypatch
):
    def train_lightly(words, **_):
        light = [word for name, value in LIGHT.items() for word in ("--set", f"{name}={json.dumps(value)}")]
        assert command(*words[len(bench.timing.COMMAND) :], *light)[0] == 0

    monkeypatch.setattr(bench.learning, "subprocess", SimpleNamespace(run=train_lightly))
    dataset = write_dataset(tmp_path_factory.mktemp("raw"), 5)
    bench.learning.main([*map(str, (tmp_path, dataset, dataset)), "--minutes", "0.01", "--peer-minutes", "0.001"])
    ours, coarse = map(json.loads, capsys.readouterr().out.splitlines())
    assert coarse["coarse_0.001"]["scans"] == 5
    command("segment", dataset / "images", "--model", tmp_path / "model_0.01", "--out", tmp_path / "results")
    scores = json.loads(command("evaluate", tmp_path / "results", dataset)[1])
    assert {name: scores[name] for name in bench.learning.FIGURES}.items() <= ours["ours_0.01"].items()
