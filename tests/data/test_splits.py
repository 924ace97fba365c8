from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baggage_seg.data.cases import Case
from baggage_seg.data.splits import split_cases
from baggage_seg.errors import InputError


def cases_of(count, group=lambda n: None, split=lambda n: None):
    return [Case(str(n), Path(f"{n}.mha"), (), group(n), split(n)) for n in range(count)]


def sizes(parts):
    return tuple(len(parts[split]) for split in ("train", "validation", "test"))


@pytest.mark.parametrize(
    ("count", "expected"),
    [(2, (1, 1, 0)), (9, (8, 1, 0)), (10, (8, 1, 1)), (100, (80, 10, 10)), (2924, (2600, 128, 196))],
)
def test_sizes(count, expected):
    assert sizes(split_cases(cases_of(count))) == expected


@given(
    st.lists(st.tuples(st.sampled_from([None, "a", "A", "b", "c", "d"]), st.booleans()), min_size=1, max_size=40),
    st.integers(0, 99),
    st.randoms(use_true_random=False),
)
def test_groups_stay_whole_and_positives_are_shared_in_any_order(rows, seed, random):
    rows = [("other", False), *rows]
    cases = cases_of(len(rows), lambda n: rows[n][0])
    group = {case.name: (case.group or case.name).lower() for case in cases}
    positive = {case.name: rows[int(case.name)][1] for case in cases}
    parts = split_cases(cases, seed=seed, positive=list(positive.values()))
    assert sorted(name for names in parts.values() for name in names) == sorted(group)
    assert sum(len({group[name] for name in names}) for names in parts.values()) == len(set(group.values()))
    assert parts["train"] and parts["validation"]
    for split in ["train", "validation"][: len({group[name] for name in group if positive[name]})]:
        assert any(positive[name] for name in parts[split])
    random.shuffle(cases)
    assert split_cases(cases, seed=seed, positive=[positive[case.name] for case in cases]) == parts


def test_each_split_has_the_share_of_positives():
    parts = split_cases(cases_of(200), positive=[n % 4 == 0 for n in range(200)])
    assert [sum(int(name) % 4 == 0 for name in names) for names in parts.values()] == [40, 5, 5]


def test_the_seed_changes_the_split():
    assert split_cases(cases_of(50), seed=1) != split_cases(cases_of(50), seed=2)


def test_groups_keep_within_the_limits_or_leave_test_empty():
    assert sizes(split_cases(cases_of(3000, lambda n: f"gun{n % 60}"))) == (2750, 100, 150)
    assert sizes(split_cases(cases_of(900, lambda n: f"gun{n % 3}"))) == (600, 300, 0)


def test_stated_splits_are_kept_and_pull_their_group_along():
    parts = split_cases(cases_of(20, lambda n: str(n // 2), {0: "test", 2: "validation", 4: "train"}.get))
    assert (parts["test"], parts["validation"]) == (["0", "1"], ["2", "3"])


def test_validation_is_cut_from_a_stated_train_split():
    parts = split_cases(cases_of(25, split=lambda n: "test" if n < 5 else "train"))
    assert sizes(parts) == (18, 2, 5)
    assert parts["test"] == list("01234")


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        (cases_of(1), {}, "only training case.*Add a scan"),
        (cases_of(5, lambda n: "gun"), {}, "one group.*another group"),
        (cases_of(3, split=lambda n: "test"), {}, "no case is left for training"),
        (cases_of(3, split=lambda n: "dev"), {}, "'dev'"),
        (cases_of(3, {0: "Glock", 1: "glock"}.get, {0: "train", 1: "test"}.get), {}, r"glock.*test \(1\) and train"),
        (cases_of(9), {"validation": 10}, "less than 1"),
    ],
)
def test_impossible_splits_are_refused(cases, options, message):
    with pytest.raises(InputError, match=message):
        split_cases(cases, **options)
