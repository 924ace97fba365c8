import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from baggage_seg.data.plan import Plan
from baggage_seg.engines import default_hilo_onet, default_onet
from baggage_seg.inferers import OccupancyInferer
from baggage_seg.networks import GlobalLatent, HiLoONet, SuperResolutionONet, channels_last, mixed_precision
from baggage_seg.networks.averaging import averaged
from baggage_seg.networks.convolution import SameConv3d
from baggage_seg.networks.points import PointLinear


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network):
    return sum(weight.numel() for weight in network.parameters())


@pytest.mark.parametrize(
    ("wide", "counts"), [(True, (3_426_017, 2_197_217, 3_303_137)), (False, (1_993_825, 765_025, 1_870_945))]
)
def test_the_six_variants_have_the_papers_parameters(wide, counts):
    variants = [(True, True), (True, False), (False, True)]
    assert tuple(count(SuperResolutionONet(concatenate=a, conditional=b, wide=wide)) for a, b in variants) == counts


def test_hilo_with_the_onet_decoder_has_the_papers_parameters():
    assert count(HiLoONet()) == 6_910_087
    assert [HiLoONet(window=w).entry.in_features - 3 for w in (16, 32, 48)] == [4096, 4096, 1728]


def test_multiplying_the_latent_once_equals_concatenation():
    layer, coordinates, latent = PointLinear(7, 5), torch.randn(2, 11, 3), torch.randn(2, 7)
    joined = torch.cat([coordinates, latent[:, None].expand(-1, 11, -1)], 2)
    torch.testing.assert_close(layer.joined(coordinates, latent), layer(joined))


def test_the_encoders_norm_is_an_instance_norm():
    norm, x = SuperResolutionONet().encoder[0].main[1], torch.randn(2, 32, 4, 5, 6)
    torch.testing.assert_close(norm(x), F.instance_norm(x), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("concatenate", "conditional"), [(True, False), (False, True)])
def test_the_scan_reaches_the_answer_by_either_way(concatenate, conditional):
    network = SuperResolutionONet(concatenate=concatenate, conditional=conditional, size=(32, 32, 32))
    optimizer, scans = torch.optim.SGD(network.parameters(), 0.1), torch.rand(2, 1, 32, 32, 32)
    points = torch.randint(256, (1, 50, 3)).expand(2, -1, -1)
    network(scans, points)[0].mean().backward()
    optimizer.step()
    first, second = network.eval()(scans, points)
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_mixed_precision_gives_true_gradients_on_shallow_inputs(depth):
    convolution, x = channels_last(SameConv3d(64, 8), "cpu"), torch.randn(2, 64, depth, 4, 4)
    for _ in range(8):  # the fault reads memory that was never set
        torch.full((2**16,), torch.nan)
        with mixed_precision(x.device):
            mixed = convolution(x).float()
        ours, true = (torch.autograd.grad(y.square().sum(), convolution.weight)[0] for y in (mixed, convolution(x)))
        assert (ours - true).norm() < 0.02 * true.norm()


def at(logits, points):
    return torch.stack([item[(slice(None), *own.T)] for item, own in zip(logits, points, strict=True)])


def test_hilo_answers_at_points_as_it_does_for_the_whole_window():
    network, pyramid, points = HiLoONet(window=8).eval(), torch.rand(2, 2, 8, 8, 8), torch.randint(8, (2, 40, 3))
    torch.testing.assert_close(network(pyramid, points), at(network(pyramid), points), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("build", [default_hilo_onet, default_onet])
def test_the_defaults_answer_at_points_as_they_do_for_the_whole_window(build):
    network, points = build(Plan(window=(16, 8, 24))).eval(), torch.randint(8, (2, 40, 3)) * torch.tensor([2, 1, 3])
    windows, context = torch.rand(2, 1, 16, 8, 24), torch.rand(2, 1, 6, 4, 8)
    wanted = at(network.refine(windows, context), points)
    torch.testing.assert_close(network.refine(windows, context, points), wanted, atol=1e-5, rtol=1e-4)


def test_a_whole_scan_is_decoded_as_training_windows_are():
    network, scan = default_onet(Plan()).eval(), torch.rand(1, 1, 32, 32, 32)
    nn.init.constant_(network.coarse.head.bias, 0.0)  # every cell is a suspect
    torch.testing.assert_close(OccupancyInferer()(scan, network), network(scan), atol=1e-5, rtol=1e-4)


class Threshold(GlobalLatent):
    """Its latent is the piece itself."""

    size, factor = (4, 5, 3), (8, 8, 8)

    def __init__(self, cell):
        super().__init__()
        self.cell = (cell,) * 3

    def encode(self, pooled):
        assert pooled.shape[2:] == self.size
        return pooled[0, 0]

    def decode(self, latent, points):
        assert points.min() >= 0
        return (latent[tuple((points[0] // 8).T)] - 0.5)[None, None]


@pytest.mark.parametrize("cell", [1, 8])
@pytest.mark.parametrize("cells", [(2, 2, 2), (4, 5, 3), (13, 6, 7)])
def test_a_scan_of_any_length_is_covered_by_pieces(cells, cell):
    scan = np.kron(np.random.default_rng(0).random(cells) < 0.4, np.ones((8, 8, 8), np.uint8))[:-2, :-1]
    for network in (Threshold(cell), averaged([Threshold(cell)] * 2, [(1, 0.2), (1, -0.2)], levels=1, mirror=False)):
        np.testing.assert_array_equal(OccupancyInferer().labels(scan, network).mask, scan)
