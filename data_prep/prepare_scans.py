"""Check, split, plan and store a dataset. The same as ``baggage-seg prepare``, with the same options.

python data_prep/prepare_scans.py RAW --out DATA [--groups REGEX_OR_CSV] [--unlabelled-clean]
"""

import sys

from baggage_seg.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "prepare")
    main()
