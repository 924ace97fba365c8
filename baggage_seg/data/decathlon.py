"""What a dataset declares: in a Decathlon or nnU-Net ``dataset.json``, or in ITK-SNAP's label descriptions."""

import re
from collections.abc import Sequence
from pathlib import Path

from baggage_seg.data.case_lists import read_json
from baggage_seg.data.cases import Listing
from baggage_seg.data.label_tables import read_itk_snap_table
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError


def find_description(directory: Path) -> Path | None:
    return next((path for path in directory.iterdir() if name_key(path.name) == "dataset.json"), None)


def add_label_tables(listing: Listing, paths: Sequence[Path]) -> None:
    """Take the classes from ITK-SNAP's label descriptions, which must agree with each other."""
    for path in paths:
        try:
            for value, name in read_itk_snap_table(path).items():
                if name_key(first_name := listing.class_names.setdefault(value, name)) != name_key(name):
                    cause = f"calls the value {value} {name!r}, which another label description calls {first_name!r}"
                    raise InputError(path, cause, "Keep one description for the whole dataset")
        except InputError as problem:
            listing.problems.append(problem)
        listing.declared_values = set(listing.class_names)


def add_description(listing: Listing, path: Path) -> None:
    """Take the class names and the modality from a JSON file that has them."""
    try:
        data = read_json(path)
    except InputError as problem:
        listing.problems.append(problem)
        return
    fields = (
        {name_key(key): value for key, value in data.items() if isinstance(value, dict)}
        if isinstance(data, dict)
        else {}
    )
    channels = [str(name) for name in fields.get("channel_names", fields.get("modality", {})).values()]
    if len(channels) > 1:
        cause = f"describes {len(channels)} channels ({', '.join(channels)}), but a scan must have one"
        # Every further channel would also be listed as a scan without a label.
        listing.problems = [InputError(path, cause, "Keep one channel, in this file and among the scans")]
    listing.modality = channels[0] if channels else None
    if labels := fields.get("labels", {}):
        listing.class_names, listing.declared_values = {}, set()
    for key, value in labels.items():
        # nnU-Net 2 maps names to values, or to lists of them for regions. The others map values to names.
        number, name = (key, value) if key.isdecimal() and isinstance(value, str) else (value, key)
        number = str(number).strip("[]")
        values = {int(digits) for digits in re.findall(r"\d+", number)} - {0}
        listing.declared_values = values | (listing.declared_values or set())
        if name == "ignore":
            cause = f"marks the value {number} as 'ignore', which would be learnt as a class"
            listing.problems.append(InputError(path, cause, "Label those voxels and remove the entry"))
        elif number.isdecimal() and int(number):
            listing.class_names[int(number)] = name
