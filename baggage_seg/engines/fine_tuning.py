"""Begin from another model's weights."""

import logging
from pathlib import Path

from torch import nn

from baggage_seg.errors import InputError
from baggage_seg.pipeline.model_folder import read_weights

logger = logging.getLogger(__name__)


def start_from(folder: Path, network: nn.Module) -> None:
    """Take each tensor that has the same name and shape. Those that depend on the number of classes may differ."""
    own = network.state_dict()
    fitting = {name: t for name, t in read_weights(folder).items() if name in own and own[name].shape == t.shape}
    share = sum(tensor.numel() for tensor in fitting.values()) / sum(tensor.numel() for tensor in own.values())
    if share < 0.5:
        cause = f"has another network: only {share:.0%} of the new one's weights are in it"
        raise InputError(folder, cause, "Train with the bundle and settings that it had, or without --from")
    network.load_state_dict(fitting, strict=False)
    logger.info("Took %.1f%% of the weights from %s", 100 * share, folder)
