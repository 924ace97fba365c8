"""Give each class name one value in a whole dataset, whatever value each file uses for it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError

DEFAULT_NAME = re.compile(r"(segment|label)[_ ]?\d+")  # what Slicer, MITK and ITK-SNAP call a new segment
BINARY_VALUES = {1, 255}


@dataclass(frozen=True)
class LabelClasses:
    """The non-zero ``values`` that one scan's labels hold, and the ``names`` that its files give to values."""

    source: object
    values: Collection[int]
    names: Mapping[int, str]


@dataclass
class ClassTable:
    """``names`` are those of the dataset's values. ``mappings[i]`` takes the values of label ``i`` to the dataset's.

    ``is_renumbered`` is true if the files disagree and no declaration fixes the values, which are then arbitrary.
    """

    names: dict[int, str] = field(default_factory=dict)
    mappings: list[dict[int, int]] = field(default_factory=list)
    is_renumbered: bool = False
    problems: list[InputError] = field(default_factory=list)


def find_free_value(preferred: int, taken: Collection[int], source: object) -> int:
    for value in (preferred, *range(1, 256)):
        if value not in taken:
            return value
    raise InputError(source, "brings the number of class names above 255", "Give objects of one class the same name")


def build_class_table(
    labels: Sequence[LabelClasses],
    *,
    dataset_names: Mapping[int, str] | None = None,
    declared_values: Collection[int] | None = None,
    planned_names: Mapping[int, str] | None = None,
) -> ClassTable:
    """Match classes by name, without regard to letter case. Values change only where files disagree.

    Args:
        dataset_names: What the dataset calls the values of files that state no names.
        declared_values: If given, no other value may occur, and no name outside ``dataset_names``.
        planned_names: The classes of an existing plan, whose values are kept.
    """
    table = ClassTable(names=dict(dataset_names or {}))
    if declared_values is None:
        if all(label.names or not label.values for label in labels):
            table.names = {}
        elif table.names.keys() == {1}:
            labels = [
                replace(label, names={255: table.names[1]}) if not label.names and set(label.values) == {255} else label
                for label in labels
            ]
        _add_stated_names(table.names, labels, planned_names or {})
    value_by_name = {name_key(name): value for value, name in sorted(table.names.items(), reverse=True)}
    for label in labels:
        named_values = {old: value_by_name.get(name_key(name)) for old, name in label.names.items()}
        table.mappings.append({old: new for old, new in named_values.items() if new and old in label.values})
    if declared_values is not None:
        for label, mapping in zip(labels, table.mappings, strict=True):
            table.problems += _check_declared(label, mapping, declared_values, table.names)
        return table
    moved = {
        value: label.source
        for label, mapping in zip(labels, table.mappings, strict=True)
        for old, new in mapping.items()
        if old != new and not (len(value_by_name) == 1 and {old, new} == BINARY_VALUES)
        for value in (old, new)
    }
    table.is_renumbered = bool(moved)
    for label in labels:
        if ambiguous := sorted(moved.keys() & (set(label.values) - label.names.keys())):
            cause = (
                f"names no class for its values {ambiguous}, and the labels that name theirs, "
                f"such as {moved[ambiguous[0]]}, do not number them alike"
            )
            remedy = "Save it with class names too, or declare the values under labels in dataset.json"
            table.problems.append(InputError(label.source, cause, remedy))
    return table


def _add_stated_names(names: dict[int, str], labels: Sequence[LabelClasses], planned_names: Mapping[int, str]) -> None:
    """Names with voxels choose first, in the order of their lowest value and then alphabetically."""
    stated = [
        (value not in label.values, value, name_key(name), name, str(label.source))
        for label in labels
        for value, name in label.names.items()
    ]
    if {key for _, _, key, _, _ in stated} & set(map(name_key, planned_names.values())):
        names |= planned_names
    known = set(map(name_key, names.values()))
    for _, value, key, name, source in sorted(stated):
        if key not in known:
            names[find_free_value(value, names, source)] = name
            known.add(key)


def _check_declared(
    label: LabelClasses, mapping: dict[int, int], declared_values: Collection[int], names: Mapping[int, str]
) -> list[InputError]:
    """Report what the dataset does not declare. Adds to ``mapping`` if a 0/255 file stands for a 0/1 file."""
    is_binary = len(declared_values) == len(label.values) == 1 and {*declared_values, *label.values} == BINARY_VALUES
    undeclared = []
    for value in sorted(set(label.values) - mapping.keys()):
        if value in label.names and not DEFAULT_NAME.fullmatch(name_key(label.names[value])):
            undeclared.append(f"the class {label.names[value]!r}")
        elif is_binary:
            mapping[value] = min(declared_values)
        elif value not in declared_values:
            undeclared.append(f"the value {value}")
    if not undeclared:
        return []
    declared = ", ".join(f"{value} = {names.get(value, 'unnamed')}" for value in sorted(declared_values))
    cause = f"holds {' and '.join(undeclared[:5])}, but the dataset declares only {declared or 'background'}"
    return [InputError(label.source, cause, "Correct the label, or add the class to the declaration")]
