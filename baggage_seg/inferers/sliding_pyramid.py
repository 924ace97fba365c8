"""Segment a large scan window by window, visiting only the windows that matter."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from baggage_seg.inferers.decision import Decision, sharpened
from baggage_seg.inferers.labels import Labels, background
from baggage_seg.inferers.second_look import SecondLook
from baggage_seg.inferers.survey import Survey, coarse_context
from baggage_seg.inferers.tiling import Tile, Tiling
from baggage_seg.inferers.windows import CoarseWindows, WindowChoice, WithinBoxes, all_windows
from baggage_seg.io.mapped import unload
from baggage_seg.networks import SharedCoarse, class_probabilities, decide, mixed_precision
from baggage_seg.threads import LANES, side_by_side
from baggage_seg.transforms.pooling import crop, pyramid
from baggage_seg.transforms.regions import Box, bounding_box, hull, moved, sparse_zeros
from baggage_seg.transforms.scaling import Scaling
from baggage_seg.transforms.tensors import like


class SlidingPyramidInferer:
    """Takes the place of ``SlidingWindowInferer``, with the same first three arguments.

    A ``SharedCoarse`` network first looks at the whole pooled scan, which rules out most windows. Any other
    network gets ``levels`` concentric windows stacked as channels, so with one level it gets a plain window.

    Args:
        roi_size: The window, in voxels.
        sw_batch_size: Windows in one call of the network.
        overlap: The share of its side that a window has in common with the next. Each keeps its own half.
        levels: Pyramid levels. Level ``n`` spans ``roi_size * factor**n`` voxels.
        factor: The pooling between two levels.
        windows: Chooses the first windows; the default is ``CoarseWindows()``. Neighbours that the mask reaches
            are added. The rest is background.
        floor: The coarse stage looks only at the box round the cells above this value, on the network's scale.
        second_look: Checks what the coarse stage suspects, before the windows are chosen.
        decision: Then decides on each dense thing as a whole, if the network has a judge.
        mixed: Use bf16 where the processor has it, and mixed precision on CUDA.

    Example:
        >>> inferer = SlidingPyramidInferer(32, 4)
        >>> inferer(torch.rand(1, 1, 50, 40, 70), torch.nn.Conv3d(1, 2, 3, padding=1)).shape
        torch.Size([1, 2, 50, 40, 70])
    """

    def __init__(
        self,
        roi_size: int | Sequence[int],
        sw_batch_size: int = 16,
        overlap: float = 0.25,
        *,
        levels: int = 1,
        factor: int | Sequence[int] = 2,
        windows: WindowChoice | None = None,
        floor: float | None = None,
        second_look: SecondLook | None = None,
        decision: Decision | None = None,
        mixed: bool = False,
    ) -> None:
        if not 0 <= overlap < 1 or sw_batch_size < 1 or levels < 1:
            raise ValueError("overlap must lie in [0, 1), and sw_batch_size and levels must be at least 1")
        self.roi_size, self.sw_batch_size, self.overlap = roi_size, sw_batch_size, overlap
        self.levels, self.factor, self.floor, self.mixed = levels, factor, floor, mixed
        self.windows, self.second_look, self.decision = windows or CoarseWindows(), second_look, decision

    def exhaustive(self) -> SlidingPyramidInferer:
        """A copy that takes no short cut."""
        other = copy.copy(self)
        other.windows, other.floor = all_windows, None
        return other

    def within(self, boxes: Sequence[Box]) -> SlidingPyramidInferer:
        """A copy that starts only from those of its windows that overlap a box."""
        other = copy.copy(self)
        other.windows = WithinBoxes(boxes, self.windows)
        return other

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> Any:
        """Float32 logits for ``(batch, channels, ...)`` inputs that are scaled already. Padding is zero."""
        joined: list[torch.Tensor] = []

        def paste(item: int, survey: Survey, tiles: list[Tile], output: Any, _: np.ndarray) -> pytree.TreeSpec:
            parts, structure = pytree.tree_flatten(output)
            joined[:] = joined or [
                background(len(inputs), part.shape[1], inputs.shape[2:], inputs.device) for part in parts
            ]
            for whole, part in zip(joined, parts, strict=True):
                for tile, window in zip(tiles, part, strict=True):
                    core, inner = survey.tiling.core(tile), survey.tiling.core_in_window(tile)
                    whole[item][(slice(None), *core)] = window[(slice(None), *inner)]
            return structure

        for item, image in enumerate(torch.as_tensor(inputs).detach().cpu().float().numpy()):
            survey = self._survey(image, network, Scaling(), inputs.device)
            predict = partial(self._predict, survey, network, inputs.device, args, kwargs)
            structure = self._visit(survey, predict, partial(paste, item, survey), inputs.device, lanes=1)[0]
        return pytree.tree_unflatten([like(inputs, whole) for whole in joined], structure)

    @torch.no_grad()
    def labels(
        self, scan: np.ndarray, network: Callable, *, scaling: Scaling | None = None, device: str | torch.device = "cpu"
    ) -> Labels:
        """The classes of one scan without a channel axis. It stays in its own type: only windows become floats."""
        device = torch.device(device)
        survey = self._survey(scan[None], network, scaling or Scaling(), device)
        mask, confidence = sparse_zeros(scan.shape), sparse_zeros(scan.shape)
        filled: list[Box] = []

        def paste(tiles: list[Tile], output: Any, classes: np.ndarray) -> int:
            probability = class_probabilities(pytree.tree_leaves(output)[0]).sum(1)
            if not probability.sum().isfinite():
                raise FloatingPointError("the network gave NaN")
            shades = probability.mul_(255).round_().to(torch.uint8).cpu().numpy()
            for tile, window, shade in zip(tiles, classes, shades, strict=True):
                core, inner = survey.tiling.core(tile), survey.tiling.core_in_window(tile)
                # The fine stage is sure of any metal that it is shown, so the doubt lies in the decision.
                shade = np.minimum(shade, survey.shades(tile)) if survey.judged else shade
                if box := bounding_box(window[inner] | shade[inner]):  # each page that is written to costs time
                    filled.append(place := moved(box, core))
                    mask[place], confidence[place] = window[inner][box], shade[inner][box]
            return len(tiles)

        lanes = LANES if device.type == "cpu" and survey.context is not None else 1  # a fine stage's batch is small
        visited = self._visit(survey, partial(self._predict, survey, network, device, (), {}), paste, device, lanes)
        return Labels(mask, confidence, hull(filled, scan.ndim), sum(visited), types=survey.types)

    def _survey(self, image: np.ndarray, network: Callable, scaling: Scaling, device: torch.device) -> Survey:
        shape = image.shape[1:]
        asked = zip(np.broadcast_to(self.roi_size, len(shape)).tolist(), shape, strict=True)
        window = tuple(side if (side or 0) > 0 else whole for side, whole in asked)  # as in MONAI
        if not isinstance(network, SharedCoarse):
            tiling = Tiling(shape, window, self.overlap, (1,) * len(shape))
            return Survey(image, scaling, tiling, tuple(np.broadcast_to(self.factor, len(shape)).tolist()), None)
        if np.mod(window, network.factor).any():
            raise ValueError(f"the window {window} must be a multiple of the network's factor {network.factor}")
        with mixed_precision(device, enabled=self.mixed):
            context, judged, types = coarse_context(
                image, network, scaling, self.floor, self.second_look, self.decision, device
            )
        tiling = Tiling(shape, window, self.overlap, network.factor)
        return Survey(image, scaling, tiling, network.factor, context, judged, types)

    def _visit[T](
        self,
        survey: Survey,
        predict: Callable[[list[Tile]], Any],
        paste: Callable[[list[Tile], Any, np.ndarray], T],
        device: torch.device,
        lanes: int,
    ) -> list[T]:
        """``paste`` gets each batch of tiles, the network's output and the classes that it means, ``lanes`` at once."""
        tiling = survey.tiling
        queued = np.array(self.windows(survey), bool)
        if not queued.any():
            queued.flat[0] = True  # one window tells how many channels the output has
        waiting = [tuple(tile) for tile in np.argwhere(queued).tolist()]
        may_grow, results = not queued.all(), []

        def run(tiles: list[Tile]) -> tuple[T, list[Tile]]:
            with mixed_precision(device, enabled=self.mixed):
                output = predict(tiles)
            parts = pytree.tree_leaves(output)
            if any(tuple(part.shape[2:]) != tiling.window for part in parts):
                raise ValueError(f"the network must return windows of the size it is given, {tiling.window}")
            classes, reached = decide(parts[0]).cpu().numpy(), []
            for tile, window in zip(tiles, classes, strict=True) if may_grow else ():
                reached += tiling.reached(tile, window[tiling.core_in_window(tile)])
            return paste(tiles, output, classes), reached

        while waiting:
            wave, waiting = waiting, []
            rounds = -(-len(wave) // (lanes * self.sw_batch_size))
            size = -(-len(wave) // (lanes * rounds))  # so that the lanes end together
            batches = [wave[first : first + size] for first in range(0, len(wave), size)]
            for result, reached in side_by_side(run, batches, device) if lanes > 1 else map(run, batches):
                results.append(result)
                for neighbour in reached:
                    if not queued[neighbour]:
                        queued[neighbour] = True
                        waiting.append(neighbour)
        return results

    def _predict(
        self, survey: Survey, network: Any, device: torch.device, args: tuple, kwargs: dict, tiles: list[Tile]
    ) -> Any:
        window, factor = survey.tiling.window, survey.factor
        cut: Any = partial(pyramid, factor=factor, levels=self.levels) if survey.context is None else crop
        stack = [cut(survey.image, survey.tiling.start(tile), window, fill=survey.scaling.padding) for tile in tiles]
        windows = torch.from_numpy(survey.scaling(np.stack(stack))).to(device)
        unload(survey.image)
        if survey.context is None:
            return network(windows, *args, **kwargs)
        context = np.stack([survey.context_of(tile, rim=1) for tile in tiles])
        context = sharpened(context) if survey.judged else context
        return network.refine(windows, torch.from_numpy(context).to(device))
