import copy

import pytest
import timm
import torch
from timm.models.densenet import DenseNet
from torch import nn

from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.chexnet.classifier import rearrange
from cxrgate.models.network_model import build_network


def unsettle(network):
    """Give the norms what training can: scales of either sign, and some that have died."""
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.weight.data.normal_()[:4] = torch.tensor([0, 0, 1e-40, -1e-9])
        norm.bias.data.normal_()[:4] = torch.tensor([1, -1, -1, -1])
        norm.running_mean.normal_()
        norm.running_var.uniform_(0.5, 2)


def small_pair(**options):
    torch.manual_seed(0)
    timms = DenseNet(growth_rate=8, block_config=(3, 2), in_chans=1, num_classes=0, **options)
    unsettle(timms)
    rearrange(ours := copy.deepcopy(timms))
    return ours.eval(), timms.eval(), torch.randn(2, 1, 32, 48)


def joins_features(network, films):
    with torch.autograd.profiler.profile() as profile:
        network(films)
    return any(event.name == "aten::cat" for event in profile.function_events)


@torch.no_grad()
def test_chexnet_predicts_with_timms_weights_and_features_but_joins_none():
    config = CheXNetArchitecture(architecture="chexnet", backbone="densenet121", size=64)
    ours = build_network(config, 2).backbone.eval()
    timms = timm.create_model("densenet121", in_chans=1, num_classes=0).eval()
    timms.load_state_dict(ours.state_dict())
    films = torch.randn(2, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(ours(films), timms(films), rtol=1e-4, atol=1e-5)
    assert isinstance(ours.features.transition1[1], nn.AvgPool2d)
    assert (joins_features(ours, films), joins_features(timms, films)) == (False, True)


@pytest.mark.parametrize("activation", ["relu", "silu"])
@torch.no_grad()
def test_folding_holds_for_any_norm_and_follows_weights_that_change(activation):
    ours, timms, films = small_pair(act_layer=activation)
    for _ in range(2):
        expected = timms.forward_features(films)
        torch.testing.assert_close(ours.forward_features(films), expected, rtol=1e-4, atol=1e-4)
        unsettle(timms)
        ours.load_state_dict(timms.state_dict())


@pytest.mark.parametrize("training", [True, False])
def test_gradients_are_timms(training):
    *networks, films = small_pair()
    for network in networks:
        network.train(training)(films).sum().backward()
    ours, timms = (
        {name: weights.grad for name, weights in each.named_parameters()} for each in networks
    )
    torch.testing.assert_close(ours, timms, rtol=1e-3, atol=1e-3)
