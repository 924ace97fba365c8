"""Write a dataset's cases as a CSV list, to fill in each one's group or split in a spreadsheet.

python data_prep/list_cases.py RAW > cases.csv

The list is then a dataset in its own right: ``baggage-seg prepare cases.csv --out DATA``.
"""

import argparse
import csv
import sys
from pathlib import Path

from baggage_seg.data.layouts import find_cases
from baggage_seg.errors import InputError, InputErrors

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("raw", type=Path)
    parser.add_argument("--unlabelled-clean", action="store_true")
    given = parser.parse_args()
    try:
        listing = find_cases(given.raw, unlabelled_clean=given.unlabelled_clean)
        if listing.problems:
            raise InputErrors(given.raw, listing.problems)
    except InputError as problem:
        sys.exit(f"error: {problem}")
    rows = csv.writer(sys.stdout, lineterminator="\n")
    rows.writerow(["image", "label", "group", "split"])
    for case in listing.cases:  # absolute paths, so no cell begins as a formula would
        for label in [path.absolute() for path in case.labels] or ["clean"]:
            rows.writerow([case.image.absolute(), label, "", case.split or ""])
