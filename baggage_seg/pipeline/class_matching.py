"""Give the classes of predicted masks and of their labels the same values, by name where both sides state names."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from baggage_seg.data.cases import Listing
from baggage_seg.data.class_values import ClassTable, LabelClasses, build_class_table, find_free_value
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError, InputErrors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassMatch:
    """For each scan, the scored value of each value in its mask and in its label; and the scored values' ``names``."""

    mask_mappings: list[dict[int, int]]
    label_mappings: list[dict[int, int]]
    names: dict[int, str]


def match_classes(
    masks: Sequence[LabelClasses], labels: Sequence[LabelClasses], mask_listing: Listing, label_listing: Listing
) -> ClassMatch:
    """The masks keep their values where they can. The listings give the classes that each side declares."""
    predicted, labelled = (
        build_class_table(side, dataset_names=listing.class_names, declared_values=listing.declared_values)
        for side, listing in ((masks, mask_listing), (labels, label_listing))
    )
    if problems := predicted.problems + labelled.problems:
        raise InputErrors("classes", problems)
    mask_values, label_values = _collect_values(masks, predicted), _collect_values(labels, labelled)
    value_by_name = {name_key(name): value for value, name in predicted.names.items()}
    links = {
        value: value_by_name[key] for value, name in labelled.names.items() if (key := name_key(name)) in value_by_name
    }
    if links:
        taken = predicted.names.keys() | (label_values - labelled.names.keys())
        for value in sorted((label_values & labelled.names.keys()) - links.keys()):
            links[value] = find_free_value(value, taken | set(links.values()), labels[0].source)
    elif mask_values and label_values:
        links = _link_without_names(predicted, labelled, mask_values, label_values, labels[0].source)
    names: dict[int, str] = {}
    for value in sorted(label_values & labelled.names.keys()):
        scored_value = links.get(value, value)
        names[scored_value] = " + ".join(filter(None, [names.get(scored_value), labelled.names[value]]))
    label_mappings = [
        {old: links.get(new := mapping.get(old, old), new) for old in label.values}
        for label, mapping in zip(labels, labelled.mappings, strict=True)
    ]
    return ClassMatch(predicted.mappings, label_mappings, dict(sorted((names | predicted.names).items())))


def _collect_values(labels: Sequence[LabelClasses], table: ClassTable) -> set[int]:
    pairs = zip(labels, table.mappings, strict=True)
    return {mapping.get(value, value) for label, mapping in pairs for value in label.values}


def _link_without_names(
    predicted: ClassTable, labelled: ClassTable, mask_values: set[int], label_values: set[int], source: object
) -> dict[int, int]:
    """The masks' value for each label value, where no class has the same name on both sides."""
    label_names = ", ".join(sorted(labelled.names.values())[:10]) or "unnamed"
    mask_names = ", ".join(sorted(predicted.names.values())[:10]) or "unnamed"
    if not (predicted.is_renumbered or labelled.is_renumbered):
        if predicted.names and labelled.names and len(mask_values | label_values) > 1:
            message = "warning: the masks' classes (%s) and the labels' (%s) share no name, and are matched by value"
            logger.warning(message, mask_names, label_names)
        return {}
    if len(mask_values) == 1:
        logger.warning("warning: the masks have one class, so the labels' classes (%s) are scored as one", label_names)
        return dict.fromkeys(label_values, min(mask_values))
    cause = f"its classes ({label_names}) share no name with the masks' ({mask_names}), and the files' values differ"
    raise InputError(source, cause, "Name them alike, or declare the masks' values under labels in a dataset.json")
