"""The classifier's network."""

from typing import Any

import torch
from timm.layers.norm_act import BatchNormAct2d
from timm.models.densenet import DenseBlock, DenseTransition
from torch import Tensor, nn
from torch.nn import functional

from cxrgate.errors import InputError
from cxrgate.models.backbones import Normalise, create_backbone
from cxrgate.models.chexnet.gradcam import boxes_from_maps, grad_cam
from cxrgate.models.chexnet.settings import CheXNetSettings
from cxrgate.models.layers import start_at_prevalences
from cxrgate.models.losses import mean_cross_entropy
from cxrgate.models.network import Network, NetworkOutput, Target
from cxrgate.models.recipe import Recipe

# A channel that is scaled by less than this is a constant, to float32.
SMALLEST_SCALE = 1e-12


def rearrange(backbone: nn.Module) -> None:
    """Rewrite a DenseNet's layers to do the same sums faster. Other backbones are left alone."""
    for name, part in list(backbone.named_modules()):
        if isinstance(part, DenseTransition) and isinstance(part.pool, nn.AvgPool2d):
            # A 1 x 1 convolution commutes with an average, and after it has a quarter of the work.
            projection = part.get_submodule("conv")
            del part.conv
            part.add_module("conv", projection)
        elif isinstance(part, DenseBlock) and _has_relus(part):
            backbone.set_submodule(name, FoldingBlock(part))


class FoldingBlock(DenseBlock):
    """A dense block that folds its batch norms into its convolutions, to predict on a CPU.

    timm's layers each pass three times over all earlier features: to join, normalise and rectify
    them. Here they lie in one tensor, and a single clamp is left. Weights are folded anew for each
    batch, so that they cannot go stale in training.
    """

    def __init__(self, block: DenseBlock) -> None:
        nn.ModuleDict.__init__(self, dict(block.items()))

    def forward(self, init_features: Tensor) -> Tensor:
        is_predicting = not (self.training or torch.is_grad_enabled())
        if not (is_predicting and init_features.is_cpu and init_features.dtype == torch.float32):
            return super().forward(init_features)

        layers: list[Any] = list(self.values())
        films, filled, rows, columns = init_features.shape
        growth = layers[0].conv2.out_channels
        features = init_features.new_empty(films, rows, columns, filled + growth * len(layers))
        features[..., :filled] = init_features.permute(0, 2, 3, 1)
        for layer in layers:
            features[..., filled : filled + growth] = _grown(features[..., :filled], layer)
            filled += growth
        return features.permute(0, 3, 1, 2)


def _has_relus(block: Any) -> bool:
    norms = [norm for layer in block.values() for norm in (layer.norm1, layer.norm2)]
    return all(type(norm) is BatchNormAct2d and isinstance(norm.act, nn.ReLU) for norm in norms)


def _grown(features: Tensor, layer: Any) -> Tensor:
    """Give a dense layer's new features. Both they and `features` have their channels last.

    relu(scale * x + shift) is scale * x + shift, once x is held to one side of that line's root.
    """
    (scale, shift), (later_scale, later_shift) = _as_line(layer.norm1), _as_line(layer.norm2)
    is_constant = scale.abs() < SMALLEST_SCALE
    scale, shift = scale.masked_fill(is_constant, 0), shift.where(~is_constant, shift.relu())
    root = -shift / scale
    held = features.clamp(root.where(scale > 0, -torch.inf), root.where(scale < 0, torch.inf))

    weights = layer.conv1.weight.flatten(1) * later_scale[:, None]
    bottleneck = functional.conv2d(
        held.permute(0, 3, 1, 2), (weights * scale)[..., None, None], weights @ shift + later_shift
    )
    return layer.conv2(bottleneck.relu_()).permute(0, 2, 3, 1)


def _as_line(norm: BatchNormAct2d) -> tuple[Tensor, Tensor]:
    """Give each channel's scale and shift."""
    scale = norm.weight * (norm.get_buffer("running_var") + norm.eps).rsqrt()
    return scale, norm.bias - scale * norm.get_buffer("running_mean")


class CheXNet(Network):
    config: CheXNetSettings

    def __init__(self, config: CheXNetSettings, findings: int, *, pretrained: bool) -> None:
        super().__init__(config)
        config.check_cuts(findings)
        self.backbone = _backbone(config, pretrained=pretrained)
        rearrange(self.backbone)
        self.normalise = Normalise(self.backbone)
        self.head = nn.Linear(self.backbone.num_features, findings)

    def prepare(self, recipe: Recipe, prevalences: Tensor) -> None:
        super().prepare(recipe, prevalences)
        if recipe.class_balance:
            start_at_prevalences(self.head, prevalences)

    def new_layers(self) -> list[nn.Module]:
        return [self.head]

    def forward(self, films: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the feature maps that they were pooled from."""
        features = self.backbone.forward_features(self.normalise(films)).float()
        # In bfloat16 the scores would tie.
        with torch.autocast(films.device.type, enabled=False):
            return self.head(features.mean(dim=(2, 3))), features

    def losses(self, films: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        labels = torch.stack([target.labels for target in targets])
        logits, _ = self(films)
        return {"classification": mean_cross_entropy(logits, labels)}

    def read(self, films: Tensor, *, localise: bool) -> NetworkOutput:
        logits, features = self(films)
        # In float32, confident films would all tie at exactly 1.
        scores = logits.double().sigmoid()
        if not localise:
            return NetworkOutput(scores)
        with torch.autocast(films.device.type, enabled=False):
            maps = grad_cam(features, self.head.weight)
            detections = boxes_from_maps(maps, scores, films.shape[-1], self.config.cuts)
        return NetworkOutput(scores, detections, maps)


def _backbone(config: CheXNetSettings, *, pretrained: bool) -> Any:
    if config.map_stride is None:
        return create_backbone(config, pretrained=pretrained, num_classes=0)
    try:
        # The last stages dilate where they would have strided, so published weights still fit.
        return create_backbone(
            config, pretrained=pretrained, num_classes=0, output_stride=config.map_stride
        )
    except InputError as error:
        if not isinstance(error.__cause__, TypeError | AssertionError):
            raise
        raise InputError(
            f'The backbone "{config.backbone}" cannot give a finer map.\n'
            "Remove map_stride and raise size, or choose a ResNet or an EfficientNet."
        ) from error
