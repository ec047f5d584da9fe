"""Train a labeller, and fix its thresholds on validation reports."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset
from transformers import AutoModel

from cxrgate.data.files import hash_text
from cxrgate.datasets.settings import lexicon_files
from cxrgate.errors import InputError
from cxrgate.labeller.bundle import read_annotated
from cxrgate.labeller.config import LabellerRecipe, TrainingSettings
from cxrgate.labeller.corpus import Corpus, Report, SegmentScores, Span, labelled_segments
from cxrgate.labeller.encoder import load_tokeniser
from cxrgate.labeller.label_sets import HEDGE
from cxrgate.labeller.lexicon import Lexicon
from cxrgate.labeller.metrics import (
    macro,
    report_counts,
    schema_counts,
    schema_figures,
    segment_counts,
)
from cxrgate.labeller.network import JointNetwork, ReportExample
from cxrgate.labeller.records import renamed
from cxrgate.labeller.rules import RuleReader
from cxrgate.labeller.understanding import Vocabulary
from cxrgate.labeller.words import Words
from cxrgate.runtime.hardware import choose_device, seeded
from cxrgate.training.loop import Fitted, Run, train
from cxrgate.training.module import Checkpoint, TrainingTask
from cxrgate.training.records import Point
from cxrgate.training.sampling import draw_order

# A label on a smaller share of the reports makes them likelier to be drawn, by up to this much.
RARE_SHARE, MOST_REPEATS = 0.2, 4
STOCK_SENTENCES_KEPT = 2

log = logging.getLogger(__name__)

FEWEST_EXAMPLES = 5
ENGLISH_SHARE = 0.95
# Nearest to a half first, since a tie on a handful of positives should not move the threshold.
THRESHOLDS = sorted(np.linspace(0.1, 0.9, 17).round(2).tolist(), key=lambda cut: abs(cut - 0.5))

SECONDS_BETWEEN_CHECKPOINTS = 300


class ReportBatches(Dataset[tuple[list[ReportExample], int]]):
    """A whole run's batches, each with a seed for the network's own draws.

    A balanced recipe draws reports with rare labels more often (Gupta et al. 2019), and thins out
    the stock sentences of reports without spans, which would take half the time and teach little.
    """

    def __init__(
        self,
        reports: Sequence[Report],
        labels: Sequence[str],
        recipe: LabellerRecipe,
        seed: int,
        rules: RuleReader | None = None,
    ) -> None:
        self._rules = rules
        # The rules' cuts are taught only where they would contradict no annotated ones.
        self._teaches_rule_cuts = bool(rules) and not any(report.segments for report in reports)
        self._reports, self._labels, self._seed = reports, labels, seed
        self._batch_size = recipe.batch_size
        self._steps = math.ceil(recipe.epochs * len(reports) / recipe.batch_size)
        self._stock = _stock_sentences(reports) if recipe.balanced else Counter[str]()

        repeats = _repeats(reports) if recipe.balanced else np.ones(len(reports))
        self._order = draw_order(repeats, self._steps * recipe.batch_size, seed)

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> tuple[list[ReportExample], int]:
        random = np.random.default_rng([self._seed, step])
        rows = self._order[step * self._batch_size : (step + 1) * self._batch_size]
        examples = [self._example(self._reports[row], random) for row in rows]
        return examples, int(random.integers(2**31))

    def _example(self, report: Report, random: np.random.Generator) -> ReportExample:
        whole = torch.tensor([float(report.labels.get(name, math.nan)) for name in self._labels])
        if not report.segments:
            words = self._thinned(report.words, random)
            segments = self._rules.read(words).segments if self._rules else words.clauses()
            return ReportExample(words, segments, whole, teaches_cuts=self._teaches_rule_cuts)
        own = torch.tensor(
            [[name in segment.labels for name in self._labels] for segment in report.segments]
        )
        labels = torch.where(whole.isnan(), math.nan, own.float())
        segments = [segment.words for segment in report.segments]
        return ReportExample(report.words, segments, labels, teaches_cuts=True)

    def _thinned(self, words: Words, random: np.random.Generator) -> Words:
        kept = [
            sentence
            for sentence in words.sentences
            if random.random() * self._stock[words.phrase(sentence)] < STOCK_SENTENCES_KEPT
        ]
        return words.only(kept or words.sentences[:1])


def _stock_sentences(reports: Sequence[Report]) -> Counter[str]:
    """Count sentences in reports that have no label, and leave out any that may yet carry one."""
    everything = {label for report in reports for label in report.positives}
    return Counter(
        report.words.phrase(sentence)
        for report in reports
        if not report.positives and everything <= report.labels.keys()
        for sentence in report.words.sentences
    )


def _repeats(reports: Sequence[Report]) -> np.ndarray:
    frequency = Counter(label for report in reports for label in report.positives)
    rarest = [
        min(map(frequency.__getitem__, report.positives), default=math.inf) for report in reports
    ]
    return np.sqrt(RARE_SHARE * len(reports) / np.array(rarest)).clip(1, MOST_REPEATS)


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
    config, has_spans = settings.network, any(example.segments for example in training)
    if config.task == "segmentation":
        if not (has_spans and any(example.segments for example in validation)):
            raise InputError("network.task: segmentation needs spans. Add a source that has them.")
        training, labels = [example for example in training if example.segments], []
    else:
        training, labels = (
            [example for example in training if example.labels],
            _learnable(settings, corpus),
        )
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
        taught = [
            annotated_by_rule(example, network.rules) for example in start.reports if example.words
        ]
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
    fitted = replace(fitted, curves=[renamed(point, "rules") for point in earlier] + fitted.curves)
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
    level = (
        "segment"
        if all(report.segments or not report.labels for report in validation)
        else "report"
    )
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
    """List the labels with enough examples to learn. Any other would always be called absent."""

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
        (report.segments, own)
        for report, own in zip(reports, predicted, strict=True)
        if report.segments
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
    heads = [
        weight for name, weight in network.named_parameters() if not name.startswith("encoder.")
    ]
    return [
        {"params": [weight for weight in encoder.parameters() if weight.requires_grad]},
        {"params": heads, "lr": recipe.head_learning_rate or recipe.learning_rate},
    ]


def annotated_by_rule(report: Report, rules: RuleReader) -> Report:
    """Annotate a report by rule. A hedged finding, or one that the lexicon lacks, is unknown."""
    reading = rules.read(report.words)
    stated, hedged = reading.findings("present"), reading.findings("uncertain")
    unknown = reading.unknown_findings()
    spans = []
    for segment in reading.segments:
        claims = reading.claims_in(segment)
        own = {claim.finding for claim in claims if claim.assertion in ("present", "uncertain")}
        if any(claim.assertion == "uncertain" for claim in claims):
            own.add(HEDGE)
        start, end = report.words.extent(segment)
        spans.append(Span(start=start, end=end, labels=sorted(own)))
    known = [name for name in rules.lexicon.findings if name not in unknown]
    labels = {name: name in stated for name in known} | ({HEDGE: True} if hedged else {})
    return Report(text=report.text, labels=labels, spans=spans)


def is_english(corpus: Corpus) -> bool:
    """Tell whether nearly all of the reports are English, as `ENGLISH_SHARE` has it."""
    vocabulary = Vocabulary(Lexicon.of(lexicon_files()))
    english = sum(vocabulary.is_english(report.words.spellings) for report in corpus.reports)
    return english >= ENGLISH_SHARE * len(corpus.reports)


def checkpoint_of(folder: Path, name: str, *inputs: str) -> Checkpoint:
    """Name a training's checkpoint. It is resumed only while the hashes in `inputs` are equal."""
    key = hash_text("\n".join(inputs))
    return Checkpoint(folder / f"{name}.pt", key, SECONDS_BETWEEN_CHECKPOINTS)
