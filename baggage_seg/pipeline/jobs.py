"""Which scans a batch holds, and a name for each one's results that no other scan's results have."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from baggage_seg.data.label_filter import exclude_labels
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError
from baggage_seg.io import find_scans, mask_suffix, scan_name
from baggage_seg.io.atomic import hold_lock
from baggage_seg.pipeline.result_names import (
    compute_directory_depth,
    generate_numbered_names,
    is_derived_name,
    normalize_path,
    qualify_name,
)

MASK, PROBABILITIES = "_mask", "_probability"
RESULT_FORMAT = "baggage_seg result 1"
PENDING_SUFFIXES = "pending_suffixes"  # key of an interrupted result: the outputs that may exist beside it


@dataclass(frozen=True)
class Job:
    """If ``is_renamable``, the job takes another name rather than replace the result of another scan."""

    scan: Path
    out: Path
    name: str
    is_renamable: bool = False

    @property
    def mask_path(self) -> Path:
        return self.paths()["mask"]

    @property
    def result_path(self) -> Path:
        return self.out / f"{self.name}.json"

    def paths(self, mesh: str = "stl") -> dict[str, Path]:
        """Every file that it can have besides its result, by its key in that."""
        page = "_report.html" if self.name.casefold() == "index" else ".html"  # that name is the batch's
        ends = {"mask": MASK + mask_suffix(self.scan), "probabilities": PROBABILITIES + mask_suffix(self.scan)}
        ends |= {"mesh": f"_mesh.{mesh}", "slicer": ".seg.nrrd", "tdr": "_tdr.dcs", "report": page}
        return {key: self.out / f"{self.name}{end}" for key, end in ends.items()}


def read_result(path: Path) -> dict[str, Any] | None:
    """The result in a file, if the file is one of ours."""
    try:
        result = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    return result if isinstance(result, dict) and result.get("format") == RESULT_FORMAT else None


def results_in(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """By name."""
    return ((path.stem, result) for path in folder.glob("[!.]*.json") if (result := read_result(path)))


def is_our_output(path: Path) -> bool:
    name = scan_name(path)
    owners = {name, name.removesuffix(MASK), name.removesuffix(PROBABILITIES)}
    results = {owner: read_result(path.with_name(f"{owner}.json")) or {} for owner in owners if owner}
    return any(
        path.name in map(result.get, ("mask", "probabilities", "slicer"))
        or path.name.removeprefix(owner) in result.get(PENDING_SUFFIXES, ())
        for owner, result in results.items()
    )


def _scans_in(folder: Path) -> list[Path]:
    """All but our own results and a dataset's labels."""
    return exclude_labels(folder, [scan for scan in find_scans(folder) if not is_our_output(scan)])


def find_other_owner(job: Job) -> Path | None:
    """The scan whose result has the job's name, unless that is the job's own."""
    owner = Path((read_result(job.result_path) or {}).get("scan", job.scan))
    return None if owner == job.scan or owner.resolve() == job.scan.resolve() else owner


@contextmanager
def reserve_first_job(candidates: Iterable[Job], is_available: Callable[[Job], bool]) -> Iterator[Job]:
    """Yield the first available candidate, while no other process can write results under its name."""
    for job in candidates:
        with hold_lock(job.out, name_key(job.result_path.name)):
            if is_available(job):
                yield job
                return


def reserve_job(job: Job) -> AbstractContextManager[Job]:
    """Reserve ``job``, under another name if a concurrent process has taken its own since ``find_jobs``."""

    def generate_candidates() -> Iterator[Job]:
        yield job
        depth = compute_directory_depth([job.scan, find_other_owner(job) or job.scan])
        yield from (replace(job, name=name) for name in generate_numbered_names(qualify_name(job.scan, depth)))

    return reserve_first_job(generate_candidates(), lambda choice: not (job.is_renamable and find_other_owner(choice)))


def _find_earlier_names(output_directory: Path, scan_name_keys: Container[str]) -> dict[Path, list[str]]:
    """The names of the results of ``segment`` for scans with one of these names, by scan."""
    names = defaultdict(list)
    for path in sorted(output_directory.glob("[!.]*.json")):
        result = read_result(path) if is_derived_name(path.stem, scan_name_keys) else None
        if result and "scan" in result and "id" not in result:  # those with an id are the history of watch
            names[normalize_path(result["scan"])].append(path.stem)
    return names


def _assign_names(scans: dict[Path, Path], output_directory: Path) -> list[Job]:
    """``scans`` maps normalised paths to given ones. A scan keeps its earlier names, so no old result stays behind."""
    groups: dict[str, list[Path]] = defaultdict(list)
    for path in scans:
        groups[name_key(scan_name(path))].append(path)
    earlier_names, earlier_groups = _find_earlier_names(output_directory, groups), defaultdict(list)
    for path in earlier_names:
        earlier_groups[name_key(scan_name(path))].append(path)
    names = {path: earlier_names[path] for path in scans if path in earlier_names}
    used_keys = {name_key(name) for own_names in names.values() for name in own_names}
    numbered_names: dict[str, Iterator[str]] = {}  # shared between scans, so that no number is tried twice

    def is_available(path: Path, name: str) -> bool:
        return name_key(name) not in used_keys and not find_other_owner(Job(path, output_directory, name))

    for key, group in sorted(groups.items(), key=lambda item: len(item[1]) > 1):  # unique names have priority
        depth = compute_directory_depth(group + earlier_groups[key])
        for path in group:
            if path in names:
                continue
            if len(group) > 1 or not is_available(path, name := scan_name(path)):
                qualified = qualify_name(path, depth)
                choices = numbered_names.setdefault(qualified, generate_numbered_names(qualified))
                name = next(choice for choice in choices if is_available(path, choice))
            names[path] = [name]
            used_keys.add(name_key(name))
    return [
        Job(scan, output_directory, name, is_renamable=True) for path, scan in scans.items() for name in names[path]
    ]


def find_jobs(sources: Iterable[str | Path], out: str | Path) -> tuple[list[Job], list[InputError]]:
    """A job for each scan that is named or lies in a named folder, and an error for each source without any."""
    scans: dict[Path, Path] = {}
    problems = []
    for source in map(Path, sources):
        try:
            if not source.exists():
                raise InputError(source, "does not exist", "Check the path")
            found = _scans_in(source) if source.is_dir() else [source]
            if not found:
                raise InputError(source, "holds no scans", "Give scan files, or a folder of them")
            scans.update((normalize_path(scan), scan) for scan in found)
        except InputError as problem:
            problems.append(problem)
    return _assign_names(scans, Path(out)), problems
