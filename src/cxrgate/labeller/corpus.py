"""Reports: read from a sheet to be labelled, or annotated and split to train a labeller."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from cxrgate.data.files import Record
from cxrgate.data.inputs import Columns, Layout
from cxrgate.data.sheets import MISSING, Sheet, TableSource, read_sheet
from cxrgate.datasets.settings import SplitConfig
from cxrgate.errors import InputError
from cxrgate.labeller.markup import plain_text
from cxrgate.labeller.words import Words

type Split = Literal["train", "validation", "test"]

REPORTS_PER_BATCH = 256

MAX_CHARACTERS = 100_000
SYNONYMS = {"report": "text", "report_text": "text"}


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
        """The annotated spans as ranges of words, without those in sections that are not read."""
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
    """Give each patient a split, stratified by the patient's rarest label.

    A patient or a text that has a split among `others` stays there. A source that gives a test
    split has fixed it, and its other reports are not dealt to it.
    """
    shares: dict[Split, float] = {
        "train": 1 - config.validation - config.test,
        "validation": config.validation,
    }
    if not any(report.split == "test" for report in reports):
        shares["test"] = config.test
    taken = {key: other.split for other in others for key in (other.patient, other.text) if key}
    patients: defaultdict[str | int, list[Report]] = defaultdict(list)
    for number, report in enumerate(reports):
        patients[report.patient or number].append(report)
    frequency = Counter(label for report in reports for label in report.positives)

    def rarest(own: list[Report]) -> list[tuple[int, str]]:
        return sorted({(frequency[label], label) for report in own for label in report.positives})

    groups = list(patients.values())
    random.Random(config.seed).shuffle(groups)
    dealt: Counter[Split] = Counter()
    placed = []
    for own in sorted(groups, key=rarest):
        given = (
            report.split or taken.get(report.patient or "") or taken.get(report.text)
            for report in own
        )
        split = next(filter(None, given), None)
        if split is None:
            split = min(shares, key=lambda name: (dealt[name] + 0.5) / shares[name])
            dealt[split] += len(own)
        placed += [report.model_copy(update={"split": split}) for report in own]
    return placed


def open_reports(path: TableSource, *required: str, columns: Columns | None = None) -> Sheet:
    """Read a sheet of reports, and turn any markup in its `text` column into plain text."""
    renamed = Layout.of(columns).columns
    sheet = read_sheet(path, required=[*required, "text"], renamed=renamed, synonyms=SYNONYMS)
    lengths = sheet.cells["text"].str.len()
    if lengths.max() > MAX_CHARACTERS:
        raise InputError(
            f"{path}, row {lengths.idxmax()}: a report of {lengths.max():,} characters is past "
            f"the limit of {MAX_CHARACTERS:,}.\nLook there for a quote that is never closed."
        )
    # Read as a report, R's NA would be one that mentions nothing, and so all negative.
    texts = sheet.cells["text"]
    is_missing = texts[lengths <= max(map(len, MISSING))].str.lower().isin(MISSING)
    if is_missing.any():
        texts = texts.mask(is_missing.reindex(texts.index, fill_value=False), "")
    return replace(sheet, cells=sheet.cells.assign(text=texts.map(plain_text).astype(texts.dtype)))


def read_texts(
    path: TableSource, key: str = "image_id", columns: Columns | None = None
) -> "pd.Series[str]":
    """Give each report's text under its id."""
    sheet = open_reports(path, key, columns=columns)
    ids = sheet.names(key)
    sheet.refuse(ids.duplicated(), key, "has two reports", "Join their texts in one row.")
    return sheet.cells["text"].set_axis(ids)
