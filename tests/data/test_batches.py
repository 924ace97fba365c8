import gc
import shutil
import weakref
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from baggage_seg.data import batches
from baggage_seg.data.library import EXCHANGE_STEPS, ObjectLibrary, cut_case
from baggage_seg.data.store import Store, load_case
from baggage_seg.engines import QueuedBatches, default_sampler
from baggage_seg.errors import InputError
from baggage_seg.transforms import RandPyramidd


def stream(prepared, **options):
    return QueuedBatches(
        prepared.cases("train"), default_sampler(prepared.plan), plan=prepared.plan, batch_size=2, **options
    )


def test_batches_follow_the_seed_and_never_repeat(prepared):
    first, again, other = ([batch["image"] for batch in islice(stream(prepared, seed=seed), 6)] for seed in (0, 0, 1))
    torch.testing.assert_close(first, again, atol=0, rtol=0)
    assert len({image.sum().item() for image in first + other}) == 12


def test_evicted_scans_leave_memory(prepared, monkeypatch):
    loaded = []

    def watched(case, plan):
        scan = load_case(case, plan)
        loaded.append(weakref.ref(scan["coarse"]))
        return scan

    monkeypatch.setattr(batches, "load_case", watched)
    most = 0
    for _ in islice(stream(prepared, max_bytes=3 * prepared.cases("train")[0].loaded_bytes), 15):
        gc.collect()
        most = max(most, sum(scan() is not None for scan in loaded))
    assert len(loaded) > 15
    assert most <= 4  # the bound, and one that the batch being cut may still hold


def test_workers_cut_different_batches(prepared):
    drawn = list(islice(stream(prepared, workers=2), 8))
    assert len({batch["image"].sum().item() for batch in drawn}) == 8


def test_a_workers_bad_scan_is_named(prepared, tmp_path):
    store = Store(shutil.copytree(prepared.folder, tmp_path / "data"))
    (store.cases("train")[1].folder / "pooled_image.b2nd").unlink()
    store.plan = store.plan.changed({"augmentation": {"insertions": 0}})
    with pytest.raises(InputError, match="pooled_image"):
        list(islice(stream(store, workers=2), 40))


def test_hard_objects_are_drawn_more(prepared):
    library = ObjectLibrary(prepared.cases("train"), prepared.plan, cut_case, max_bytes=2**30, seed=0)
    donors, numbers = library.donors(0)
    hard = next(index for index, cutout in enumerate(donors.objects) if cutout.is_threat)
    for _ in range(30):
        library.report(numbers, (np.arange(len(numbers)) == hard) * 1.0)
    rng, donors = np.random.RandomState(0), library.donors(1)[0]
    others = sum(cutout.is_threat for cutout in donors.objects) - 1
    expected = 1 / (1 + others * (0.01 / 1.01) ** prepared.plan.augmentation.mining)
    assert np.mean([donors.draw(rng, threat=True) == hard for _ in range(2000)]) == pytest.approx(expected, abs=0.04)


def test_a_small_library_gives_every_scan_its_turn(prepared):
    cases = prepared.cases("train")
    everything = set(ObjectLibrary(cases, prepared.plan, cut_case, max_bytes=2**30, seed=0).donors(0)[1])
    library = ObjectLibrary(cases, prepared.plan, cut_case, max_bytes=1, seed=0)
    held = [set(library.donors(step)[1]) for step in range(EXCHANGE_STEPS * len(cases))]
    assert set.union(*held) == everything
    assert max(map(len, held)) < len(everything) / 2


def create_pyramid_batches(cases, plan, batch_size=2, **options):
    return QueuedBatches(cases, RandPyramidd(window=4, region="box"), plan=plan, batch_size=batch_size, **options)


def test_the_pyramid_queue_holds_512_full_size_scans(prepared):
    cases = [replace(prepared.cases("train")[0], shape=(640, 416, 616))] * 600
    assert 512 * cases[0].loaded_bytes > 2**30
    loader = create_pyramid_batches(cases, prepared.plan, batch_size=1)
    queue_lengths = [len(loader.state_dict()["stream"]["queue"]["residents"]) for _ in islice(loader, 520)]
    assert queue_lengths[-9:] == [512] * 9


@pytest.mark.parametrize("policy", ["fifo", "occurrence"])
def test_workers_draw_pyramids_from_one_queue(prepared, policy):
    options = {"policy": policy, "max_scans": 4, "max_bytes": 1, "batch_size": 4}
    expected, actual = (
        list(islice(create_pyramid_batches(prepared.cases("train"), prepared.plan, workers=workers, **options), 12))
        for workers in (0, 3)
    )
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
    assert max(len(set(batch["scans"])) for batch in actual) > 2


def test_pyramids_are_those_of_the_loaded_case(prepared):
    case = next(case for case in prepared.cases("train") if case.record().label_box)
    transform = RandPyramidd(window=4, region="box")
    batch = next(iter(create_pyramid_batches([case], prepared.plan, batch_size=1)))
    transform.set_random_state(int(np.random.SeedSequence([0, 0]).generate_state(1)[0]))
    expected = transform(load_case(case, prepared.plan))
    torch.testing.assert_close({key: batch[key][0] for key in expected}, expected, atol=0, rtol=0)
