import pytest
import timm
import torch

from cxrgate.models.build import build_network
from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.chexnet.gradcam import boxes_from_maps, grad_cam
from cxrgate.models.network import Target
from tests.support import tiny_model


def random_films():
    torch.manual_seed(0)
    return torch.randint(256, (2, 1, 64, 64), dtype=torch.uint8)


def test_grad_cam_equals_its_definition_by_gradients():
    films = random_films()
    network = build_network(tiny_model("chexnet").network, 3).eval()
    logits, features = network(films)
    maps = grad_cam(features, network.head.weight)
    assert maps.any()
    for finding in range(3):
        (gradient,) = torch.autograd.grad(logits[:, finding].sum(), features, retain_graph=True)
        expected = (gradient.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1).relu()
        expected = (expected / expected.amax(dim=(1, 2), keepdim=True)).nan_to_num()
        torch.testing.assert_close(maps[:, finding], expected, atol=1e-4, rtol=0)


def test_each_hot_region_is_a_box_scored_by_probability_times_peak():
    maps = torch.zeros(2, 16, 16)
    maps[0, 2:4, 5:9], maps[0, 10:12, 0:2], maps[0, 14, 14] = 1, 0.8, 0.5
    detections = boxes_from_maps(maps, torch.tensor([0.5, 0.9]), size=16)
    assert detections.boxes.tolist() == [[5, 2, 9, 4], [0, 10, 2, 12]]
    assert detections.scores.tolist() == pytest.approx([0.5, 0.4])
    assert detections.findings.tolist() == [0, 0]


def test_an_unknown_label_teaches_nothing():
    films = random_films()
    network = build_network(tiny_model("chexnet").network, 2)
    target = Target(torch.tensor([1, torch.nan]), torch.empty(0, 4), torch.empty(0, dtype=int))
    network.losses(films, [target, target])["classification"].backward()
    assert (network.head.bias.grad != 0).tolist() == [True, False]


def test_the_rearranged_densenet_gives_timms_features_from_the_same_weights():
    config = CheXNetArchitecture(architecture="chexnet", backbone="densenet121", size=64)
    ours = build_network(config, 2).backbone
    timms = timm.create_model("densenet121", in_chans=1, num_classes=0)
    timms.load_state_dict(ours.state_dict())
    films = torch.randn(2, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    assert isinstance(ours.features.transition1[1], torch.nn.AvgPool2d)
    torch.testing.assert_close(ours.eval()(films), timms.eval()(films), rtol=1e-4, atol=1e-5)
