"""Make many bags with threats from a few, by threat image projection. The same as ``baggage-seg project``.

python data_prep/project_threats.py RAW --out DIR [--count N] [--model MODEL]
"""

import sys

from baggage_seg.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "project")
    main()
