"""Weigh what a labeller read in each report into its labels, and keep the words behind them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import pandas as pd

from cxrgate.data.tables import BY_MODEL, LABEL_OF, TRUTH, conform
from cxrgate.datasets.settings import HedgePolicy
from cxrgate.labeller.corpus import REPORTS_PER_BATCH
from cxrgate.labeller.lexicon import Judgement
from cxrgate.labeller.words import Words
from cxrgate.runtime.progress import with_progress

type Gap = Literal["empty", "language", "no_account"]
"""Why a report's silence about a finding is no denial of it."""

type Weight = Judgement | Literal["overruled"]

EVIDENCE = {"image_id": "str", "finding": "str", "words": "str", "start": "int64", "end": "int64"}
EVIDENCE |= {"score": "float64", "hedged": "bool"}
DENIALS = frozenset({"absent", "resolved"})
LABELS = {"present": 1, "absent": 0, "resolved": 0, "unclear": None, "indirect": None}
IN_EVIDENCE = frozenset({"present", "uncertain", "unclear", "indirect"})

# An addendum with such words takes something back, perhaps without denying it by name.
RETRACTION = re.compile(
    r"\b(?:art[ei]fact\w*|disregard\w*|erro\w+|incorrect\w*|mis(?:take|read|interpret)\w*"
    r"|retract\w*|withdr[ae]w\w*|wrong\w*|represents?|should (?:have )?read"
    r"|(?<!there )(?:is|was|are|were) (?:an?|actually|due to|in fact|just|only))\b"
)
# Most addenda only record that someone was told.
TELLING = re.compile(r"\b(?:called|communicated|critical|discussed|informed|notified|\w*phoned)\b")
# A denial with such a word may be of one place only.
PLACE = re.compile(r"\b(?:left|right|upper|middle|lower|apical|basal|rib|clavicle|spine)\b")


class Statement(NamedTuple):
    """What a labeller takes a segment to say of a finding."""

    finding: str
    segment: range
    assertion: Weight
    score: float


class ReportReading(NamedTuple):
    """What a labeller made of a report."""

    statements: Sequence[Statement]
    negative_if_unmentioned: Collection[str]
    gap: Gap | None = None


NOTHING_READ = ReportReading((), (), "empty")


@dataclass(frozen=True)
class LabellerTraits:
    labels: list[str]
    known: list[str]
    """Those of the labels that it can give. The rest stay unknown."""
    hedged: HedgePolicy
    notice: str | None


class TextLabeller(Protocol):
    """The built-in labeller, or a trained one."""

    @property
    def traits(self) -> LabellerTraits: ...

    def read(self, reports: Sequence[Words], hedged: HedgePolicy) -> list[ReportReading]:
        """Read reports that have words."""


class Mention(NamedTuple):
    """A statement, at characters `start` to `end` of the report's text."""

    start: int
    end: int
    finding: str
    assertion: Weight
    score: float


@dataclass(frozen=True)
class Labelled:
    image_id: str
    text: str
    gap: Gap | None
    mentions: list[Mention]
    labels: dict[str, int | None]

    @property
    def doubtful(self) -> set[str]:
        """The findings that are mentioned, and neither plainly stated nor plainly denied."""
        stated = {mention.finding for mention in self.mentions if mention.assertion == "present"}
        return {
            mention.finding for mention in self.mentions if mention.assertion != "absent"
        } - stated


def label_batches(
    labeller: TextLabeller, texts: "pd.Series[str]", hedged: HedgePolicy | None = None
) -> Iterator[list[Labelled]]:
    """Label plain texts, which are indexed by id, in batches so that memory stays flat."""
    traits = labeller.traits
    hedged = hedged or traits.hedged
    starts = range(0, len(texts), REPORTS_PER_BATCH)
    for start in with_progress(starts, "Labelling batches of reports", total=len(starts)):
        batch = texts.iloc[start : start + REPORTS_PER_BATCH]
        reports = list(map(Words.with_doubtful, batch))
        readable = [words for parts in reports for words in parts if words]
        readings = iter(labeller.read(readable, hedged) if readable else ())
        labelled = []
        for (image_id, text), (final, doubtful) in zip(batch.items(), reports, strict=True):
            reading, aside = (
                next(readings) if part else NOTHING_READ for part in (final, doubtful)
            )
            mentions = []
            if reading.gap != "language":
                mentions = _mentions(final, reading.statements, doubtful, aside.statements)
            labels: dict[str, int | None] = dict.fromkeys(traits.labels)
            labels |= dict.fromkeys(reading.negative_if_unmentioned, 0) | _calls(mentions, hedged)
            labelled.append(Labelled(str(image_id), text, reading.gap, mentions, labels))
        yield labelled


def truth_of(reports: Sequence[Labelled]) -> pd.DataFrame:
    rows = [(report.image_id, *call) for report in reports for call in report.labels.items()]
    return conform(rows, TRUTH).assign(label_source=BY_MODEL)


def evidence_of(reports: Sequence[Labelled]) -> pd.DataFrame:
    rows = [
        (report.image_id, finding, report.text[start:end], start, end, score, weight != "present")
        for report in reports
        for start, end, finding, weight, score in report.mentions
        if weight in IN_EVIDENCE
    ]
    return conform(rows, EVIDENCE)


def _mentions(
    final: Words, statements: Sequence[Statement], doubtful: Words, asides: Sequence[Statement]
) -> list[Mention]:
    """Place the statements that count. Those of the final report outweigh indirect ones."""
    if final.in_addenda:
        statements = list(_after_addenda(statements, final))
    settled = {statement.finding for statement in statements if statement.assertion != "indirect"}
    mentions = [
        Mention(*final.extent(segment), finding, assertion, score)
        for finding, segment, assertion, score in statements
        if assertion != "indirect" or finding not in settled
    ] + [
        Mention(*doubtful.extent(segment), finding, "indirect", score)
        for finding, segment, assertion, score in asides
        if assertion not in DENIALS and finding not in settled
    ]
    return sorted(dict.fromkeys(mentions), key=lambda mention: mention.start)


def _after_addenda(statements: Sequence[Statement], words: Words) -> Iterator[Statement]:
    """Let the addenda overrule the report on each finding, or make it unclear where they may."""
    said: defaultdict[str, set[Weight]] = defaultdict(set)
    placed_denials, phrases = set(), {}
    for finding, segment, assertion, _ in statements:
        if segment.start in words.in_addenda and assertion != "indirect":
            said[finding].add(assertion)
            if segment not in phrases:
                phrases[segment] = PLACE.search(words.phrase(segment))
            # That a finding has resolved is news of a later film.
            if assertion == "resolved" or (assertion == "absent" and phrases[segment]):
                placed_denials.add(finding)
    addenda = (words.phrase(own) for own in words.sentences if own.start in words.in_addenda)
    retracts = any(RETRACTION.search(own) and not TELLING.search(own) for own in addenda)
    stated = {
        finding
        for finding, segment, assertion, _ in statements
        if assertion == "present" and segment.start not in words.in_addenda
    }
    for statement in statements:
        finding, own = statement.finding, said.get(statement.finding, set())
        contradicts_itself = "present" in own and not DENIALS.isdisjoint(own)
        may_be_retracted = retracts and ("present" in own or not said)
        if contradicts_itself or (
            finding in stated and (may_be_retracted or finding in placed_denials)
        ):
            yield statement._replace(assertion="unclear")
        elif not own or statement.segment.start in words.in_addenda or statement.assertion in own:
            yield statement
        else:
            yield statement._replace(assertion="overruled")


def _calls(mentions: list[Mention], hedged: HedgePolicy) -> dict[str, int | None]:
    """Label each mentioned finding. Any 1 outweighs an unknown, and any unknown a 0."""
    calls: dict[str, int | None] = {}
    for mention in mentions:
        if mention.assertion != "overruled":
            is_hedge = mention.assertion == "uncertain"
            label = LABEL_OF[hedged] if is_hedge else LABELS[mention.assertion]
            if label == 1 or calls.get(mention.finding, 0) == 0:
                calls[mention.finding] = label
    return calls
