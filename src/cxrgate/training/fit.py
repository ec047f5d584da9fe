"""One training run on films, for a tuning trial or for the candidate itself."""

from collections.abc import Callable, Sequence

import torch

from cxrgate.cohorts.films import Films
from cxrgate.config.models import ModelConfig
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
    batches = TrainingBatches(development.in_splits("train"), findings, config.recipe, seed)
    validation = development.in_splits("validation")

    def validate() -> dict[str, float]:
        predictions = predict(network, validation, findings, localise=False).predictions
        return mean_figures(validation.cohort, predictions, findings)

    parameters = list(network.parameters())
    course = Course(network.losses, parameters, config.recipe, validate, config.selection_metric)
    return train(network, course, batches, title=title, report=report)
