import pytest

from cxrgate.errors import InputError
from cxrgate.models.network_model import try_network
from tests.support import changed_model, tiny_model


def with_backbone(architecture, backbone):
    return changed_model(tiny_model(architecture), backbone=backbone)


@pytest.mark.parametrize(
    ("architecture", "backbone"), [("chexnet", "densenet121"), ("chexdet", "efficientnet_b2")]
)
def test_the_papers_backbones_run(architecture, backbone):
    assert try_network(with_backbone(architecture, backbone), 9, origin="m") > 6_000_000


@pytest.mark.parametrize(
    ("architecture", "backbone", "message"),
    [
        ("chexnet", "densnet121", 'Did you mean "densenet121"'),
        ("chexnet", "test_vit", "does not run as a chexnet"),
        ("chexdet", "test_vit", "does not end in strides"),
        ("chexnet", "local-dir:nowhere", "cannot be loaded"),
    ],
)
def test_an_unusable_backbone_is_refused_by_name(architecture, backbone, message):
    with pytest.raises(InputError, match=f"models.m.backbone: .*{message}"):
        try_network(with_backbone(architecture, backbone), 2, origin="models.m")
