"""Deal items into folds for cross-validation."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from baggage_seg.errors import InputError


def fold_numbers(groups: Sequence[str], kinds: Sequence[Hashable], count: int) -> np.ndarray:
    """Each item's fold. A group stays whole, and each kind is spread as evenly as that allows."""
    members = defaultdict(list)
    for item, group in enumerate(groups):
        members[group].append(item)
    if len(members) < count:
        cause = f"{count} cannot be made from {len(members)} groups or single cases"
        raise InputError("folds", cause, "Ask for fewer, or add data")
    numbered = np.unique_inverse(np.array(kinds))[1]
    held, folds = np.zeros((count, numbered.max() + 1), int), np.zeros(len(groups), int)
    for group in sorted(members, key=lambda name: (-len(members[name]), hashlib.sha256(ascii(name).encode()).digest())):
        own = np.bincount(numbered[members[group]], minlength=held.shape[1])
        sizes = held.sum(1)
        folds[members[group]] = fold = np.lexsort((sizes, held @ own, sizes > 0))[0]
        held[fold] += own
    return folds
