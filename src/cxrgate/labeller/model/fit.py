"""Train a labeller, and fix its thresholds on validation reports."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from cxrgate.config.labeller import LabellerRecipe, TrainingSettings
from cxrgate.errors import InputError
from cxrgate.labeller.corpus import Corpus, Report, SegmentScores, labelled_segments
from cxrgate.labeller.metrics.counts import macro, report_counts, schema_figures, segment_counts
from cxrgate.labeller.metrics.segments import schema_counts
from cxrgate.labeller.model.batches import ReportBatches
from cxrgate.labeller.model.bundle import read_annotated
from cxrgate.labeller.model.encoder import load_tokeniser
from cxrgate.labeller.model.network import JointNetwork, ReportExample
from cxrgate.labeller.model.records import renamed
from cxrgate.labeller.rules.annotation import annotated_by_rule
from cxrgate.labeller.rules.lexicon import Lexicon
from cxrgate.runtime.hardware import choose_device, seeded
from cxrgate.training.checkpoints import Checkpoint
from cxrgate.training.loop import Fitted, Run, train
from cxrgate.training.module import TrainingTask
from cxrgate.training.records import Point

log = logging.getLogger(__name__)

FEWEST_EXAMPLES = 5
# Nearest to a half first, since a tie on a handful of positives should not move the threshold.
THRESHOLDS = sorted(np.linspace(0.1, 0.9, 17).round(2).tolist(), key=lambda cut: abs(cut - 0.5))


@dataclass(frozen=True)
class RuleStart:
    """What a network that builds on the rules needs."""

    lexicon: Lexicon
    reports: Sequence[Report]
    """To pretrain on, with the labels and spans that the rules give them."""
    checkpoint: Checkpoint | None = None


def fit(
    settings: TrainingSettings,
    corpus: Corpus,
    encoder: Path,
    report: Callable[[Point], None],
    *,
    start: RuleStart | None = None,
    checkpoint: Checkpoint | None = None,
) -> tuple[Fitted[JointNetwork], dict[str, float]]:
    """Give the trained network, and a threshold for each label that it has learned."""
    training, validation = corpus.in_split("train"), corpus.in_split("validation")
    config, has_spans = settings.network, any(one.segments for one in training)
    if config.task == "segmentation":
        if not (has_spans and any(one.segments for one in validation)):
            raise InputError("network.task: segmentation needs spans. Add a source that has them.")
        training, labels = [one for one in training if one.segments], []
    else:
        training, labels = [one for one in training if one.labels], _learnable(settings, corpus)
    if config.task == "joint" and not (has_spans or start):
        log.warning(
            "network.task is joint, but no report has spans, so it learns classification alone.\n"
            "Add `rules: {}` to params.yaml, for it to learn segments from the rules' spans."
        )
        config = config.model_copy(update={"task": "classification"})

    torch.manual_seed(settings.seed)
    parts = AutoModel.from_pretrained(encoder), load_tokeniser(encoder)
    network = JointNetwork(*parts, config, labels, start.lexicon if start else None)
    device, recipe, earlier = choose_device(), settings.recipe, []
    if start and network.rules and settings.rules and settings.rules.epochs:
        # One validation, at the end, so that a person's labels choose nothing in this phase.
        own = recipe.model_copy(update={"epochs": settings.rules.epochs, "validations": 1})
        taught = [annotated_by_rule(one, network.rules) for one in start.reports if one.words]
        earlier = train(
            network,
            _task(network, own, validation),
            ReportBatches(taught, labels, own, settings.seed),
            Run("rules", device, lambda point: report(renamed(point, "rules")), start.checkpoint),
        ).curves
    fitted = train(
        network,
        _task(network, recipe, validation),
        ReportBatches(training, labels, recipe, settings.seed, network.rules),
        Run("labeller", device, report, checkpoint),
    )
    fitted = replace(fitted, curves=[renamed(one, "rules") for one in earlier] + fitted.curves)
    return fitted, best_thresholds(validation, list(read_annotated(network, validation)), labels)


def _task(network: JointNetwork, recipe: LabellerRecipe, validation: list[Report]) -> TrainingTask:
    labels = list(network.columns)

    def losses(examples: list[ReportExample], seed: int) -> dict[str, Tensor]:
        # So that a resumed run repeats its dropout.
        with seeded(seed, network.encoder.device):
            return network.losses(examples)

    def validate() -> dict[str, float]:
        return _figures(validation, list(read_annotated(network, validation)), labels)

    # Selecting on a few reports with spans would ignore all the others.
    level = "segment" if all(one.segments or not one.labels for one in validation) else "report"
    metric = f"{level}_f1" if labels else "exact_f1"
    return TrainingTask(losses, _groups(network, recipe), recipe, validate, metric, recipe.patience)


def best_thresholds(
    reports: Sequence[Report], readings: Sequence[SegmentScores], labels: Sequence[str]
) -> dict[str, float]:
    """Maximise each label's F1 by report, where there are positives enough to tell."""
    counts = np.array(
        [
            report_counts(reports, _segments(readings, labels, cut), labels).sum(axis=0)
            for cut in THRESHOLDS
        ]
    )
    thresholds = {}
    for column, label in enumerate(labels):
        own = counts[:, [column]]
        can_tell = own[0, 0, 2:].sum() >= FEWEST_EXAMPLES
        thresholds[label] = THRESHOLDS[macro(own, "f1").argmax() if can_tell else 0]
    return thresholds


def _learnable(settings: TrainingSettings, corpus: Corpus) -> list[str]:
    """A label that was hardly taught would be called absent everywhere, and so must be unknown."""

    def fewest(label: str, reports: list[Report]) -> int:
        known = [report.labels.get(label) for report in reports]
        return min(known.count(True), known.count(False))

    training, validation = corpus.in_split("train"), corpus.in_split("validation")
    labels = [label for label in settings.labels if fewest(label, training) >= FEWEST_EXAMPLES]
    if not any(fewest(label, validation) for label in labels):
        raise InputError(
            f"No label has {FEWEST_EXAMPLES} positive and {FEWEST_EXAMPLES} negative reports in "
            "training, and one of each in validation.\nAnnotate more reports."
        )
    return labels


def _figures(
    reports: Sequence[Report], readings: Sequence[SegmentScores], labels: Sequence[str]
) -> dict[str, float]:
    predicted = _segments(readings, labels, 0.5)
    figures = {
        "report_f1": macro(report_counts(reports, predicted, labels).sum(axis=0), "f1"),
        "segment_f1": macro(segment_counts(reports, predicted, labels).sum(axis=0), "f1"),
    }
    pairs = [
        (one.segments, own) for one, own in zip(reports, predicted, strict=True) if one.segments
    ]
    if pairs:
        exact = np.sum([schema_counts(*pair)["exact"] for pair in pairs], axis=0)
        figures["exact_f1"] = schema_figures(exact)["f1"]
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}


def _segments(readings: Sequence[SegmentScores], labels: Sequence[str], cut: float) -> list[Any]:
    return [labelled_segments(reading, dict.fromkeys(labels, cut)) for reading in readings]


def _groups(network: JointNetwork, recipe: LabellerRecipe) -> list[dict[str, Any]]:
    """Freeze the lowest layers, and give the new heads a learning rate of their own."""
    encoder = network.encoder
    if recipe.frozen_layers:
        layers = next(part for part in encoder.modules() if isinstance(part, nn.ModuleList))
        for part in (encoder.embeddings, layers[: recipe.frozen_layers]):
            part.requires_grad_(False)
    heads = [one for name, one in network.named_parameters() if not name.startswith("encoder.")]
    return [
        {"params": [one for one in encoder.parameters() if one.requires_grad]},
        {"params": heads, "lr": recipe.head_learning_rate or recipe.learning_rate},
    ]
