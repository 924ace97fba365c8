"""Made-up baggage CT scans with exact labels."""

from baggage_seg.simulate.bag import FULL_SIZE, Bag, Item, simulate_bag
from baggage_seg.simulate.dataset import write_bags
from baggage_seg.simulate.scanner_model import Scanner, apply_scanner, draw_scanner
from baggage_seg.simulate.user_meshes import Meshes, load_meshes

__all__ = [
    "FULL_SIZE",
    "Bag",
    "Item",
    "Meshes",
    "Scanner",
    "apply_scanner",
    "draw_scanner",
    "load_meshes",
    "simulate_bag",
    "write_bags",
]
