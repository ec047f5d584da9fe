"""Annotated reports, whatever tool they came from, and their split."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from cxrgate.config.cohorts import SplitConfig
from cxrgate.io.files import Record
from cxrgate.labeller.text.words import Words

type Split = Literal["train", "validation", "test"]

REPORTS_PER_BATCH = 256


class Span(BaseModel, frozen=True):
    """Characters `start` to `end` of a report's text."""

    start: int
    end: int
    labels: list[str]


@dataclass(frozen=True)
class Segment:
    words: range
    labels: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SegmentScores:
    """How a model cut one report, and what it made of each segment."""

    segments: list[range]
    scores: NDArray[np.float32]  # (segments, labels)


def labelled_segments(read: SegmentScores, thresholds: Mapping[str, float]) -> list[Segment]:
    calls: Sequence[Sequence[bool]] = (read.scores >= list(thresholds.values())).tolist()
    return [
        Segment(words, frozenset(compress(thresholds, called)))
        for words, called in zip(read.segments, calls, strict=True)
    ]


class Report(BaseModel, frozen=True):
    text: str
    labels: dict[str, bool]
    """A label that is not here is unknown."""
    spans: list[Span] | None = None
    patient: str | None = None
    split: Split | None = None

    @cached_property
    def words(self) -> Words:
        return Words.of(self.text)

    @property
    def positives(self) -> list[str]:
        return [label for label, is_present in self.labels.items() if is_present]

    @cached_property
    def segments(self) -> list[Segment]:
        """The spans, but for those in sections that are not read."""
        found = ((self.words.between(span.start, span.end), span) for span in self.spans or ())
        return [Segment(words, frozenset(span.labels)) for words, span in found if words]


class Corpus(Record):
    format_version: Literal[1] = 1
    reports: list[Report]

    def in_split(self, split: Split) -> list[Report]:
        return [report for report in self.reports if report.split == split]


def with_splits(
    reports: Sequence[Report], config: SplitConfig, others: Sequence[Report]
) -> list[Report]:
    """Deal patients out in the order of their rarest label, so that each split gets its share.

    A patient or a text that has a split among `others` stays there. A source that gives a test
    split has fixed it, and its other reports are not dealt to it.
    """
    shares: dict[Split, float] = {
        "train": 1 - config.validation - config.test,
        "validation": config.validation,
    }
    if not any(report.split == "test" for report in reports):
        shares["test"] = config.test
    taken = {key: one.split for one in others for key in (one.patient, one.text) if key}
    patients: defaultdict[str | int, list[Report]] = defaultdict(list)
    for number, report in enumerate(reports):
        patients[report.patient or number].append(report)
    frequency = Counter(label for report in reports for label in report.positives)

    def rarest(own: list[Report]) -> list[tuple[int, str]]:
        return sorted({(frequency[label], label) for one in own for label in one.positives})

    groups = list(patients.values())
    random.Random(config.seed).shuffle(groups)
    dealt: Counter[Split] = Counter()
    placed = []
    for own in sorted(groups, key=rarest):
        given = (one.split or taken.get(one.patient or "") or taken.get(one.text) for one in own)
        split = next(filter(None, given), None)
        if split is None:
            split = min(shares, key=lambda name: (dealt[name] + 0.5) / shares[name])
            dealt[split] += len(own)
        placed += [report.model_copy(update={"split": split}) for report in own]
    return placed
