"""Group the coarse voxels of a batch into instances, on the tensors' own device."""

from typing import NamedTuple

import torch
from torch.nn import functional as F

GROWTH_STEPS = 4  # coarse voxels across which a seed claims the contact zone and rim around it


class Instances(NamedTuple):
    """The ``(n, 4)`` batch, z, y and x indices of the grouped coarse voxels, and each one's ``(n,)`` instance id.

    Ids count from 0 and ascend with the batch index.
    """

    voxels: torch.Tensor
    ids: torch.Tensor
    sizes: torch.Tensor

    def compute_means(self, values: torch.Tensor) -> torch.Tensor:
        """The ``(instances, channels)`` means of ``(n, channels)`` values."""
        return values.new_zeros(len(self.sizes), values.shape[1]).index_add_(0, self.ids, values) / self.sizes[:, None]

    def gather(self, volume: torch.Tensor) -> torch.Tensor:
        """The ``(n, channels)`` values of a ``(batch, channels, z, y, x)`` volume at the voxels."""
        batch, z, y, x = self.voxels.T
        return volume[batch, :, z, y, x]

    def select(self, ids: torch.Tensor) -> Instances:
        """The instances with these ``ids``, renumbered by position. A repeated id keeps its first position."""
        count = len(ids)
        positions = ids.new_full((len(self.sizes),), count)
        positions = positions.scatter_reduce_(0, ids, torch.arange(count, device=ids.device), "amin")[self.ids]
        (kept,) = (positions < count).nonzero().T
        return Instances(self.voxels[kept], positions[kept], self.sizes[ids])


def _find_roots(node_count: int, edges: torch.Tensor) -> torch.Tensor:
    """The lowest node of each node's connected component, by union-find over ``(2, edges)`` node pairs."""
    roots = torch.arange(node_count, device=edges.device)
    while edges.shape[1]:
        roots.scatter_reduce_(0, edges.amax(0), edges.amin(0), "amin")
        while not torch.equal(roots, grandparents := roots[roots]):
            roots = grandparents[grandparents]
        edges = roots[edges]
        edges = edges[:, edges[0] != edges[1]]
    return roots


def group_instances(foreground: torch.Tensor, seeds: torch.Tensor) -> Instances:
    """Each face-connected component of ``seeds`` is an instance, which then grows into ``foreground``.

    Both are boolean ``(batch, z, y, x)`` masks. Foreground that no seed reaches belongs to no instance.
    """
    padded = F.pad(foreground | seeds, (1,) * 6).contiguous()
    voxels = padded.nonzero()
    strides, node_count = voxels.new_tensor(padded.stride()), len(voxels)
    offsets = (voxels * strides).sum(1)
    nodes = torch.full((padded.numel(),), node_count, dtype=torch.int32, device=voxels.device)
    nodes[offsets] = torch.arange(node_count, dtype=torch.int32, device=voxels.device)
    neighbours = nodes[offsets[:, None] + torch.cat([strides[1:], -strides[1:]])].long()
    voxels[:, 1:] -= 1
    is_seed = F.pad(seeds[tuple(voxels.T)], (0, 1))  # the extra node stands for a missing neighbour
    sources, axes = (is_seed[:-1, None] & is_seed[neighbours[:, :3]]).nonzero().T
    roots = _find_roots(node_count + 1, torch.stack([sources, neighbours[sources, axes]])).where(is_seed, -1)
    (pending,) = (~is_seed[:-1]).nonzero().T
    for _ in range(GROWTH_STEPS):
        current = roots[pending]
        roots[pending] = current.where(current >= 0, roots[neighbours[pending]].amax(1))
    (grouped,) = (roots >= 0).nonzero().T
    _, ids, sizes = roots[grouped].unique(return_inverse=True, return_counts=True)
    return Instances(voxels[grouped], ids, sizes)
