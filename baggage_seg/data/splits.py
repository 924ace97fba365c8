"""Divide cases into train, validation and test, keeping every group whole."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from baggage_seg.data.cases import SPLITS, Case
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError, InputErrors

MAX_VALIDATION, MAX_TEST = 128, 196  # the sizes in the HiLo paper


@dataclass(frozen=True, eq=False)
class _Group:
    names: list[str]
    positive: bool
    split: str | None


def split_cases(
    cases: Sequence[Case],
    *,
    validation: float = 0.1,
    test: float = 0.1,
    seed: int = 0,
    positive: Sequence[bool] | None = None,
) -> dict[str, list[str]]:
    """The sorted case names of ``train``, ``validation`` and ``test``, whatever the order of ``cases``.

    Splits that the cases state are kept and the other cases train; then only a missing validation set is
    cut. ``positive`` says which cases hold a labelled object: train gets one first, then validation, then
    test. Validation exceeds its limit only where a single group does.
    """
    if not (validation >= 0 and test >= 0 and validation + test < 1):
        raise InputError(
            "split", f"validation is {validation} and test is {test}", "Give shares from 0 that sum to less than 1"
        )
    groups = _groups(cases, [True] * len(cases) if positive is None else positive, seed)
    parts = {split: [group for group in groups if (group.split or "train") == split] for split in SPLITS}
    train = parts["train"]
    if not train:
        raise InputError("split", "no case is left for training", "Give some cases the split 'train'")
    if validation and not parts["validation"]:
        if len(train) == 1:
            raise _too_few(train[0])
        parts["validation"] = _cut(train, max(1, round(validation * _size(train))), MAX_VALIDATION)
        train = _without(train, parts["validation"])
    if not any(group.split for group in groups) and len(train) > 1 and (wanted := int(test * len(cases) + 1e-9)):
        taken = _cut(train, wanted, MAX_TEST)
        if _size(taken) <= min(MAX_TEST, max(wanted, _size(train) // 2)):  # a large group is better spent on training
            parts["test"] = taken
    parts["train"] = _without(train, parts["test"])
    return {split: sorted(name for group in part for name in group.names) for split, part in parts.items()}


def _groups(cases: Sequence[Case], positive: Sequence[bool], seed: int) -> list[_Group]:
    """In an order drawn from each group's own name, so that adding cases moves few others."""
    members = defaultdict(list)
    for case in cases:
        members[f"group {name_key(case.group)}" if case.group else f"case {case.name}"].append(case)
    positives = {case.name for case, holds in zip(cases, positive, strict=True) if holds}
    groups, problems = [], []
    for key in sorted(members, key=lambda key: hashlib.sha256(f"{seed} {key!a}".encode()).digest()):
        stated = {case.split: case.name for case in members[key] if case.split}
        if unknown := stated.keys() - set(SPLITS):
            problems.append(InputError(key, f"has the split {min(unknown)!r}", f"Use {', '.join(SPLITS)}"))
        elif len(stated) > 1:
            places = " and ".join(f"{split} ({name})" for split, name in sorted(stated.items()))
            problems.append(InputError(key, f"is in {places}", "Put all cases of a group in one split"))
        names = [case.name for case in members[key]]
        groups.append(_Group(names, not positives.isdisjoint(names), next(iter(stated), None)))
    if problems:
        raise problems[0] if len(problems) == 1 else InputErrors("split", problems)
    return groups


def _cut(pool: list[_Group], wanted: int, limit: int) -> list[_Group]:
    """About ``wanted`` cases with the pool's share of positives. At least one group is taken and one left."""
    wanted = min(wanted, limit)
    positives = [group for group in pool if group.positive] or pool
    clean = _without(pool, positives)
    taken = []
    if len(positives) > 1:
        share = max(1, round(wanted * _size(positives) / _size(pool)))
        taken = _fill(positives, share, limit)[: len(positives) - 1] or [_smallest(positives)]
    taken += _fill(clean, wanted - _size(taken), limit - _size(taken))
    return taken or [_smallest(clean)]


def _fill(groups: list[_Group], wanted: int, limit: int) -> list[_Group]:
    """Each group in turn that brings the number of cases nearer to ``wanted``."""
    taken, size = [], 0
    for group in groups:
        grown = size + len(group.names)
        if grown <= limit and abs(grown - wanted) < abs(size - wanted):
            taken.append(group)
            size = grown
    return taken


def _too_few(group: _Group) -> InputError:
    if len(group.names) == 1:
        return InputError(group.names[0], "is the only training case, so none is left for validation", "Add a scan")
    return InputError(
        "split",
        f"all {len(group.names)} training cases are in one group, so none is left for validation",
        "Add scans of another group, or give finer groups or none",
    )


def _smallest(groups: list[_Group]) -> _Group:
    return min(groups, key=lambda group: len(group.names))


def _size(groups: list[_Group]) -> int:
    return sum(len(group.names) for group in groups)


def _without(groups: list[_Group], others: list[_Group]) -> list[_Group]:
    excluded = set(others)
    return [group for group in groups if group not in excluded]
