"""Judge scan files and write their results."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from baggage_seg import __version__, ranks
from baggage_seg.data.documents import Document
from baggage_seg.errors import InputError
from baggage_seg.io import Volume, as_volume, write_json, write_volume
from baggage_seg.io.atomic import writing
from baggage_seg.io.mapped import create_changed_file_error, mapping_files
from baggage_seg.io.stamps import compute_digest, compute_revision
from baggage_seg.io.surfaces import MeshFormat, write_mesh
from baggage_seg.memory import give_back
from baggage_seg.pipeline.jobs import RESULT_FORMAT, Job, read_result, reserve_job
from baggage_seg.pipeline.model import Model
from baggage_seg.pipeline.result_files import (
    Result,
    Stage,
    create_foreign_file_error,
    find_owned_files,
    invalidate_result,
    remove_index,
    update_index,
    write_failure,
)
from baggage_seg.pipeline.segmentation import Segmentation, get_timestamp


class Outputs(Document):
    """What each scan gets besides its mask and its result."""

    mesh: MeshFormat | None = None
    probabilities: bool = False
    slicer: bool = False
    tdr: bool = False
    report: bool = False

    def files(self, job: Job) -> dict[str, Path]:
        return {key: path for key, path in job.paths(self.mesh or "").items() if getattr(self, key, True)}


@dataclass
class Batch:
    """One bad scan stops no other: it gets the verdict ``error``, and its problem is kept in ``problems``."""

    model: Model
    outputs: Outputs = field(default_factory=Outputs)
    dense: bool = False
    spacing: tuple[float, ...] | None = None
    problems: list[InputError] = field(default_factory=list)
    _removed_indexes: set[Path] = field(default_factory=set, init=False, repr=False)

    def run(self, jobs: Sequence[Job], *, print_errors: bool = True) -> list[InputError]:
        """Share the jobs out among the ranks, and print a line for each. Returns the problems of all."""
        for planned_job in jobs[ranks.rank() :: ranks.size()]:
            with reserve_job(planned_job) as job:
                failed = (result := self(job))["verdict"] == "error"
            if print_errors or not failed:
                print(headline(job, result) + "\n", end="", file=sys.stderr if failed else sys.stdout, flush=True)
        problems = [problem for own in ranks.gather(self.problems) for problem in own]
        self._removed_indexes.update(*ranks.gather(self._removed_indexes))
        try:
            ranks.once(lambda: [self.write_index(folder) for folder in {job.out for job in jobs}])
        except InputError as problem:
            problems.append(problem)
            if print_errors:
                print(f"error: {problem}", file=sys.stderr)
        return problems

    def write_index(self, folder: Path) -> Path | None:
        """An index that an earlier run wrote is kept current, even without ``outputs.report``."""
        return update_index(folder, create=self.outputs.report or folder in self._removed_indexes)

    def read(self, scan: Path) -> Volume:
        return as_volume(scan, spacing=self.spacing)

    def __call__(self, job: Job, read: Callable[[], Volume] | None = None, **facts: str) -> Result:
        """The job's result. One that this model already made from these very files is not made again.

        ``read`` gives a scan that was read ahead, and ``facts`` go into the result.
        """
        record = {"format": RESULT_FORMAT, "scan": str(job.scan.absolute()), "verdict": "error", **facts}
        record |= {"model_name": self.model.name, "model_digest": self.model.digest, "time": get_timestamp()}
        try:
            return self._update_result(job, record, read, facts)
        except InputError as problem:
            self.problems.append(problem.detached())
            return record | {"error": str(problem)}
        finally:
            give_back()

    def _update_result(
        self, job: Job, record: Result, read_ahead: Callable[[], Volume] | None, facts: dict[str, str]
    ) -> Result:
        inferer = {key: getattr(value, "__name__", repr(value)) for key, value in vars(self.model.inferer).items()}
        settings = f"{__version__} {self.model.identity} {self.dense} {self.spacing} {self.outputs} {inferer} {facts}"
        revision, files = compute_revision(job.scan), self.outputs.files(job)
        made_from = compute_digest((revision, settings))
        with writing(job.result_path):
            earlier = read_result(job.result_path)
            if earlier and earlier.get("made_from") == made_from and all(path.is_file() for path in files.values()):
                return earlier
            if not earlier and job.result_path.exists():
                raise create_foreign_file_error(job.result_path)
            owned_files = find_owned_files(job, earlier)
            foreign_files = [path for path in files.values() if path not in owned_files and path.exists()]
        files = {key: path for key, path in files.items() if path not in foreign_files}
        read = read_ahead or (lambda: self.read(job.scan))
        stage: Stage = "write"
        volume: Volume | None
        try:
            try:
                invalidate_result(job, record, owned_files, set(files.values()))
            finally:
                if earlier and remove_index(job.out):
                    self._removed_indexes.add(job.out)
            if foreign_files:
                raise create_foreign_file_error(foreign_files[0])
            with mapping_files() as verify_mappings:
                stage = "read"
                volume = read()
                stage = "segment"
                found = self.model.segment_volume(volume, job.scan, dense=self.dense)
                stage = "write"
                verify_mappings()
                if not read_ahead and compute_revision(job.scan) != revision:
                    raise create_changed_file_error(job.scan)
                self._write(found, job, files)
            result = record | {key: path.name for key, path in files.items()} | found.summary()
            write_json(result := result | {"made_from": made_from}, job.result_path)
            return result
        except Exception as error:  # not even a fault of ours may stop the other scans
            problem = _as_problem(job, error).detached()
        with mapping_files():
            volume = None  # read again: the first array may map a file, and its mapping_files block has ended
            if stage == "segment" and "report" in files:
                with suppress(InputError):
                    volume = read()
            write_failure(job, files, record | {"error": str(problem)}, problem, stage, volume)
        raise problem

    def _write(self, found: Segmentation, job: Job, files: dict[str, Path]) -> None:
        writers: dict[str, Callable[[Path], None]] = {
            "mask": lambda path: write_volume(found.volume, path),
            "probabilities": lambda path: write_volume(found.probabilities(), path),
            "mesh": lambda path: write_mesh(found.mesh(), path),
            "slicer": found.write_slicer,
            "tdr": lambda path: found.write_tdr(path, job.scan),
            "report": lambda path: found.write_report(path, job.name),
        }
        for key, path in files.items():
            writers[key](path)


def _as_problem(job: Job, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return InputError(job.scan, "does not fit in memory", "Use a machine with more")
    return InputError(job.scan, f"could not be judged ({error!r:.200})", "Please report this fault")


def headline(job: Job, result: Result) -> str:
    if result["verdict"] == "error":
        return f"error: {result['error']}"
    count = len(result["objects"])
    return f"{job.name}: {result['verdict']}, {count} object{'s' * (count != 1)}, {result['seconds']:.2f} s"
