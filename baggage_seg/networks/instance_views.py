"""Views of single instances, aligned with their principal axes so that a classifier sees one canonical pose."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import functional as F

from baggage_seg.networks.grouping import Instances

VIEW_MARGIN = 3  # coarse voxels of context, summed over both ends of an axis


class ViewFrames(NamedTuple):
    """Maps an offset from the middle of a view to the scan: ``centres + zooms * axes @ offset``, in coarse voxels.

    ``axes`` is ``(views, 3, 3)`` with the thinnest axis in the first column. ``zooms`` exceeds 1 where an instance is
    too large for ``shape``, the view's size in coarse voxels. Each scan of a batch has equally many consecutive views.
    """

    centres: torch.Tensor
    axes: torch.Tensor
    zooms: torch.Tensor
    shape: tuple[int, ...]

    @classmethod
    def fit(cls, instances: Instances, ids: torch.Tensor, shape: Sequence[int]) -> ViewFrames:
        """Frame the instances with the given ``ids``."""
        points = instances.voxels[:, 1:].float()
        means = instances.compute_means(points)
        offsets = points - means[instances.ids]
        covariances = instances.compute_means((offsets[:, :, None] * offsets[:, None]).flatten(1)).view(-1, 3, 3)
        axes = torch.zeros_like(covariances)
        axes[ids] = torch.linalg.eigh(covariances[ids].cpu())[1].to(axes.device)  # cuSOLVER is slower on 3x3 matrices
        projected, index = (offsets[:, :, None] * axes[instances.ids]).sum(1), instances.ids[:, None].expand(-1, 3)
        low, high = (torch.zeros_like(means).scatter_reduce_(0, index, projected, end)[ids] for end in ("amin", "amax"))
        zooms = ((high - low + VIEW_MARGIN) / low.new_tensor(shape)).amax(1).clamp(min=1)
        return cls(means[ids] + (axes[ids] * ((low + high) / 2)[:, None]).sum(2), axes[ids], zooms, tuple(shape))

    def sample(self, volume: torch.Tensor, *, oversampling: int = 1, mode: str = "bilinear") -> torch.Tensor:
        """The ``(views, channels, ...)`` views of a ``(batch, channels, z, y, x)`` volume.

        The volume and the views have ``oversampling`` voxels along each side of a coarse voxel.
        """
        to_unit = 2 * oversampling / self.centres.new_tensor(volume.shape[2:])
        steps = (self.axes * self.zooms[:, None, None] * to_unit[:, None]).flip(1)
        z, y, x = (
            (torch.arange(side * oversampling, device=volume.device)[:, None] + 0.5).div(oversampling).sub(side / 2)
            * steps[:, None, :, axis]
            for axis, side in enumerate(self.shape)
        )
        z = z + ((self.centres + 0.5) * to_unit - 1).flip(1)[:, None]
        grid = (z[:, :, None] + y[:, None])[:, :, :, None] + x[:, None, None]
        views = F.grid_sample(volume, grid.view(len(volume), -1, *grid.shape[2:]), mode, align_corners=False)
        return views.unflatten(2, (-1, grid.shape[1])).transpose(1, 2).flatten(0, 1)

    def sample_back(self, views: torch.Tensor, instances: Instances) -> torch.Tensor:
        """The ``(n, channels)`` values of coarse ``views`` at the voxels of ``instances``, whose ids index them."""
        ids = instances.ids
        offsets = ((instances.voxels[:, 1:] - self.centres[ids])[:, :, None] * self.axes[ids]).sum(1)
        shape = offsets.new_tensor(self.shape)
        points = offsets / self.zooms[ids, None] + shape / 2
        points[:, 0] += ids * self.shape[0]  # the views are stacked along their first axis
        shape[0] *= len(views)
        stack, grid = views.transpose(0, 1).flatten(1, 2)[None], (2 * points / shape - 1).flip(1)[None, None, None]
        return F.grid_sample(stack, grid, align_corners=False)[0, :, 0, 0].T
