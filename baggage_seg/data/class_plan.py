"""A plan's classes from the labels of a dataset, and how often each occurs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from baggage_seg.data.class_values import BINARY_VALUES
from baggage_seg.data.fingerprint import Fingerprint
from baggage_seg.data.plan import ObjectClass
from baggage_seg.data.store import ClassCount


def remap_fingerprint(fingerprint: Fingerprint, mapping: Mapping[int, int]) -> Fingerprint:
    """The fingerprint with its voxels counted by the dataset's values."""
    voxels: Counter[int] = Counter()
    for value, count in fingerprint.voxels.items():
        voxels[mapping.get(value, value)] += count
    return fingerprint.model_copy(update={"voxels": dict(voxels), "class_names": {}})


def build_classes(fingerprints: Sequence[Fingerprint], names: Mapping[int, str]) -> list[ObjectClass]:
    """Every value with voxels is a class, except that 0/255 files mean the same as 0/1 files unless both have names."""
    values = sorted({value for fingerprint in fingerprints for value in fingerprint.voxels})
    is_binary = set(values) <= BINARY_VALUES and all(len(fingerprint.voxels) < 2 for fingerprint in fingerprints)
    if is_binary and not names.keys() >= BINARY_VALUES:
        return [ObjectClass(name=names.get(1, names.get(255, "threat")), values=[1, 255])]
    return [ObjectClass(name=names.get(value, f"class {value}"), values=[value]) for value in values]


def count_class(
    object_class: ObjectClass, fingerprints: Mapping[str, Fingerprint], splits: Mapping[str, Sequence[str]]
) -> ClassCount:
    voxels = {
        name: sum(case.voxels.get(value, 0) for value in object_class.values) for name, case in fingerprints.items()
    }
    cases = {split: sum(voxels[name] > 0 for name in names) for split, names in splits.items()}
    return ClassCount(cases=cases, voxels=sum(voxels.values()))
