"""Score a folder of masks against labels."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from baggage_seg import ranks
from baggage_seg.data.cases import Case, Listing
from baggage_seg.data.decathlon import add_description, find_description
from baggage_seg.data.label_directory import LABEL_DIRECTORY, get_case_directory, list_label_directory
from baggage_seg.data.layouts import find_labels
from baggage_seg.data.names import name_key
from baggage_seg.errors import InputError, InputErrors
from baggage_seg.io import find_scans, scan_name
from baggage_seg.metrics import summarise
from baggage_seg.metrics.confidence import calibration, detection_curve
from baggage_seg.metrics.intervals import intervals
from baggage_seg.metrics.ranking import worst_scans
from baggage_seg.metrics.sampled import MOST_POINTS, PAPER_POINTS
from baggage_seg.metrics.summary import mean_of_known
from baggage_seg.pipeline.class_matching import match_classes
from baggage_seg.pipeline.jobs import MASK, read_result
from baggage_seg.pipeline.scored_scan import ScanFiles, ScoredScan, result_path

FOLDER = "evaluation"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """``scores`` is what ``evaluate`` returns."""

    scores: dict[str, Any]
    scans: dict[str, ScoredScan]

    def write(self, out: Path) -> None:
        """Write scores.json, detection.png and the worst scans' pictures."""
        from baggage_seg.pipeline.evaluation_folder import write_evaluation  # Matplotlib is slow to import

        write_evaluation(self.scores, self.scans, Path(out))


def evaluate(
    predictions: Path,
    labels: Path,
    *,
    unlabelled_clean: bool = False,
    subset: bool = False,
    worst: int = 5,
    points: int | None = None,
    out: Path | None = None,
) -> dict[str, Any]:
    """The summary of all scans, and under ``per_scan`` each one's own. Files are written only if ``out`` is given.

    Every mask needs a label. Every label needs a mask too, unless ``subset`` allows for scoring only some.
    """
    evaluation = assess(
        predictions, labels, unlabelled_clean=unlabelled_clean, subset=subset, worst=worst, points=points
    )
    if out is not None:
        evaluation.write(out)
    return evaluation.scores


def assess(
    predictions: Path,
    labels: Path,
    *,
    unlabelled_clean: bool = False,
    subset: bool = False,
    worst: int = 5,
    points: int | None = None,
) -> Evaluation:
    """As ``evaluate``, for a caller that wants the scores even if they cannot be written."""
    if worst < 0:
        raise InputError("worst", f"{worst} is negative", "Give 0 or more")
    if points is not None and not 1 <= points <= MOST_POINTS:
        raise InputError(
            "points", f"{points} cannot be drawn", f"Give 1 to {MOST_POINTS}; the paper has {PAPER_POINTS}"
        )
    masks, failed = _find_masks(Path(predictions))
    scans, class_names = _score_all(
        Path(predictions), labels, masks, failed, unlabelled_clean=unlabelled_clean, subset=subset, points=points
    )
    for path, reason in failed.items():
        log.warning("warning: %s could not be judged, and is in no figure: %s", path.stem, reason)
    rated = [scan.rated for scan in scans.values()]
    unrated = [name for name, scan in scans.items() if (scan.rated.owners < 0).any()]
    if unrated and any(len(scan.confidences) for scan in rated):
        message = "warning: objects with no confidence stay at every point of the curve: in %d of the masks, such as %s"
        log.warning(message, len(unrated), unrated[0])
    by_name = {name: scan.rated.score for name, scan in scans.items()}
    limits = [scan.min_confidence for scan in scans.values() if scan.min_confidence is not None]
    scores = summarise(list(by_name.values())) | {
        "class_names": {str(value): name for value, name in class_names.items()},
        "not_judged": [{"name": path.stem, "error": reason} for path, reason in failed.items()],
        "intervals": intervals(list(by_name.values())),
        "worst": worst_scans(by_name)[:worst],
        "min_confidence": min(limits, default=None),
        "curve": detection_curve(rated),
        "calibration": calibration(rated),
        "per_scan": {name: summarise([score]) for name, score in by_name.items()},
    }
    if points:
        scores["sampled_iou"] = mean_of_known(scan.sampled_iou for scan in scans.values())
    return Evaluation(scores, scans)


def _key(name: str) -> str:
    return re.sub(r"_0000$", "", name_key(name))  # nnU-Net's channel number


def _find_masks(predictions: Path) -> tuple[dict[str, list[Path]], dict[Path, str]]:
    """The masks by scan, and the reason in each result with the verdict ``error``. A mask beside one is void."""
    files = find_scans(predictions)
    failed = {
        path: str(result.get("error"))
        for path in sorted(predictions.rglob("[!.]*.json"))
        if (result := read_result(path)) and result.get("verdict") == "error"
    }
    masks = defaultdict(list)
    for path in [file for file in files if name_key(scan_name(file)).endswith(MASK)] or files:
        if result_path(path) not in failed:
            masks[_key(name_key(scan_name(path)).removesuffix(MASK))].append(path)
    if not masks and failed:
        raise InputErrors(predictions, [_not_judged(*item, "Segment it again") for item in failed.items()])
    if not masks:
        raise InputError(predictions, "holds no masks", "Give the folder that `baggage-seg segment` wrote")
    return masks, failed


def _not_judged(result: Path, reason: str, remedy: str) -> InputError:
    return InputError(result, f"says that its scan could not be judged ({reason.rstrip('.')})", remedy)


def _list_scan_names(masks: dict[str, list[Path]]) -> list[str]:
    """Each mask's name, or its directory's if names recur as those of class masks do."""
    if any(len({path.parent for path in paths}) > 1 for paths in masks.values()):
        return sorted({get_case_directory(path) for paths in masks.values() for path in paths})
    return [scan_name(paths[0]).removesuffix(MASK) for paths in masks.values()]


def _pair_masks(
    predictions: Path, masks: dict[str, list[Path]], truth: dict[str, Case]
) -> tuple[dict[str, Case], Listing]:
    """The mask files of each scan by its key, and the classes that ``predictions`` declares.

    If no file is named after a labelled scan, the files may be one mask for each class.
    """
    if truth.keys().isdisjoint(masks):
        listing = list_label_directory(predictions, [case.name for case in truth.values()])
        if not listing.problems and any(_key(case.name) in truth for case in listing.cases):
            return {_key(case.name): case for case in listing.cases}, listing
    listing = Listing()
    if description := find_description(predictions):  # nnU-Net copies it beside its masks
        add_description(listing, description)
    if problems := [
        InputError(first, f"and {others[0]} are masks of one scan", "Keep one")
        for first, *others in masks.values()
        if others
    ]:
        raise InputErrors(predictions, problems)
    return {key: Case(key, Path(key), tuple(paths)) for key, paths in masks.items()}, listing


def _score_all(
    predictions: Path,
    labels: Path,
    mask_paths: dict[str, list[Path]],
    failed: dict[Path, str],
    *,
    unlabelled_clean: bool,
    subset: bool,
    points: int | None,
) -> tuple[dict[str, ScoredScan], dict[int, str]]:
    """Each scan's score by its name, and the name of each scored value."""
    listing = find_labels(labels, unlabelled_clean=unlabelled_clean, scan_names=_list_scan_names(mask_paths))
    for warning in listing.warnings:
        log.warning("warning: %s", warning)
    truth = {_key(case.name): case for case in listing.cases}
    masks, mask_listing = _pair_masks(predictions, mask_paths, truth)
    remedy = "Segment that scan, or pass --subset"
    refusals = {_key(path.stem): _not_judged(path, reason, remedy) for path, reason in failed.items()}
    problems = [
        refusals.get(key) or InputError(labels, f"has a label for {case.name}, which has no mask", remedy)
        for key, case in truth.items()
        if key not in masks and not subset
    ]
    files = {key: ScanFiles(mask, truth.get(key) or Case(key, Path(key), ())) for key, mask in masks.items()}

    def score(key: str) -> ScoredScan | InputError:
        if key not in truth and not unlabelled_clean:
            return InputError(masks[key].labels[0], f"has no label in {labels}", "Add it, or pass --unlabelled-clean")
        image = truth[key].image if key in truth and listing.layout != LABEL_DIRECTORY else None
        try:
            return ScoredScan.of(files[key], image, points)
        except InputError as problem:
            return problem.detached()

    def score_keys(keys: list[str]) -> dict[str, ScoredScan]:
        results = ranks.each(score, keys)
        if errors := problems + [result for result in results if isinstance(result, InputError)]:
            raise InputErrors(predictions, errors)
        return dict(zip(keys, cast(list[ScoredScan], results), strict=True))

    # The first pass also collects the class names. Only a scan whose values must change is scored again.
    scans = score_keys(list(masks))
    mask_classes, label_classes = zip(
        *((scan.mask_classes, scan.label_classes) for scan in scans.values()), strict=True
    )
    match = match_classes(mask_classes, label_classes, mask_listing, listing)
    remapped = {
        key: replace(files[key], mask_mapping=mask_mapping, label_mapping=label_mapping)
        for key, mask_mapping, label_mapping in zip(scans, match.mask_mappings, match.label_mappings, strict=True)
        if any(old != new for old, new in [*mask_mapping.items(), *label_mapping.items()])
    }
    files |= remapped
    scans |= score_keys(list(remapped))
    return {files[key].label.name: scan for key, scan in scans.items()}, match.names
