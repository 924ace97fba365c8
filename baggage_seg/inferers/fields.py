"""A scan and an occupancy network as one function of the scan's voxels."""

import numpy as np
import torch

from baggage_seg.inferers.decision import SUSPECT, sharpened
from baggage_seg.inferers.labels import background
from baggage_seg.networks import GlobalLatent, LocalONet, channels_for
from baggage_seg.networks.local_onets import stencil_indices
from baggage_seg.networks.points import interpolate_at
from baggage_seg.transforms.pooling import average_pool, crop
from baggage_seg.transforms.regions import dilate
from baggage_seg.transforms.scaling import Scaling


class PiecewiseField:
    """For a network of a fixed size. Each point is answered from the piece whose middle is nearest."""

    def __init__(self, scan: np.ndarray, network: GlobalLatent, scaling: Scaling, device: torch.device) -> None:
        from baggage_seg.transforms.pieces import piece_starts  # it imports MONAI

        pooled = average_pool(scan, network.factor, scaling.padding)
        starts = piece_starts(pooled.shape, network.size)
        self.network, self.counts = network, [len(along) for along in starts]
        self.borders = [
            torch.from_numpy((along[1:] + along[:-1] + side) * f // 2).to(device)
            for along, side, f in zip(starts, network.size, network.factor, strict=True)
        ]
        self.pieces = []
        for start in np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, 3):
            piece = torch.from_numpy(scaling(crop(pooled, start.tolist(), network.size, scaling.padding))).to(device)
            self.pieces.append((torch.from_numpy(start * network.factor).to(device), network.encode(piece[None, None])))

    def __call__(self, points: torch.Tensor) -> torch.Tensor:
        z, y, x = (
            torch.bucketize(at, b, right=True) for at, b in zip(points.T.contiguous(), self.borders, strict=True)
        )
        owners, answers = (z * self.counts[1] + y) * self.counts[2] + x, []
        for number in owners.unique().tolist():
            corner, latent = self.pieces[number]
            answers.append(self.network.decode(latent, (points[owners == number] - corner)[None])[0].T)
        return torch.cat(answers)[owners.argsort(stable=True).argsort()]


class LocalField:
    """For a ``LocalONet`` and its coarse stage's answer. What lies apart from every suspect cell is background."""

    def __init__(
        self,
        scan: np.ndarray,
        network: LocalONet,
        scaling: Scaling,
        context: np.ndarray,
        judged: bool,
        device: torch.device,
    ) -> None:
        self.scan, self.network, self.scaling = scan, network, scaling
        self.possible = torch.from_numpy(dilate(context.sum(0) > SUSPECT)).to(device)
        self.context = torch.from_numpy(sharpened(context[None]) if judged else context[None]).to(device)
        self.spanned = np.multiply(context.shape[1:], network.factor).tolist()
        self.channels = channels_for(len(context))

    def __call__(self, points: torch.Tensor) -> torch.Tensor:
        logits = background(len(points), self.channels, (), points.device)
        possible = self.possible[tuple((points // points.new_tensor(self.network.factor)).T)]
        if len(asked := points[possible]):
            # The scan stays on the host and in its own type: only the stencils become floats.
            values = self.scaling(self.scan[tuple(at.numpy() for at in stencil_indices(asked.cpu(), self.scan.shape))])
            near = interpolate_at(self.context, asked[None], self.spanned)[0].T
            logits[possible] = self.network.decode(torch.from_numpy(values).to(points.device), near).float()
        return logits
