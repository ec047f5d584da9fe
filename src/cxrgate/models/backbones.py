"""timm's backbones, on one channel."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path
from torch import Tensor, nn

from cxrgate.errors import InputError, suggest
from cxrgate.models.settings import LOCAL_DIR, BackboneDefinition, NetworkSettings

IMAGENET_CLASSES = 1000


class Normalise(nn.Module):
    """Scale films as the backbone expects. The constants are saved with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(backbone.pretrained_cfg[name]).mean())

    def forward(self, films: Tensor) -> Tensor:
        return ((films - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def create_backbone(config: NetworkSettings, *, pretrained: bool, **options: Any) -> Any:
    """Build the backbone that is named as timm names it, or as `local-dir:FOLDER`."""
    name, definition = config.backbone or "", config.backbone_definition
    if ":" not in name and not timm.is_model(name):
        raise InputError(f'"{name}" is not a timm backbone. {suggest(name, _relatives_of(name))}')
    with _explaining_failures(name):
        if pretrained or definition is None:
            return timm.create_model(name, pretrained=pretrained, in_chans=1, **options)
        # Not `create_model`, which would let a bundle's arguments name a checkpoint to unpickle.
        fixed = {
            "pretrained": False,
            "in_chans": 1,
            "pretrained_cfg_overlay": {"mean": definition.mean, "std": definition.std},
        }
        create = timm.models.model_entrypoint(definition.architecture)
        return create(**definition.model_args | options | fixed)


def create_stages(config: NetworkSettings, strides: tuple[int, ...], *, pretrained: bool) -> Any:
    """Build a backbone that returns its last stages' features, which must have these strides."""
    last = tuple(range(-len(strides), 0))
    backbone = create_backbone(config, pretrained=pretrained, features_only=True, out_indices=last)
    if tuple(backbone.feature_info.reduction()) != strides:
        raise InputError(
            f'The backbone "{config.backbone}" does not end in strides {strides}, which '
            f"{config.architecture} needs. Choose an EfficientNet or a ResNet, for example."
        )
    return backbone


def with_backbone_definition[A: NetworkSettings](config: A, folder: Path) -> A:
    """Return settings that hold their backbone's definition. `folder` is the study's."""
    name = config.within(folder).backbone or ""
    if ":" not in name or config.backbone_definition:
        return config
    with _explaining_failures(config.backbone or ""):
        source, place = timm.models.parse_model_name(name)
        load = load_model_config_from_path if source == "local-dir" else load_model_config_from_hf
        published, architecture, model_args = load(place)
        defaults = timm.models.PretrainedCfg()
        definition = BackboneDefinition(
            architecture=architecture,
            model_args=model_args,
            mean=published.get("mean", defaults.mean),
            std=published.get("std", defaults.std),
        )
    return config.model_copy(update={"backbone_definition": definition})


def dropped_outputs(config: NetworkSettings) -> int:
    """Count the outputs of a head that a backbone's folder holds, unless it is for photographs."""
    name = config.backbone or ""
    if not name.lower().startswith(LOCAL_DIR):
        return 0
    with _explaining_failures(name):
        published, _, model_args = load_model_config_from_path(name[len(LOCAL_DIR) :])
    outputs = model_args.get("num_classes", published.get("num_classes")) or 0
    return outputs if outputs < IMAGENET_CLASSES else 0


@contextmanager
def _explaining_failures(name: str) -> Iterator[None]:
    try:
        yield
    # timm and the hub's client report a bad tag, a missing file and a dead network each in its way.
    except Exception as error:
        raise InputError(
            f'The backbone "{name}" cannot be loaded: {str(error).strip().splitlines()[0]}\n'
            "Choose a convolutional timm model. If its weights cannot be downloaded, give "
            "`backbone: local-dir:FOLDER`, or set `pretrained: false`. To validate a finished "
            "model, use `architecture: onnx` or `python`: see docs/ready-made.md."
        ) from error


def _relatives_of(name: str) -> list[str]:
    return timm.list_models(f"{name[:3]}*") or ["densenet121", "efficientnet_b2", "resnet18"]
