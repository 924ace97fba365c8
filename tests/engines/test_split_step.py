import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from baggage_seg.engines import PrepareStages, SplitStep, train
from baggage_seg.errors import InputError


def engine_for(network):
    return SimpleNamespace(
        network=network,
        optimizer=torch.optim.SGD(network.parameters(), 0.1),
        prepare_batch=PrepareStages(),
        inferer=lambda inputs, network: network(inputs),
        loss_function=lambda logits, targets: (logits - targets).square().flatten(1).mean(1),
        fire_event=lambda _: None,
        state=SimpleNamespace(device="cpu"),
    )


@pytest.mark.parametrize(("batch", "parts"), [(4, 2), (3, 2), (5, 3), (1, 2), (2, 1)])
def test_parts_learn_what_the_whole_batch_would(batch, parts):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv3d(4, 1, 1))
    split, whole, step = engine_for(network), engine_for(copy.deepcopy(network)), SplitStep(parts)
    for _ in range(3):
        data = {"image": torch.randn(batch, 1, 5, 5, 5), "label": torch.randn(batch, 1, 5, 5, 5)}
        output, logits = step(split, data), whole.network(data["image"])
        loss = whole.loss_function(logits, data["label"]).mean()
        whole.optimizer.zero_grad()
        loss.backward()
        whole.optimizer.step()
        torch.testing.assert_close((output["pred"], output["loss"]), (logits, loss))
    torch.testing.assert_close(network.state_dict(), whole.network.state_dict())


def test_no_parts_are_refused(prepared, tmp_path):
    with pytest.raises(InputError, match="no number of parts"):
        train(prepared.folder, tmp_path, steps=1, parts=0)
