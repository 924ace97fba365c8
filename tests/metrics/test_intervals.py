import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from baggage_seg.metrics.intervals import count_interval, mean_interval, share_interval


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (1, 1), (0, 5), (3, 7), (20, 20), (97, 100)])
def test_shares_and_means_of_zeros_and_ones_match_scipys_exact_interval(hits, trials):
    exact = list(stats.binomtest(hits, trials).proportion_ci())
    assert share_interval(hits, [1] * trials) == pytest.approx(exact, abs=1e-4)
    assert mean_interval([1] * hits + [0] * (trials - hits)) == pytest.approx(exact, abs=0.02)


def test_on_many_scans_the_mean_agrees_with_scipys_bootstrap():
    values = np.random.default_rng(0).beta(4, 2, 400)
    plain = stats.bootstrap([values], np.mean, n_resamples=2000, random_state=0).confidence_interval
    assert mean_interval(values) == pytest.approx(list(plain), abs=0.004)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_the_interval_of_a_mean_holds_it_and_is_wide_on_few_scans(values):
    low, high = mean_interval([*values, None])
    assert 0 <= low <= np.mean(values) <= high <= 1
    assert high - low > 0.2


def test_counts_match_the_poisson_tails_and_widen_when_they_bunch():
    low, high = count_interval([1] * 6 + [0] * 4)
    assert [stats.poisson.sf(5, 10 * low), stats.poisson.cdf(6, 10 * high)] == pytest.approx([0.025] * 2, abs=1e-4)
    assert count_interval([0] * 10) == pytest.approx([0, -np.log(0.025) / 10], abs=1e-4)
    bunched = count_interval([6] + [0] * 9)
    assert bunched[0] < low < high < bunched[1]


def test_many_cartridges_in_two_scans_prove_no_more_than_two_scans():
    assert share_interval(100, [50, 50, 0]) == share_interval(2, [1, 1])
    assert (share_interval(0, [0]), mean_interval([None]), mean_interval()) == (None, None, None)
