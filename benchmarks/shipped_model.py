"""A model's accuracy on freshly simulated bags, counted by threat, and how often it names a threat's type rightly.

python benchmarks/shipped_model.py [--model demo] [--names CLASSIFIER] [--bags 100] [--random-scanners]

Every fourth bag is clean. A threat is detected if half of its voxels are, and takes the type of its largest object.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

import baggage_seg
from baggage_seg.data.scanner_range import ScannerRange
from baggage_seg.metrics import score_scan, summarise
from baggage_seg.pipeline.segmentation import Segmentation
from baggage_seg.pipeline.simulation import WEAPONS, simulate_random_scanner
from baggage_seg.simulate import FULL_SIZE, Bag, simulate_bag


def match_threats(bag: Bag, result: Segmentation) -> Iterator[tuple[str | None, bool, str | None]]:
    """Yield each threat's type, whether it was detected, and the type of the object whose box holds most of it."""
    for instance_id, item in enumerate(bag.contents, start=1):
        if item.is_threat:
            own = bag.instances[item.box] == instance_id
            hits = np.argwhere(own & (result.array[item.box] > 0)) + [side.start for side in item.box]
            overlaps = {}
            for finding in result.objects:
                low, high = np.array([(side.start, side.stop) for side in finding.box]).T
                overlaps[((hits >= low) & (hits < high)).all(1).sum(), -np.prod(high - low)] = finding.kind
            yield item.object_type, 2 * len(hits) >= own.sum(), overlaps[max(overlaps)] if overlaps else None


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="demo")
    parser.add_argument("--names")
    parser.add_argument("--bags", type=int, default=100)
    parser.add_argument("--seed", type=int, default=4004)
    parser.add_argument("--random-scanners", action="store_true")
    parser.add_argument("--size", type=int, nargs=3, default=FULL_SIZE[::-1], metavar=("X", "Y", "Z"))
    arguments = parser.parse_args(words)
    model, scores, threats = baggage_seg.load(arguments.model, names=arguments.names), [], []
    for index in range(arguments.bags):
        bag = simulate_bag((arguments.seed, index), weapons=WEAPONS[index % len(WEAPONS)], shape=arguments.size[::-1])
        rng = np.random.default_rng((arguments.seed, index, 2))
        result = model.segment(
            simulate_random_scanner(rng, bag.image, ScannerRange()) if arguments.random_scanners else bag.image
        )
        scores.append(score_scan(result.array, bag.label))
        threats += match_threats(bag, result)
    summary = summarise(scores)
    types = [(expected, predicted) for expected, is_detected, predicted in threats if is_detected]
    figures = {name: summary[name] for name in ("scans", "iou", "false_objects", "clean_alarmed")} | {
        "threats": len(threats),
        "threats_detected": round(len(types) / len(threats), 3),
        "missed": Counter(expected for expected, is_detected, _ in threats if not is_detected),
        "types_right": round(fmean(expected == predicted for expected, predicted in types), 3) if types else None,
        "type_errors": Counter(f"{expected} as {predicted}" for expected, predicted in types if expected != predicted),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
