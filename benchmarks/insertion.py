"""What threat insertion gains with few labelled scans: our model with and without it, on freshly simulated bags.

python benchmarks/insertion.py WORK

Both train on the same scans for the same steps from the same seed. A second run does only what is missing in WORK.
"""

from collections.abc import Sequence
from typing import Any

from scoring import Method, model_segmenter, score_methods
from tables import against_best, comparison_lines, markdown, rows_of
from work_folder import WorkFolder, at_least, common_parser, run_command

from baggage_seg.io import write_json

WITH, WITHOUT = "with_insertion", "without_insertion"
PLAN_CHANGES: dict[str, dict[str, Any]] = {WITH: {}, WITHOUT: {"augmentation": {"insertions": 0}}}


def main(words: Sequence[str] | None = None) -> None:
    parser = common_parser(__doc__)
    parser.add_argument("--steps", type=at_least(1), default=3000)
    parser.add_argument("--scans", type=at_least(2), default=10, help="labelled scans; a fifth is for validation")
    given = parser.parse_args(words)
    work, numbers = WorkFolder(given, scans=given.scans, validation=0.2, steps=given.steps), range(given.bags)
    for name, changes in PLAN_CHANGES.items():
        work.train_bundle(name, plan_changes=changes)
    score_methods(work, {name: Method(model_segmenter(work, name), numbers) for name in PLAN_CHANGES}, given.workers)
    rows = rows_of(work, list(PLAN_CHANGES), numbers)
    compared = against_best(rows[WITH], {WITHOUT: rows[WITHOUT]})
    record = {"settings": work.settings | {"bags": given.bags}, "methods": rows, "with_against_without": compared}
    write_json(record, work.folder / "results.json")
    notes = [f"{given.bags} simulated bags; {given.scans} labelled scans in all.", *comparison_lines(compared)]
    print(markdown(rows), "", *(f"- {note}" for note in notes), sep="\n")


if __name__ == "__main__":
    run_command(main)
