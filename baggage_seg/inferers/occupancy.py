"""Segment a scan with an occupancy network, asking it only where the answer is open."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from baggage_seg.inferers.decision import Decision
from baggage_seg.inferers.fields import LocalField, PiecewiseField
from baggage_seg.inferers.labels import Labels
from baggage_seg.inferers.mise import POINTS_AT_ONCE, Occupancy, mise
from baggage_seg.inferers.second_look import SecondLook
from baggage_seg.inferers.survey import coarse_context, shades_of
from baggage_seg.inferers.windows import CoarseWindows
from baggage_seg.networks import GlobalLatent, LocalONet, mixed_precision
from baggage_seg.networks.points import cell_centres
from baggage_seg.transforms.pooling import repeat_cells
from baggage_seg.transforms.regions import Box, enlarged, hull, occupied_boxes, sparse_zeros, widened
from baggage_seg.transforms.scaling import Scaling
from baggage_seg.transforms.tensors import like


@dataclass(frozen=True, eq=False)
class _Reading:
    """``occupancy`` takes the network's own cells. A network with a coarse stage has a ``context`` too."""

    occupancy: Occupancy
    context: np.ndarray | None = None
    judged: bool = False


@dataclass(eq=False)
class OccupancyInferer:
    """Runs a ``LocalONet`` or a ``SuperResolutionONet`` over a scan of any size, through ``mise``.

    Args:
        step: Voxels between the points of the first lattice. With 1, every voxel is asked.
        floor, second_look, decision, mixed: As for ``SlidingPyramidInferer``.
    """

    step: int = 8
    floor: float | None = None
    second_look: SecondLook | None = None
    decision: Decision | None = None
    mixed: bool = False

    def exhaustive(self) -> OccupancyInferer:
        """A copy that takes no short cut."""
        return replace(self, step=1, floor=None)

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Float32 logits at every voxel of ``(batch, 1, z, y, x)`` inputs that are scaled already."""
        shape, items = inputs.shape[2:], []
        for image in torch.as_tensor(inputs).detach().cpu().float().numpy():
            occupancy = self.occupancy(image[0], network, device=inputs.device)
            voxels = torch.arange(shape.numel(), device=inputs.device).split(POINTS_AT_ONCE)
            rows = [occupancy(torch.stack(torch.unravel_index(some, shape), 1)).float() for some in voxels]
            items.append(torch.cat(rows).T.unflatten(1, shape))
        return like(inputs, torch.stack(items))

    def occupancy(
        self, scan: np.ndarray, network: Any, *, scaling: Scaling | None = None, device: str | torch.device = "cpu"
    ) -> Occupancy:
        """The network's answer on a scan, as a function of voxels."""
        on_cells = self._read(scan, network, scaling or Scaling(), torch.device(device)).occupancy
        return lambda points: on_cells(points // points.new_tensor(network.cell))

    def labels(
        self, scan: np.ndarray, network: Any, *, scaling: Scaling | None = None, device: str | torch.device = "cpu"
    ) -> Labels:
        """The classes of one scan without a channel axis, which stays in its own type."""
        device, cell = torch.device(device), np.array(network.cell)
        reading, seeds = self._read(scan, network, scaling or Scaling(), device), None
        if reading.context is not None:
            likely = torch.from_numpy(reading.context.sum(0) >= CoarseWindows.threshold).nonzero()
            seeds = (cell_centres(likely, network.factor) // torch.from_numpy(cell)).to(device)
        step = 1 << (max(self.step // int(cell.max()), 1).bit_length() - 1)
        found = mise(reading.occupancy, (-(scan.shape // -cell)).tolist(), step=step, seeds=seeds, device=device)
        mask, confidence, box = found.mask.cpu().numpy(), found.confidence.cpu().numpy(), found.box
        if reading.judged and reading.context is not None:
            # The decoder is sure of any metal that it is shown, so the doubt lies in the decision.
            factor = network.factor // cell
            for part in occupied_boxes(mask, box):
                cells = tuple(slice(s.start // f, -(-s.stop // f)) for s, f in zip(part, factor.tolist(), strict=True))
                own = confidence[enlarged(cells, factor)]
                shades = repeat_cells(shades_of(reading.context[(slice(None), *cells)]), factor.tolist())
                np.minimum(own, shades[tuple(map(slice, own.shape))], out=own)
        if cell.max() > 1:
            mask, confidence, box = _on_voxels(mask, confidence, cell, scan.shape)
        return Labels(mask, confidence, box, queries=found.queries)

    @torch.no_grad()
    def _read(self, scan: np.ndarray, network: Any, scaling: Scaling, device: torch.device) -> _Reading:
        context, judged = None, False
        field: Occupancy
        with mixed_precision(device, enabled=self.mixed):
            if isinstance(network, LocalONet):
                context, judged, _ = coarse_context(
                    scan[None], network, scaling, self.floor, self.second_look, self.decision, device
                )
                field = LocalField(scan, network, scaling, context, judged, device)
            elif isinstance(network, GlobalLatent):
                field = PiecewiseField(scan, network, scaling, device)
            else:
                raise ValueError(f"{type(network).__name__} is no occupancy network over whole scans")

        @torch.no_grad()
        def occupancy(cells: torch.Tensor) -> torch.Tensor:
            with mixed_precision(device, enabled=self.mixed):
                return field(cell_centres(cells, network.cell))

        return _Reading(occupancy, context, judged)


def _on_voxels(
    mask: np.ndarray, confidence: np.ndarray, cell: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, Box]:
    parts, arrays = occupied_boxes(mask), (sparse_zeros(shape), sparse_zeros(shape))
    for part in parts:
        for cells, voxels in zip((mask, confidence), arrays, strict=True):
            target = voxels[enlarged(part, cell)]
            target[...] = repeat_cells(cells[part], cell.tolist())[tuple(map(slice, target.shape))]
    return *arrays, widened(enlarged(hull(parts, 3), cell), 0, shape)
