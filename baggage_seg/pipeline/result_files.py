"""Replace a scan's result so that neither a crash nor a full disk leaves an outdated verdict."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io import Volume, write_json
from baggage_seg.io.atomic import hold_lock, writing
from baggage_seg.io.surfaces import MeshFormat
from baggage_seg.pipeline.jobs import PENDING_SUFFIXES, Job, results_in
from baggage_seg.report.judged import Judged

Result = dict[str, Any]
Stage = Literal["read", "segment", "write"]
INDEX_PAGE = "index.html"


def create_foreign_file_error(path: Path) -> InputError:
    return InputError(path, "exists and is no result of ours", "Choose another output folder")


def find_owned_files(job: Job, earlier: Result | None) -> set[Path]:
    """The output files that the ``earlier`` result names, or that its interrupted run may have written."""
    if not earlier:
        return set()
    return {
        path
        for mesh in get_args(MeshFormat)
        for key, path in job.paths(mesh).items()
        if earlier.get(key) == path.name or path.name.removeprefix(job.name) in earlier.get(PENDING_SUFFIXES, ())
    }


def invalidate_result(job: Job, record: Result, owned_files: set[Path], planned_files: set[Path]) -> None:
    """Replace the result by the error ``record``, or delete it if that cannot be written. Delete ``owned_files``."""
    suffixes = sorted(path.name.removeprefix(job.name) for path in owned_files | planned_files)
    with writing(job.result_path):
        try:
            write_json(record | {"error": "the run was interrupted", PENDING_SUFFIXES: suffixes}, job.result_path)
        except InputError:
            job.result_path.unlink(missing_ok=True)
            raise
        finally:
            for path in owned_files:
                path.unlink(missing_ok=True)


def write_failure(
    job: Job, files: dict[str, Path], record: Result, problem: InputError, stage: Stage, volume: Volume | None
) -> None:
    """Write the error ``record``, an aborted TDR and a page, which shows ``volume``. Delete the other ``files``."""
    for path in files.values():
        with suppress(OSError):
            path.unlink()
    try:
        if "tdr" in files:
            from baggage_seg.report.abort_reasons import select_abort_reason
            from baggage_seg.report.tdr import write_tdr

            model = record["model_name"], record["model_digest"]
            write_tdr(files["tdr"], job.scan, None, model=model, abort_reason=select_abort_reason(problem, stage))
        if "report" in files:
            _write_failure_page(files["report"], job.name, record, volume)
    finally:
        write_json(record | {key: path.name for key, path in files.items() if path.is_file()}, job.result_path)


def _write_failure_page(path: Path, name: str, record: Result, volume: Volume | None) -> None:
    from baggage_seg.report.pages import write_report

    if volume:
        empty_mask = np.broadcast_to(np.uint8(0), volume.array.shape)
        with suppress(Exception):  # a rejected scan can hold any values; without pictures it still needs its page
            return write_report(path, name, record, Judged(volume, empty_mask, [], None))
    return write_report(path, name, record, None)


def remove_index(output_directory: Path) -> bool:
    """Delete the directory's index page, unless it is the user's own. Returns whether there was one."""
    with hold_lock(output_directory, INDEX_PAGE), writing(output_directory / INDEX_PAGE):
        if has_index := _has_index(output_directory):
            (output_directory / INDEX_PAGE).unlink()
    return has_index


def update_index(output_directory: Path, *, create: bool) -> Path | None:
    """List the directory's results in its index page, if it has one or ``create`` is set."""
    path = output_directory / INDEX_PAGE
    if not (create or path.exists()):
        return None
    from baggage_seg.report.pages import write_index

    with hold_lock(output_directory, INDEX_PAGE), writing(path):
        if path.exists() and not _has_index(output_directory):
            if create:
                raise InputError(path, "exists and is no index of ours", "Move it, or choose another output folder")
            return None
        try:
            write_index(path, results_in(output_directory))
        except InputError:
            path.unlink(missing_ok=True)
            raise
    return path


def _has_index(output_directory: Path) -> bool:
    if not (path := output_directory / INDEX_PAGE).is_file():
        return False
    from baggage_seg.report.pages import SIGNATURE

    return SIGNATURE.encode() in path.read_bytes()
