import pytest
import torch

from baggage_seg.data.shape_plan import ShapePlan
from baggage_seg.engines import default_classifier, paper_classifier
from baggage_seg.networks.int8 import from_int8, to_int8


@pytest.mark.parametrize(
    ("k", "trainable", "in_the_paper"),
    [
        (1, 121_376, 122_032),
        (2, 340_760, 341_688),
        (4, 1_080_200, 1_081_672),
        (8, 3_761_768, 3_764_328),
        (16, None, 14_826_408),
    ],
)
def test_the_wide_resnet_has_the_papers_parameters(k, trainable, in_the_paper):
    network = paper_classifier(ShapePlan(), k=k, dropout=0.3)
    assert trainable in (None, sum(weight.numel() for weight in network.parameters()))
    assert sum(w.numel() for w in network.state_dict().values() if w.is_floating_point()) == in_the_paper


@pytest.mark.parametrize("build", [default_classifier, paper_classifier])
@pytest.mark.parametrize("grid", [8, 30, 45])
def test_any_grid_and_dropout_only_in_training(build, grid):
    network, grids = build(ShapePlan(), k=1, dropout=0.5), torch.rand(2, 1, grid, grid, grid)
    assert not torch.equal(network(grids), network(grids))
    logits = network.eval()(grids)
    assert torch.equal(logits, network(grids)) and logits.shape == (2, 40)


def test_int8_weights_are_within_half_a_step():
    weights = default_classifier(ShapePlan(), k=2).state_dict()
    packed = to_int8(weights)
    assert sum(w.nbytes for w in packed.values()) < 0.3 * sum(w.nbytes for w in weights.values())
    for name, restored in from_int8(packed).items():
        assert (restored - weights[name]).abs().max() <= weights[name].abs().max() / 253
