"""One training run on films, for a tuning trial or for the candidate itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cxrgate.datasets.pixels import ImageDataset
from cxrgate.metrics.thresholds import mean_figures
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import Network
from cxrgate.models.network_model import NetworkModel, build_network
from cxrgate.models.predict import predict_among_ranks
from cxrgate.models.recipe import Recipe
from cxrgate.runtime.hardware import seeded
from cxrgate.training.batches import Changes, StackedTargets, TrainingBatches
from cxrgate.training.loop import Fitted, Run, train
from cxrgate.training.module import TrainingTask


def fit(
    config: ModelConfig, development: ImageDataset, findings: Sequence[str], seed: int, run: Run
) -> Fitted[Network]:
    """Train a config that is `fitted_to` these films, and select on the validation split."""
    torch.manual_seed(seed)
    network = build_network(config.network, len(findings), pretrained=config.pretrained)
    recipe = config.recipe
    training, validation = development.in_splits("train"), development.in_splits("validation")
    batches = TrainingBatches(
        training, findings, recipe, seed, boxes=config.network.learns_from_boxes
    )
    network.prepare(recipe, prevalences=torch.from_numpy(batches.targets.labels).nanmean(dim=0))

    def losses(films: Tensor, changes: Changes, targets: StackedTargets) -> dict[str, Tensor]:
        # For a backbone with dropout, whose draws a resumed run must repeat.
        with seeded(targets.seeds[0], films.device):
            # Cleaned first, since augmentation would move a marker out of the surround.
            shown = batches.augmenter.apply(network.clean(films), changes)
            return network.losses(shown, targets.by_film())

    def validate() -> dict[str, float]:
        model = NetworkModel(network, findings, localise=False)
        predictions = predict_among_ranks(model, validation).predictions
        return mean_figures(validation.cohort, predictions, findings)

    groups = _parameter_groups(network, recipe)
    return train(
        network,
        TrainingTask(losses, groups, recipe, validate, config.network.selection_metric),
        batches,
        run,
    )


def _parameter_groups(network: Network, recipe: Recipe) -> list[dict[str, Any]]:
    new = [weights for layer in network.new_layers() for weights in layer.parameters()]
    taken = set(new)
    rest = [
        weights
        for weights in network.parameters()
        if weights.requires_grad and weights not in taken
    ]
    return [
        {"params": rest},
        {"params": new, "lr": recipe.head_learning_rate or recipe.learning_rate},
    ]
