"""Ours beside the peers on freshly simulated bags, after the same minutes of training on the same bags.

python benchmarks/accuracy.py WORK --stage spacing    # optional: find the spacing that suits SegResNet
python benchmarks/accuracy.py WORK

A second run does only what is missing in WORK. Delete a method's folder to train and score it again.
Run it on an otherwise idle machine.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from peer_training import best_post_processing, train_peer, validate
from peers import Coarse, Peer, PooledSegResNet, PostProcessing, Sliding
from scoring import Method, model_segmenter, score_methods, threats_in
from tables import against_best, comparison_lines, markdown, rows_of
from work_folder import WorkFolder, at_least, common_parser, logger, run_command

from baggage_seg.data.store import Store
from baggage_seg.errors import InputError
from baggage_seg.experiments.records import read_record
from baggage_seg.io import atomic_path, write_json
from baggage_seg.metrics import summarise

PEERS = ("sliding", "coarse", "segresnet")
METHODS = ("ours", *PEERS, "paper")
SPACINGS, DEFAULT_MM, SPACING_SHARE = (2, 4, 8), 4, 1 / 15
TUNING_SECONDS = 30
WEIGHTS_FILE, POST_FILE, SPACING_FILE = "weights.pt", "post_processing.json", "spacing.json"


def new_peer(name: str, device: str, mm: int) -> Peer:
    torch.manual_seed(0)
    return PooledSegResNet(device, mm) if name == "segresnet" else {"sliding": Sliding, "coarse": Coarse}[name](device)


def choose_spacing(work: WorkFolder, minutes: float) -> dict[str, Any]:
    """Train SegResNet briefly at each spacing. The best IoU on the validation bags wins."""
    if (record := read_record(work.folder / SPACING_FILE)) is None:
        trials = []
        for mm in SPACINGS:
            peer = new_peer("segresnet", work.device, mm)
            training = train_peer(peer, work.store.cases("train"), minutes)
            iou = max(summarise(scores)["iou"] for scores in validate(peer, work.store.cases("validation")).values())
            trials.append({"mm": mm, "validation_iou": iou, **training})
            logger.info("SegResNet at %d mm: IoU %.3f after %d steps", mm, iou, training["steps"])
        best = max(trials, key=lambda trial: (trial["validation_iou"], trial["mm"] == DEFAULT_MM))
        record = {"mm": best["mm"], "minutes_each": minutes, "trials": trials}
        write_json(record, work.folder / SPACING_FILE)
    elif record["minutes_each"] != minutes:
        cause = f"was made with {record['minutes_each']:g} minutes for each spacing"
        raise InputError(work.folder / SPACING_FILE, cause, "Delete it to choose again")
    return record


def segresnet_mm(work: WorkFolder, asked: int | None) -> int:
    """As asked, or else as trained, or else as the spacing stage found."""
    trained, found = (
        (r or {}).get("mm") for r in (work.training("segresnet"), read_record(work.folder / SPACING_FILE))
    )
    if asked and trained and asked != trained:
        raise InputError(work.folder / "segresnet", f"was trained at {trained} mm", "Delete it to train again")
    if found and (asked or trained or found) != found:
        logger.warning("SegResNet runs at %d mm, though the spacing stage chose %d mm", asked or trained, found)
    return asked or trained or found or DEFAULT_MM


def train_method(work: WorkFolder, name: str, mm: int) -> None:
    def fit(store: Store, folder: Path) -> dict[str, Any]:
        peer = new_peer(name, work.device, mm)
        record = train_peer(peer, store.cases("train"), work.budget["minutes"])
        with atomic_path(folder / WEIGHTS_FILE) as temporary:
            torch.save(peer.network.state_dict(), temporary)
        return record | {"mm": peer.mm}

    if name in PEERS:
        work.train_once(name, fit)
        trained_peer(work, name, mm)
    else:
        work.train_bundle(name, paper=name == "paper")


def trained_peer(work: WorkFolder, name: str, mm: int) -> Peer:
    """Its post-processing is chosen on first use, on the validation bags."""
    peer, folder = new_peer(name, work.device, mm), work.folder / name
    peer.network.load_state_dict(torch.load(folder / WEIGHTS_FILE, work.device, weights_only=True))
    if not (folder / POST_FILE).is_file():
        best, scores = best_post_processing(peer, work.store.cases("validation"), TUNING_SECONDS)
        write_json({"chosen": asdict(best), "validation": summarise(scores)}, folder / POST_FILE)
    peer.post = PostProcessing(**read_record(folder / POST_FILE)["chosen"])
    return peer


def report(work: WorkFolder, numbers: Sequence[int], paper_numbers: Sequence[int]) -> None:
    rows = rows_of(work, ("ours", *PEERS), numbers)
    peers = {name: rows[name] for name in PEERS if name in rows}
    compared = against_best(rows["ours"], peers) if "ours" in rows and peers else {}
    notes = [f"{len(numbers)} simulated bags; {work.budget['minutes']:g} minutes of training each on {work.device}."]
    for name, row in peers.items():
        row["post_processing"] = read_record(work.folder / name / POST_FILE)
        post = PostProcessing(**row["post_processing"]["chosen"])
        notes.append(
            f"{name}: {row['training']['mm']} mm, logits above {post.threshold:g}, "
            f"objects of {post.least_voxels:,} voxels or more."
        )
    in_boxes = rows_of(work, METHODS, paper_numbers)
    box_ious = {name: row["box_plus_50_iou"] for name, row in in_boxes.items()}
    if "paper" in in_boxes:
        rows["paper"] = {key: in_boxes["paper"][key] for key in ("scans", "box_plus_50_iou", "steps", "training")}
        rows["paper"]["median_seconds_a_box"] = seconds = in_boxes["paper"]["median_seconds"]
        notes.append(
            f"paper: too slow for whole scans ({seconds:.1f} s a box), so it saw only the label's box plus 50 voxels "
            f"of the first {len(paper_numbers)} armed bags. Box-plus-50 IoU on those: "
            f"{', '.join(f'{name} {iou:.3f}' for name, iou in box_ious.items())}."
        )
    if unscored := [name for name in METHODS if name not in rows]:
        notes.append(f"Not scored yet: {', '.join(unscored)}.")
    record = {
        "settings": work.settings | {"bags": len(numbers), "paper_bags": len(paper_numbers)},
        "methods": rows,
        "ours_against_best_peer": compared,
        "box_plus_50_iou_on_the_papers_bags": box_ious,
        "segresnet_spacing": read_record(work.folder / SPACING_FILE),
    }
    write_json(record, work.folder / "results.json")
    print(markdown(rows), "", *(f"- {note}" for note in notes + comparison_lines(compared)), sep="\n")


def arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser, minutes = common_parser(__doc__), at_least(0.001, float)
    parser.add_argument("--minutes", type=minutes, default=10.0, help="of training, for each method")
    parser.add_argument("--train-bags", type=at_least(2), default=200, help="a sixteenth of them is for validation")
    parser.add_argument("--paper-bags", type=at_least(1), default=4, help="armed bags for the paper's network")
    parser.add_argument("--only", nargs="+", choices=METHODS, default=METHODS, metavar="NAME", help=", ".join(METHODS))
    parser.add_argument("--stage", choices=("spacing", "train", "score"), help="by default train, then score")
    parser.add_argument("--segresnet-mm", type=int, choices=SPACINGS, help=f"the spacing stage's, or {DEFAULT_MM}")
    parser.add_argument("--spacing-minutes", type=minutes, help="for each spacing; a fifteenth of --minutes")
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> None:
    given = arguments(words)
    work = WorkFolder(given, scans=given.train_bags, validation=1 / 16, minutes=given.minutes)
    if given.stage == "spacing":
        chosen = choose_spacing(work, given.spacing_minutes or SPACING_SHARE * given.minutes)
        print(f"SegResNet does best at {chosen['mm']} mm. The figures are in {work.folder / SPACING_FILE}")
        return
    mm = segresnet_mm(work, given.segresnet_mm)
    for name in given.only if given.stage != "score" else ():
        train_method(work, name, mm)
    if given.stage == "train":
        return
    numbers = range(given.bags)
    paper_numbers = [number for number in numbers if threats_in(number)][: given.paper_bags]
    methods = {}
    for name in filter(work.training, given.only):
        segment = trained_peer(work, name, mm).segment if name in PEERS else model_segmenter(work, name)
        methods[name] = Method(segment, paper_numbers, near_label=True) if name == "paper" else Method(segment, numbers)
    score_methods(work, methods, given.workers)
    report(work, numbers, paper_numbers)


if __name__ == "__main__":
    run_command(main)
