"""Leave a dataset's labels out of the files that are to be segmented."""

from pathlib import Path

from baggage_seg.data.dataset_files import ROLE_FOLDER
from baggage_seg.data.layouts import find_label_files
from baggage_seg.data.names import name_key


def exclude_labels(directory: Path, files: list[Path]) -> list[Path]:
    """``files`` without those that ``prepare`` pairs with a scan, or that lie in a directory of labels beside scans.

    A file that is only named like a label stays, since it may be a scan.
    """
    label_roots = {path: _find_label_root(directory, path) for path in files}
    scan_parents = {parent for path, root in label_roots.items() if root is None for parent in path.parents}
    labels = {path for path, root in label_roots.items() if root and root.parent in scan_parents and path != directory}
    labels |= find_label_files(directory)
    return [path for path in files if path not in labels]


def _find_label_root(directory: Path, path: Path) -> Path | None:
    """The innermost part of ``path`` below ``directory`` that is named like ``labels``, unless ``images`` is nearer."""
    parts = path.relative_to(directory).parts
    for depth in reversed(range(len(parts))):
        if role := ROLE_FOLDER.fullmatch(name_key(parts[depth])):
            return None if role["scan"] else directory.joinpath(*parts[: depth + 1])
    return None
