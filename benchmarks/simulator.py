"""The simulator's figures beside those of real scans, as printed in docs/simulator.md.

python benchmarks/simulator.py [--count 12]
"""

import argparse
import time

import numpy as np

from baggage_seg.simulate import simulate_bag

REAL_TILE_SHARES = {1100: "35%", 1200: "18%", 2000: "5%", 5000: "1.6%"}
THRESHOLDS = np.arange(2000, 30001, 1000)


def tile_maxima(array: np.ndarray, side: int) -> np.ndarray:
    for axis in range(3):
        whole = np.moveaxis(array, axis, 0)[: array.shape[axis] // side * side]
        array = np.moveaxis(whole.reshape(-1, side, *whole.shape[1:]).max(1), 0, axis)
    return array


def threshold_ious(image: np.ndarray, label: np.ndarray) -> np.ndarray:
    dense, weapon = image[image > THRESHOLDS[0]], image[label.view(bool)]
    found, right = (np.array([np.count_nonzero(values > level) for level in THRESHOLDS]) for values in (dense, weapon))
    return right / (found + weapon.size - right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=12, help="full-size bags, each with one weapon")
    seconds, airs, maxima, voxels, touched, ious = [], [], [], [], [], []
    for seed in range(parser.parse_args().count):
        began = time.process_time()
        bag = simulate_bag(seed, weapons=1)
        seconds.append(time.process_time() - began)
        airs.append(np.median(bag.image[::16, :20]))
        maxima.append(tile_maxima(bag.image, 16))
        voxels.append(np.count_nonzero(bag.label))
        touched.append(np.count_nonzero(tile_maxima(bag.label, 32)))
        ious.append(threshold_ious(bag.image, bag.label))

    print("| | Real | Simulated (range over bags) |\n|---|---|---|")
    print(f"| Air | about 1,030 | {np.median(airs):,.0f} |")
    print(f"| Largest value | about 30,600 | {np.max(maxima):,} |")
    for level, real in REAL_TILE_SHARES.items():
        shares = 100 * (np.array(maxima) > level).mean((1, 2, 3))
        ours = f"mean {shares.mean():.1f}% ({shares.min():.1f} to {shares.max():.1f})"
        print(f"| 16³ tiles with a value over {level:,} | {real} | {ours} |")
    for name, real, values in (
        ("Voxels in a weapon", "217,000 (33,000 to 1,050,000)", np.round(voxels, -3)),
        ("32³ tiles that it touches", "40 (8 to 163)", touched),
    ):
        print(f"| {name} | median {real} | median {np.median(values):,.0f} ({min(values):,} to {max(values):,}) |")
    means = np.mean(ious, 0)
    print(f"\nBest threshold: {THRESHOLDS[means.argmax()]:,}, with a mean IoU of {means.max():.2f}")
    print(f"CPU seconds a bag: mean {np.mean(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})")


if __name__ == "__main__":
    main()
