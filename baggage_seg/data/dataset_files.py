"""Sort the files of a dataset's directory into volumes, class tables and possible labels that cannot be read."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from baggage_seg.data.label_tables import is_itk_snap_table
from baggage_seg.data.names import name_key
from baggage_seg.data.pairing import looks_like_label
from baggage_seg.data.scan_index import Folders, Found
from baggage_seg.data.unread_labels import UnreadLabel, classify_other_file, list_other_files
from baggage_seg.errors import InputError
from baggage_seg.io import find_scans
from baggage_seg.io.checks import blaming
from baggage_seg.io.names import known_suffix

ROLE_FOLDER = re.compile(
    r"(?:(?P<scan>image|scan|img)|label|labelmap|mask|seg|segmentation|annotation|gt|ground[-_ ]?truth)s?"
    r"(?P<part>tr|ts|va|val)?"
)


@dataclass
class DatasetFiles:
    volumes: list[Found] = field(default_factory=list)
    unread: list[tuple[UnreadLabel, Folders]] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)


def get_role(directories: Folders) -> tuple[int, re.Match[str]] | None:
    """The index and match of the innermost directory that is named like ``images`` or ``labels``."""
    matches = ((depth, ROLE_FOLDER.fullmatch(directories[depth])) for depth in reversed(range(len(directories))))
    return next(((depth, match) for depth, match in matches if match), None)


def is_in_label_directory(directories: Folders) -> bool:
    return (role := get_role(directories)) is not None and not role[1]["scan"]


def list_dataset_files(source: Path, *, only_labels: bool = False) -> DatasetFiles:
    """``only_labels`` says that ``source`` is itself a directory of labels."""

    def get_directories(path: Path) -> Folders:
        return tuple(map(name_key, path.relative_to(source).parts[:-1]))

    def classify_file(path: Path) -> UnreadLabel | None:
        in_labels = only_labels or is_in_label_directory(get_directories(path))
        return classify_other_file(path, has_label_path=in_labels or looks_like_label(Path(path.stem)))

    files = DatasetFiles()
    volumes = [
        path for path in find_scans(source) if known_suffix(path) or path.is_dir() or not _is_label(classify_file(path))
    ]
    for path in volumes:
        directories = get_directories(path)
        in_labels = only_labels or is_in_label_directory(directories)
        if in_labels and path.parent.name == "original" and path.parent.parent.name == "labels":
            problem = InputError(path, "is a MONAI Label prediction that was never submitted", "Submit it as final")
            files.unread.append((UnreadLabel(path, problem, is_sidecar=True), directories))
        else:
            files.volumes.append((path, directories))
    with blaming(source):
        for path in list_other_files(source, volumes):
            if is_itk_snap_table(path):
                files.tables.append(path)
            elif unread := classify_file(path):
                files.unread.append((unread, get_directories(path)))
    return files


def _is_label(unread: UnreadLabel | None) -> bool:
    return unread is not None and not unread.is_sidecar
