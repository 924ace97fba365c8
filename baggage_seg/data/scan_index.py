"""Find the scan that a label file belongs to, by their names and directories."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from baggage_seg.data.names import name_key
from baggage_seg.io import scan_name

LABEL_SUFFIX = re.compile(r"(?:^|[-_. ]+)(label|seg(?:mentation)?|mask|gt)s?([-_. ]?\d+)?$", re.IGNORECASE)
LABEL_PREFIX = re.compile(r"^(label|seg(?:mentation)?|mask)s?[-_. ]+")
SCAN_SUFFIX = re.compile(r"[-_. ](0000|image|img|scan|ct)$")
SCAN_WORD = re.compile(r"^(image|img|scan|volume)[-_. ]?(?=\d+$)")
GENERIC_SCAN_NAME = re.compile(r"ct|mri?|image|imaging|img|scan|volume|dicom")

Folders = tuple[str, ...]
Found = tuple[Path, Folders]  # a file and the name keys of the folders above it, without "images" or "labels"


class ScanIndex:
    """Scans by name under every folder above them, so that a look-up takes the same time in any dataset."""

    def __init__(self, scans: Sequence[Found]) -> None:
        self._in: dict[tuple[str, Folders], list[Path]] = defaultdict(list)
        self._under: dict[tuple[str, Folders], list[Path]] = defaultdict(list)
        self._aliased: dict[tuple[str, Folders], list[Path]] = defaultdict(list)
        for scan, folders in scans:
            name = name_key(scan_name(scan))
            self._in[name, folders].append(scan)
            self._in["", folders].append(scan)  # for bag1/label.nii beside bag1/scan.nii
            for depth in range(len(folders) + 1):
                self._under[name, folders[:depth]].append(scan)
                # bag1_0000.nii and bag1/series2/ answer to "bag1", and img7.nii to "/7", which no file is called.
                for alias in {SCAN_SUFFIX.sub("", name), SCAN_WORD.sub("/", name), *folders[depth:]}:
                    self._aliased[alias, folders[:depth]].append(scan)

    def find_by_name(self, label: Path, directories: Folders, *, by_prefix: bool) -> list[Path]:
        """The scans that ``label`` is named after."""
        return self._find_nearest(list(_scan_names(label, by_prefix)), directories)

    def find_for_class_mask(self, label: Path, directories: Folders) -> list[Path]:
        """The scans that a label belongs to if its name is a class's: ``bag1_gun.nii``, or ``bag1/gun.nii``."""
        name = name_key(scan_name(label))
        prefixes = [name[: match.start()] for match in re.finditer(r"(?<=[^\W_])[-_. ]+(?=[^\W\d_])", name)]
        if scans := self._find_nearest(prefixes[::-1], directories):
            return scans
        for depth in reversed(range(len(directories))):
            if directories[depth] and (scans := self._find_nearest([directories[depth]], directories[:depth])):
                return scans if len(scans) == 1 and _may_be_class_mask(label, scans[0]) else []
        return []

    def _find_nearest(self, names: list[str], folders: Folders) -> list[Path]:
        """The scans nearest to ``folders`` that have the first of ``names`` in use."""
        above = [folders[:depth] for depth in range(len(folders), -1, -1)]
        for name in names:
            places = [(self._in, folders), *((table, at) for table in (self._under, self._aliased) for at in above)]
            for table, at in places:
                if scans := table.get((name, at)):
                    return scans
        return []


def _may_be_class_mask(label: Path, scan: Path) -> bool:
    """False for a label that seems named after a missing scan, such as ``bag2_label`` beside only ``bag1``."""
    label_pattern, scan_pattern = (re.sub(r"\d+", "#", name_key(scan_name(path))) for path in (label, scan))
    if "#" in scan_pattern and label_pattern.startswith(scan_pattern):
        return False
    is_segmentation = label_pattern.startswith("segmentation") or ".seg." in label.name.lower()
    has_generic_name = GENERIC_SCAN_NAME.fullmatch(scan_pattern) or scan_name(scan) == scan.parent.name
    return bool(label.parent != scan.parent or is_segmentation or has_generic_name)


def _scan_names(label: Path, by_prefix: bool) -> Iterator[str]:
    """What the label's scan may be called, longest first. A name never ends inside a word or a number."""
    name = name_key(scan_name(label))
    yield name
    suffix = LABEL_SUFFIX.search(name)
    if suffix:
        if suffix[2] and not suffix.start():
            yield "/" + suffix[2].lstrip("-_. ")
        yield name[: suffix.start()]
    if prefix := LABEL_PREFIX.match(name):
        yield name[prefix.end() :]
    if by_prefix and (last := name.rfind("label")) > 0:
        yield from (name[:end] for end in range(last, 0, -1) if end == last or not name[end].isalnum())
