import pytest
import torch
from torch.nn import functional as F

from baggage_seg.data.plan import Plan
from baggage_seg.engines import Muon, default_network
from baggage_seg.networks import NETWORKS, HiLoCNN, frozen
from baggage_seg.networks.convolution import Conv3d
from baggage_seg.networks.shared_coarse import enlarge
from baggage_seg.networks.unet import SubpixelConv3d


def test_the_papers_network_has_the_papers_parameters():
    assert sum(parameter.numel() for parameter in HiLoCNN().parameters()) == 3_396_098


def test_every_level_of_the_papers_network_reaches_its_output():
    pyramid = torch.rand(2, 3, 8, 8, 8, requires_grad=True)
    logits = HiLoCNN(levels=3, out_channels=4)(pyramid)
    logits.square().sum().backward()
    assert logits.shape == (2, 4, 8, 8, 8)
    assert pyramid.grad.abs().sum((0, 2, 3, 4)).min() > 0


@pytest.mark.parametrize("factor", [(4, 4, 4), (1, 2, 4)])
def test_enlarging_is_trilinear_interpolation(factor):
    context = torch.rand(2, 3, 5, 6, 7)
    z, y, x = factor
    expected = F.interpolate(context, scale_factor=factor, mode="trilinear")[..., z:-z, y:-y, x:-x]
    torch.testing.assert_close(enlarge(context, factor), expected)


@pytest.mark.parametrize(("build", "channels"), [(lambda: default_network(Plan()), 1), (HiLoCNN, 2)])
def test_freezing_and_rebuilding_keep_the_output(build, channels):
    torch.manual_seed(0)
    network, image = build(), torch.rand(2, channels, 16, 16, 16)
    network(image * 3)  # moves the batch norms' statistics
    expected = network.eval()(image)
    rebuilt = NETWORKS[type(network).__name__](**network.arguments)
    rebuilt.load_state_dict(network.state_dict())
    folded = frozen(rebuilt, "cpu")
    assert not any(isinstance(module, torch.nn.BatchNorm3d) for module in folded.modules())
    torch.testing.assert_close(folded(image), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("stride", [(2, 2, 2), (1, 2, 3)])
def test_upsampling_is_a_transposed_convolution(stride):
    layer, x = SubpixelConv3d(5, 3, stride, bias=True), torch.rand(2, 5, 3, 4, 6)
    torch.testing.assert_close(layer(x), F.conv_transpose3d(x, layer.weight, layer.bias, stride))


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (2, 2, 0), ((3, 4, 4), (1, 2, 2), 1)])
def test_one_small_input_is_convolved_by_onednn_as_torch_would(kernel, stride, padding):
    layer, x = Conv3d(8, 4, kernel, stride, padding).eval(), torch.rand(1, 8, 4, 6, 6)
    with torch.profiler.profile() as profile:
        ours = layer(x)
    torch.testing.assert_close(ours, F.conv3d(x, layer.weight, layer.bias, stride, padding))
    assert "aten::mkldnn_convolution" in {event.name for event in profile.events()}


def test_muon_steps_as_torchs_own_does_on_the_flattened_kernel():
    torch.manual_seed(0)
    start = torch.randn(16, 8, 3, 3, 3)
    kernel, matrix, bias = start.clone().requires_grad_(), start.flatten(1).clone().requires_grad_(), torch.zeros(3)
    ours = Muon([kernel, bias.requires_grad_()], lr=0.01, weight_decay=0.1)
    theirs = torch.optim.Muon([matrix], lr=0.01, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad, bias.grad = torch.randn_like(start), torch.ones(3)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    torch.testing.assert_close((kernel - start).flatten(1), matrix - start.flatten(1), atol=6e-4, rtol=0)
    torch.testing.assert_close(bias, torch.full((3,), -0.03))
