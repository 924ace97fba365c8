import threading
import time
import weakref
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from baggage_seg.data.queues import TrainingQueue
from baggage_seg.errors import InputError

POLICIES = ["fifo", "occurrence", "hardness"]


def queue_of(count, load=str, **options):
    return closing(TrainingQueue(count, load, [1] * count, **options))


def indices(batch):
    return [index for index, _ in batch]


def fill(queue, steps):
    for _ in range(steps):
        queue.draw(0)


def frequencies(queue, count, draws=4000):
    return np.bincount(indices(queue.draw(draws)), minlength=count) / draws


def test_fifo_draws_evenly_and_pairs_each_index_with_its_scan():
    with queue_of(4) as queue:
        fill(queue, 4)
        assert frequencies(queue, 4) == pytest.approx([0.25] * 4, abs=0.03)
        assert all(scan == str(index) for index, scan in queue.draw(20))


@pytest.mark.parametrize("offset", [0, 1e6])
def test_hardness_draws_by_the_softmax_of_fractional_losses(offset):
    losses = np.array([0.1, 0.5, 0.9, 1.9])
    with queue_of(4, policy="hardness") as queue:
        fill(queue, 4)
        for index, loss in enumerate(losses):
            queue.report(index, loss + offset)
        queue.report(0, float("nan"))
        assert frequencies(queue, 4) == pytest.approx(softmax(losses), abs=0.03)


def test_occurrence_draws_by_the_softmax_of_negated_counts():
    counts, expected, least_drawn = np.zeros(3), 0.0, 0
    with queue_of(3, policy="occurrence") as queue:
        fill(queue, 3)
        for index in indices(queue.draw(6000)):  # exp(-2000) would underflow
            expected += softmax(-counts).max()
            least_drawn += index == counts.argmin()
            counts[index] += 1
    assert least_drawn == pytest.approx(expected, rel=0.04)
    assert np.ptp(counts) < 6


def test_an_occurrence_newcomer_does_not_take_over_the_batch():
    with queue_of(20, policy="occurrence", max_scans=8) as queue:
        fill(queue, 8)
        queue.draw(800)
        batch = indices(queue.draw(32))
        assert 1 <= batch.count(queue.resident[-1]) <= 8


def test_a_hardness_newcomer_is_drawn_and_kept_until_it_has_a_loss():
    with queue_of(30, policy="hardness", max_scans=3) as queue:
        unscored = indices(queue.draw(1))[0]
        for _ in range(10):
            assert indices(queue.draw(1)) == queue.resident[-1:]
            queue.report(queue.resident[-1], 50.0)
            assert unscored in queue.resident


@pytest.mark.parametrize("policy", POLICIES)
def test_the_policy_chooses_who_is_evicted(policy):
    rng, counts, losses = np.random.default_rng(0), {}, {}
    with queue_of(40, policy=policy, max_scans=5) as queue:
        for _ in range(60):
            before = queue.resident
            batch = indices(queue.draw(4))
            if len(before) == 5:
                victim = {
                    "fifo": before[0],
                    "occurrence": max(before, key=counts.get),
                    "hardness": min(before, key=lambda index: losses.get(index, 9)),
                }[policy]
                assert set(before) - set(queue.resident) == {victim}
            counts[queue.resident[-1]] = min((counts[index] for index in before), default=0)
            for index in batch:
                counts[index] += 1
                losses[index] = rng.random()
                queue.report(index, losses[index])


@given(st.lists(st.integers(1, 10), min_size=1, max_size=12), st.integers(10, 40), st.sampled_from(POLICIES))
def test_live_scans_stay_within_the_bounds_and_each_gets_a_turn(sizes, max_bytes, policy):
    live, peaks, admitted = weakref.WeakValueDictionary(), [], set()

    def load(index):
        scan = live[len(peaks)] = np.zeros(sizes[index], np.uint8)
        peaks.append(sum(array.nbytes for array in live.values()))
        return scan

    with closing(TrainingQueue(len(sizes), load, sizes, policy=policy, max_scans=4, max_bytes=max_bytes)) as queue:
        for _ in sizes:
            for index in indices(queue.draw(2)):
                queue.report(index, index / 7)
            assert len(queue.resident) <= 4
            assert queue.resident_bytes == sum(sizes[index] for index in queue.resident)
            admitted.update(queue.resident)
    assert max(peaks) <= max_bytes
    assert admitted == set(range(len(sizes)))
    assert not live


@pytest.mark.parametrize("policy", POLICIES)
def test_a_dataset_that_fits_exactly_is_loaded_once(policy):
    loads = []
    with queue_of(6, loads.append, policy=policy, max_scans=6, max_bytes=6) as queue:
        for _ in range(30):
            queue.draw(3)
    assert Counter(loads) == Counter(range(6))


def test_the_first_batch_comes_while_the_second_scan_loads():
    loads, second_started, release = [], threading.Event(), threading.Event()

    def load(index):
        loads.append(index)
        if len(loads) == 2:
            second_started.set()
            release.wait(30)

    with queue_of(100, load) as queue:
        assert indices(queue.draw(2)) == [loads[0]] * 2
        assert second_started.wait(30)
        release.set()


@pytest.mark.parametrize("policy", POLICIES)
def test_draws_depend_on_the_seed_and_not_on_the_loader_speed(policy):
    def history(seed, delay):
        with queue_of(
            12, lambda index: time.sleep(delay * (index % 3)), policy=policy, max_bytes=5, seed=seed
        ) as queue:
            return [indices(queue.draw(3)) for _ in range(20)]

    assert history(1, 0) == history(1, 0.002) != history(2, 0)


def test_a_failed_load_is_raised_and_never_skipped():
    def load(index):
        raise InputError(f"bag{index}", "is damaged", "Copy it again")

    with queue_of(5, load) as queue:
        with pytest.raises(InputError, match="is damaged") as first:
            queue.draw(1)
        with pytest.raises(InputError, match=first.value.source):
            queue.draw(1)
    with pytest.raises(RuntimeError, match="closed"):
        queue.draw(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_bytes": 8}, "scan 1.*to at least 9"), ({"policy": "lifo"}, "fifo"), ({"max_scans": 0}, "one")],
)
def test_impossible_settings_name_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        TrainingQueue(2, str, [1, 9], **options)
