"""Files that may be labels but that no reader takes. Beside one, no scan counts as clean."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from baggage_seg.errors import InputError
from baggage_seg.io import source_files
from baggage_seg.io.checks import blaming
from baggage_seg.io.formats import format_of

DICOM_LABEL_MODALITIES = {"RTSTRUCT": "a DICOM RTSTRUCT", "SEG": "a DICOM SEG"}
ANNOTATION_SUFFIXES = (".roi", ".voi", ".mrk.json", ".fcsv", ".vtm", ".mitk", ".mrb", ".mitklabel.json")
SIDECAR_SUFFIXES = {
    *(".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".csv", ".tsv", ".xlsx", ".pdf", ".docx", ".html", ".log"),
    *(".png", ".jpg", ".jpeg", ".db", ".ini", ".ctbl", ".label", ".mrml", ".itksnap", ".py", ".sh", ".ipynb", ""),
}
CONVERT = "Convert it to a label map in NIfTI, NRRD or MetaImage, or move it out of the dataset"


@dataclass(frozen=True)
class UnreadLabel:
    """A sidecar, such as a text file, may be a label only if it is named after a scan that has no other."""

    path: Path
    problem: InputError
    is_sidecar: bool = False
    has_unknown_format: bool = False


def list_other_files(directory: Path, volumes: Iterable[Path]) -> Iterator[Path]:
    """The visible files under ``directory`` that are neither among ``volumes`` nor their data files or slices."""
    known = {file for volume in volumes for file in (volume, *source_files(volume))}
    visited = set()
    for parent, directories, files in directory.walk(follow_symlinks=True):
        if (target := parent.resolve()) in visited:
            directories.clear()
            continue
        visited.add(target)
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        yield from (parent / name for name in sorted(files) if name[0] not in ".~" and parent / name not in known)


def classify_other_file(path: Path, *, has_label_path: bool) -> UnreadLabel | None:
    """None if the file is no label. ``has_label_path`` is true if its name or its directory's is a label's."""
    if kind := DICOM_LABEL_MODALITIES.get(_read_dicom_modality(path)):
        return UnreadLabel(path, InputError(path, f"is {kind}, which cannot be read as a label", CONVERT))
    is_annotation = path.name.lower().endswith(ANNOTATION_SUFFIXES)
    if not (has_label_path or is_annotation):
        return None
    problem = InputError(path, "may be a label, but is in no format that can be read", CONVERT)
    is_sidecar = not is_annotation and path.suffix.lower() in SIDECAR_SUFFIXES
    return UnreadLabel(path, problem, is_sidecar, has_unknown_format=not is_annotation)


def _read_dicom_modality(path: Path) -> str:
    with suppress(InputError), blaming(path):
        if format_of(path) == "dicom":
            from baggage_seg.io.dicom_header import read_header  # pydicom is slow to import

            file = read_header(path)
            by_class = {"RT Structure Set Storage": "RTSTRUCT", "Segmentation Storage": "SEG"}
            return by_class.get(file.sop_class.name) or str(file.header.get("Modality"))
    return ""
