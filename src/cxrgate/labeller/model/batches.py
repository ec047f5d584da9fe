"""Training batches of reports, each a pure function of the seed and its step number."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from cxrgate.config.labeller import LabellerRecipe
from cxrgate.labeller.corpus import Report
from cxrgate.labeller.model.network import ReportExample
from cxrgate.labeller.rules.reader import RuleReader
from cxrgate.labeller.text.words import Words
from cxrgate.training.sampling import draw_order

# A label on a smaller share of the reports makes them likelier to be drawn, by up to this much.
RARE_SHARE, MOST_REPEATS = 0.2, 4
STOCK_SENTENCES_KEPT = 2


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
            [[name in one.labels for name in self._labels] for one in report.segments]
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
    rarest = [min(map(frequency.__getitem__, one.positives), default=math.inf) for one in reports]
    return np.sqrt(RARE_SHARE * len(reports) / np.array(rarest)).clip(1, MOST_REPEATS)
