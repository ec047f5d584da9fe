"""Train a labeller, and fix its thresholds on validation reports."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoModel

from cxrgate.config.labeller import LabellerRecipe, TrainingSettings
from cxrgate.errors import InputError
from cxrgate.labeller.corpus import Corpus, Report, SegmentScores, labelled_segments
from cxrgate.labeller.metrics.counts import macro, report_counts, schema_figures, segment_counts
from cxrgate.labeller.metrics.segments import schema_counts
from cxrgate.labeller.model.batches import ReportBatches
from cxrgate.labeller.model.bundle import read_annotated
from cxrgate.labeller.model.encoder import load_tokeniser
from cxrgate.labeller.model.network import JointNetwork
from cxrgate.runtime.hardware import choose_device
from cxrgate.training.loop import Fitted, Run, train
from cxrgate.training.module import TrainingTask
from cxrgate.training.records import Point

FEWEST_EXAMPLES = 5
# Nearest to a half first, since a tie on a handful of positives should not move the threshold.
THRESHOLDS = sorted(np.linspace(0.1, 0.9, 17).round(2).tolist(), key=lambda cut: abs(cut - 0.5))


def fit(
    settings: TrainingSettings, corpus: Corpus, encoder: Path, report: Callable[[Point], None]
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
        config = config if has_spans else config.model_copy(update={"task": "classification"})

    torch.manual_seed(settings.seed)
    network = JointNetwork(
        AutoModel.from_pretrained(encoder), load_tokeniser(encoder), config, len(labels)
    )

    def validate() -> dict[str, float]:
        return _figures(validation, list(read_annotated(network, validation)), labels)

    if not labels:
        metric = "exact_f1"
    else:
        # Selecting on a few reports with spans would ignore all the others.
        metric = (
            "segment_f1"
            if all(one.segments or not one.labels for one in validation)
            else "report_f1"
        )
    recipe = settings.recipe
    task = TrainingTask(
        network.losses, _groups(network, recipe), recipe, validate, metric, recipe.patience
    )
    examples = ReportBatches(training, labels, recipe, settings.seed)
    fitted = train(network, task, examples, Run("labeller", choose_device(), report))
    return fitted, best_thresholds(validation, list(read_annotated(network, validation)), labels)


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
