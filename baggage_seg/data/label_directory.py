"""A plain directory of labels or predicted masks, which holds no scans to pair them with."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from baggage_seg.data.cases import Case, Listing
from baggage_seg.data.class_masks import name_class_masks
from baggage_seg.data.dataset_files import ROLE_FOLDER, list_dataset_files
from baggage_seg.data.decathlon import add_description, add_label_tables, find_description
from baggage_seg.data.names import name_key
from baggage_seg.data.pairing import report_unread_labels, rival_labels
from baggage_seg.data.scan_index import LABEL_SUFFIX, ScanIndex
from baggage_seg.io import scan_name

LABEL_DIRECTORY = "label directory"


def list_label_directory(source: Path, scan_names: Sequence[str] = ()) -> Listing:
    """Each case's ``image`` is only a name: one of ``scan_names`` if a label's path holds it, else the label's own."""
    files, listing = list_dataset_files(source, only_labels=True), Listing(layout=LABEL_DIRECTORY)
    index = ScanIndex([(Path(name), ()) for name in scan_names])
    name_counts = Counter(name_key(scan_name(path)) for path, _ in files.volumes)
    labels_by_key, names, class_masks = defaultdict(list), {}, set()
    for label, directories in files.volumes:
        own_name = scan_name(label)
        name = LABEL_SUFFIX.sub("", own_name) or (get_case_directory(label) if own_name.isalpha() else own_name)
        qualified_label = Path(f"{label.absolute().parent.name}_{label.name}")  # as segment names scans that are alike
        owners = index.find_by_name(qualified_label, (), by_prefix=False) if directories else []
        if len(owners := owners or index.find_by_name(label, (), by_prefix=True)) != 1:
            if len(owners := index.find_for_class_mask(label, directories)) == 1:
                class_masks.add(label)
            elif name_counts[name_key(own_name)] > 1 and not any(map(str.isdigit, own_name)) and directories:
                name = get_case_directory(label)  # a class mask of a scan that is not among scan_names
        name = owners[0].name if len(owners) == 1 else name
        labels_by_key[name_key(name)].append(label)
        names[name_key(name)] = name
    listing.cases = [Case(names[key], Path(names[key]), tuple(labels)) for key, labels in labels_by_key.items()]
    listing.problems = [problem for case in listing.cases if (problem := rival_labels(case.labels, class_masks))]
    labels_by_scan = {Path(name): labels_by_key.get(name_key(name), []) for name in scan_names}
    has_clean_scans = not all(labels_by_scan.values()) or not listing.cases
    report_unread_labels(listing, files.unread, index, labels_by_scan, has_clean_scans=has_clean_scans)
    add_label_tables(listing, files.tables)
    if description := find_description(source):
        add_description(listing, description)
    name_class_masks(listing)
    return listing


def get_case_directory(label: Path) -> str:
    """The name of the label's directory, or of the one above if that is named like ``labels``."""
    directory = label.absolute().parent
    return (directory.parent if ROLE_FOLDER.fullmatch(name_key(directory.name)) else directory).name
