"""Train a peer for a fixed time, and choose its post-processing on the validation bags."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from monai.losses import DiceCELoss
from peer_crops import Crops
from peers import Peer, PostProcessing, erase_small
from read_ahead import read_ahead
from torch import nn
from tqdm import tqdm

from baggage_seg.data.store import StoredCase
from baggage_seg.metrics import ScanScore, quality, score_scan
from baggage_seg.transforms.regions import bounding_box

LEARNING_RATE, WEIGHT_DECAY, WARM_UP, DECAY = 3e-3, 0.01, 0.03, 0.7
PRIOR_LOGIT, SETTLED = -4.0, 0.9
GPU_READERS = 6
THRESHOLDS, LEAST_VOXELS = (-1.0, 0.0, 1.0, 2.5), (300, 5_000, 20_000)
FEWEST_VALIDATION_BAGS = 4  # the fourth is clean


def rate_share(progress: float) -> float:
    """Warm up, hold, and fall to zero at the end."""
    return max(min((progress + 1e-3) / WARM_UP, 1, (1 - progress) / DECAY), 0)


def _average_norms_afresh(network: nn.Module) -> None:
    """Batch norms otherwise remember only the last ten or so batches, too few when each holds two crops."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm3d):
            module.reset_running_stats()
            module.momentum = None


def train_peer(peer: Peer, cases: Sequence[StoredCase], minutes: float) -> dict[str, Any]:
    """Loading the cases counts against the minutes, as it does for us."""
    began, network = time.perf_counter(), peer.network.train()
    head = [module for module in network.modules() if isinstance(module, nn.Conv3d)][-1]
    assert head.bias is not None
    nn.init.constant_(head.bias, PRIOR_LOGIT)
    crops = Crops(cases, peer)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    # Squared, Dice is best where the prediction equals a cell's share, which places the outline within the cell.
    criterion = DiceCELoss(sigmoid=True, batch=True, squared_pred=True)
    readers = GPU_READERS if crops.from_disk and peer.device.type == "cuda" else 0
    first = asked = time.perf_counter()
    seconds, steps, waited, progress = max(began + 60 * minutes - first, 1e-3), 0, 0.0, 0.0
    with tqdm(desc=f"Training {type(peer).__name__}", unit="step", mininterval=5, disable=None) as bar:
        for raw, shares in read_ahead(crops.batch, itertools.count(), readers, ThreadPoolExecutor):
            waited += time.perf_counter() - asked
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate_share(progress)
            optimizer.zero_grad()
            loss = criterion(peer.forward(raw), shares)
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
            optimizer.step()
            steps, asked = steps + 1, time.perf_counter()
            bar.set_postfix(loss=loss.item(), refresh=False)
            bar.update()
            before, progress = progress, (asked - first) / seconds
            if progress >= 1:
                break
            if before < SETTLED <= progress:
                _average_norms_afresh(network)
    network.eval()
    return {"steps": steps, "share_waiting_for_data": round(waited / (asked - first), 4)}


def validate(
    peer: Peer, cases: Sequence[StoredCase], seconds: float = math.inf
) -> dict[PostProcessing, list[ScanScore]]:
    """The cases' scores under each post-processing. Those that ``seconds`` leave no time for are left out."""
    began, scores = time.perf_counter(), defaultdict(list)
    for done, case in enumerate(cases, start=1):
        box, logits = peer.logits(case.array("image")[...])
        label, passed = case.array("label")[...], np.zeros(case.shape, np.uint8)
        values = logits.cpu().numpy()
        for threshold in THRESHOLDS:
            passed[box] += values > threshold
        busy = bounding_box(passed | label) or (slice(0, 1),) * 3
        for rank, threshold in enumerate(THRESHOLDS):
            mask = (passed[busy] > rank).view(np.uint8)
            for least in LEAST_VOXELS:
                erase_small(mask, least)
                scores[PostProcessing(threshold, least)].append(score_scan(mask, label[busy]))
        if done >= FEWEST_VALIDATION_BAGS and (time.perf_counter() - began) * (done + 1) / done > seconds:
            break
    return dict(scores)


def best_post_processing(
    peer: Peer, cases: Sequence[StoredCase], seconds: float = math.inf
) -> tuple[PostProcessing, list[ScanScore]]:
    """It is chosen by the figure that chooses our weights."""
    return max(validate(peer, cases, seconds).items(), key=lambda trial: (quality(trial[1]), -abs(trial[0].threshold)))
