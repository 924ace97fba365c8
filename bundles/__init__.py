"""The MONAI bundles, installed as ``baggage_seg.bundles``."""
