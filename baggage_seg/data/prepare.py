"""Check a user's dataset, plan for it and store it."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from tqdm import tqdm

from baggage_seg import ranks
from baggage_seg.data.cases import Case, Listing, read_case
from baggage_seg.data.class_plan import build_classes, count_class, remap_fingerprint
from baggage_seg.data.class_values import ClassTable, LabelClasses, build_class_table
from baggage_seg.data.documents import Document
from baggage_seg.data.fingerprint import Fingerprint, sample_content, take_fingerprint
from baggage_seg.data.label_files import remap_values
from baggage_seg.data.label_tables import find_slicer_table
from baggage_seg.data.layouts import find_cases
from baggage_seg.data.modalities import check_modalities
from baggage_seg.data.plan import PLAN_FILE, Plan
from baggage_seg.data.planning import make_plan
from baggage_seg.data.splits import split_cases
from baggage_seg.data.store import INDEX_FILE, Index, Layout, Store, is_store, verify_case, write_case
from baggage_seg.data.subjects import group_subjects, read_subject_id
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.io import Volume
from baggage_seg.io.stamps import stamp

logger = logging.getLogger(__name__)
CHECK_FILE = "check.json"
MEASURED_FILE = "plan.measured.json"
MAX_WORKERS = 8  # each holds a scan and its label


class Check(Document):
    """The cached result of reading a case. One of another ``version`` is made again."""

    version: Literal[2]
    sources: str
    fingerprint: Fingerprint
    subject_id: str | None


@dataclass(frozen=True)
class Preparation:
    """How to read and split a dataset.

    Args:
        unlabelled_clean: Take scans without a label as holding no object.
        groups: A regular expression over case names, or a CSV file of names and groups. No group is in two splits.
        plan: Used in place of a measured plan.
        on_checked: Gets each case's folder, scan and label when it is first read.
    """

    unlabelled_clean: bool = False
    groups: str | None = None
    validation: float = 0.1
    test: float = 0.1
    seed: int = 0
    plan: Plan | None = None
    on_checked: Callable[[Path, Volume, np.ndarray], None] | None = field(default=None, repr=False)


def _sources(case: Case) -> str:
    tables = filter(None, map(find_slicer_table, case.labels))
    return stamp([case.image, *case.labels, *tables], ascii(case.label_classes) if case.label_classes else "")


def _each[T](cases: Sequence[Case], job: Callable[[Case], T], title: str) -> tuple[dict[str, T], list[InputError]]:
    def attempt(case: Case) -> T | InputError:
        try:
            return job(case)
        except InputError as error:
            return error.detached()

    def on_threads(share: Sequence[Case]) -> list[T | InputError]:
        threads = ThreadPoolExecutor(min(torch.get_num_threads(), os.cpu_count() or 1, MAX_WORKERS))
        try:
            return list(tqdm(threads.map(attempt, share), title, len(share), unit="scan", disable=None))
        finally:
            threads.shutdown(cancel_futures=True)

    results = ranks.shared(on_threads, cases)
    done = {
        case.name: result for case, result in zip(cases, results, strict=True) if not isinstance(result, InputError)
    }
    return done, [result for result in results if isinstance(result, InputError)]


def _check(case: Case, folder: Path, options: Preparation) -> Check:
    sources = _sources(case)
    with suppress(InputError):  # a missing or damaged record is simply made again
        if (earlier := Check.read(folder / CHECK_FILE)).sources == sources:
            return earlier
    scan, label, names = read_case(case)
    if (sample := sample_content(scan.array)).min() == sample.max():
        raise InputError(
            case.image, f"is constant, with the value {sample.min():g}", "Export it again, or leave it out"
        )
    fingerprint = take_fingerprint(scan, label, names)
    check = Check(version=2, sources=sources, fingerprint=fingerprint, subject_id=read_subject_id(case.image))
    if options.on_checked:
        options.on_checked(folder, scan, label)
    check.write(folder / CHECK_FILE)
    return check


def _store(case: Case, folder: Path, plan: Plan, sources: str, mapping: Mapping[int, int]) -> list[int]:
    """``mapping`` takes the values of the case's labels to the dataset's."""
    sources += "".join(f" {old}:{new}" for old, new in sorted(mapping.items()) if old != new)
    with suppress(InputError):
        record = verify_case(folder)
        if record.checksum and (record.sources, record.layout) == (sources, Layout.of(plan)):
            return record.shape
    scan, label, _ = read_case(case)
    return write_case(folder, scan, remap_values(label, mapping), plan, sources).shape


def _claim(source: Path, out: Path, listing: Listing) -> None:
    inputs = [source, *(path for case in listing.cases for path in (case.image, *case.labels))]
    if any(path.resolve().is_relative_to(out.resolve()) for path in inputs):
        raise InputError(out, "holds the scans to be prepared", "Choose a new folder for the prepared data")
    if is_store(out):
        Index.read(out / INDEX_FILE)  # refuses a later format
    elif out.is_file() or (out.is_dir() and any(not entry.name.startswith(".") for entry in out.iterdir())):
        raise InputError(out, "exists and is no prepared dataset", "Choose a new or empty folder")
    else:
        Index().write(out / INDEX_FILE)


def _read_stored_plans(out: Path) -> list[Plan]:
    """The measured plan, if there is one, and then the plan that the user edited. Empty if there was no edit."""
    path, original = out / PLAN_FILE, out / MEASURED_FILE
    if not path.is_file():
        return []
    plans = [Plan.read(file) for file in (original, path) if file.is_file()]
    return [] if plans == [plans[0]] * 2 else plans


def _plan(out: Path, measured: Plan) -> Plan:
    """The plan in the folder if the user edited it, and the measured one otherwise."""
    path, original = out / PLAN_FILE, out / MEASURED_FILE
    if stored_plans := _read_stored_plans(out):
        return stored_plans[-1]
    path.unlink(missing_ok=True)
    measured.write(original)
    measured.write(path)
    return measured


def _number_classes(listing: Listing, checks: Mapping[str, Check], plans: Sequence[Plan]) -> ClassTable:
    """One mapping for each of ``checks``. A class that one of ``plans`` names keeps its value there."""
    sources = {case.name: (*case.labels, case.image)[0] for case in listing.cases}
    labels = [
        LabelClasses(sources[name], check.fingerprint.voxels.keys(), check.fingerprint.class_names)
        for name, check in checks.items()
    ]
    return build_class_table(
        labels,
        dataset_names=listing.class_names,
        declared_values=listing.declared_values,
        planned_names={entry.values[0]: entry.name for plan in reversed(plans) for entry in plan.classes},
    )


def _collect_subject_keys(checks: Mapping[str, Check]) -> dict[str, list[str]]:
    keys = {name: [f"its voxels (digest {check.fingerprint.content_digest})"] for name, check in checks.items()}
    subject_ids = {name: check.subject_id for name, check in checks.items() if check.subject_id}
    if len(set(subject_ids.values())) > 1:  # anonymisers give all scans one ID
        for name, subject_id in subject_ids.items():
            keys[name].append(f"its DICOM PatientID (digest {subject_id})")
    return keys


def _misfits(case: Case, fingerprint: Fingerprint, plan: Plan, names: Mapping[int, str]) -> list[InputError]:
    if unknown := [value for value in fingerprint.voxels if not plan.class_numbers[value]]:
        values = str(unknown) + "".join(f" ({value} is {names[value]!r})" for value in unknown if value in names)
        return [InputError(case.labels[0], f"holds values {values}, which are in no class", f"Add them to {PLAN_FILE}")]
    if cause := plan.intensity.outlier(fingerprint.levels):
        return [InputError(case.image, cause, "Export it in the same units as the others, or leave it out")]
    if cause := plan.spacing_objection(fingerprint.shape, fingerprint.spacing or plan.spacing):
        return [InputError(case.image, cause, "Correct its header, or leave it out")]
    return []


def prepare(source: Path, out: Path, options: Preparation | None = None) -> Store:
    """Raises ``InputErrors`` with every problem found. Run again, it does only what is missing or outdated."""
    options = options or Preparation()
    listing = ranks.once(lambda: find_cases(source, unlabelled_clean=options.unlabelled_clean, groups=options.groups))
    cases, folders = listing.cases, out / "cases"
    ranks.once(lambda: _claim(source, out, listing))
    checks, problems = _each(cases, lambda case: _check(case, folders / case.name, options), "Checking")
    for warning in listing.warnings if ranks.is_first() else ():
        logger.warning("warning: %s", warning)
    table = _number_classes(
        listing, checks, ranks.once(lambda: _read_stored_plans(out)) or [*filter(None, [options.plan])]
    )
    modalities = {name: check.fingerprint.modality for name, check in checks.items()}
    problems += table.problems + check_modalities(cases, modalities, listing.modality)
    if problems := listing.problems + problems:
        raise InputErrors(source, problems)
    cases, problems = group_subjects(cases, _collect_subject_keys(checks))
    if problems:
        raise InputErrors(source, problems)
    mappings = dict(zip(checks, table.mappings, strict=True))
    prints = {name: remap_fingerprint(check.fingerprint, mappings[name]) for name, check in checks.items()}
    positive = [bool(prints[case.name].voxels) for case in cases]
    splits = split_cases(cases, validation=options.validation, test=options.test, seed=options.seed, positive=positive)
    training = [prints[name] for name in splits["train"]]
    if not any(fingerprint.voxels for fingerprint in training):
        raise InputError(source, "has no labelled object to train on", "Add scans whose labels mark an object")
    classes = build_classes(list(prints.values()), table.names)
    modality = listing.modality or next(filter(None, modalities.values()), None)
    plan = ranks.once(lambda: _plan(out, options.plan or make_plan(training, classes, modality)))
    if problems := [problem for case in cases for problem in _misfits(case, prints[case.name], plan, table.names)]:
        raise InputErrors(source, problems)
    ranks.once(lambda: Index().write(out / INDEX_FILE))
    shapes, problems = _each(
        cases, lambda c: _store(c, folders / c.name, plan, checks[c.name].sources, mappings[c.name]), "Storing"
    )
    if problems:
        raise InputErrors(source, problems)
    groups = {case.name: case.group for case in cases if case.group}
    counts = [count_class(entry, prints, splits) for entry in plan.classes]
    index = Index(groups=groups, layout=Layout.of(plan), splits=splits, shapes=shapes, class_counts=counts)
    ranks.once(lambda: index.write(out / INDEX_FILE))
    return Store(out)
