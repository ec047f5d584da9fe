"""One training run on films, for a tuning trial or for the candidate itself."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from cxrgate.cohorts.films import Films
from cxrgate.config.models import ModelConfig, Recipe
from cxrgate.evaluation.selection import mean_figures
from cxrgate.inference.predict import predict
from cxrgate.models.build import build_network
from cxrgate.models.network import Network
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.loop import Fitted, train
from cxrgate.training.module import Course
from cxrgate.training.records import Point


def fit(
    config: ModelConfig,
    development: Films,
    findings: Sequence[str],
    *,
    seed: int,
    title: str,
    report: Callable[[Point], None],
) -> Fitted[Network]:
    """Train on the train split and select on the validation split."""
    torch.manual_seed(seed)
    network = build_network(config, len(findings), pretrained=config.pretrained)
    training, validation = development.in_splits("train"), development.in_splits("validation")
    boxes = network.learns_from_boxes
    batches = TrainingBatches(training, findings, config.recipe, seed, boxes=boxes)
    network.prepare(config.recipe, batches.prevalences)

    def validate() -> dict[str, float]:
        predictions = predict(network, validation, findings, localise=False).predictions
        return mean_figures(validation.cohort, predictions, findings)

    parameters = _parameter_groups(network, config.recipe)
    course = Course(network.losses, parameters, config.recipe, validate, config.selection_metric)
    return train(network, course, batches, title=title, report=report)


def _parameter_groups(network: Network, recipe: Recipe) -> list[dict[str, Any]]:
    new = [weights for layer in network.new_layers() for weights in layer.parameters()]
    taken = set(new)
    rest = [one for one in network.parameters() if one.requires_grad and one not in taken]
    return [
        {"params": rest},
        {"params": new, "lr": recipe.head_learning_rate or recipe.learning_rate},
    ]
