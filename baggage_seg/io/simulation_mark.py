"""The header field that marks a scan file as the simulator's output."""

from baggage_seg.io.volume import Volume

SIMULATION_MARK = {"Simulator": "baggage_seg"}


def has_simulation_mark(scan: Volume) -> bool:
    return SIMULATION_MARK.items() <= scan.header.items()
