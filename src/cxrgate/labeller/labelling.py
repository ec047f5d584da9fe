"""Label new reports: a truth table, and the words behind each label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pandas as pd

from cxrgate.data.tables import BY_MODEL, LABEL_OF, TRUTH, conform
from cxrgate.datasets.settings import HedgePolicy
from cxrgate.labeller.corpus import REPORTS_PER_BATCH
from cxrgate.labeller.lexicon import Assertion
from cxrgate.labeller.words import Words
from cxrgate.runtime.progress import with_progress

EVIDENCE = {"image_id": "str", "finding": "str", "words": "str", "start": "int64", "end": "int64"}
EVIDENCE |= {"score": "float64", "hedged": "bool"}


class Statement(NamedTuple):
    """What a labeller takes a segment to say of a finding."""

    finding: str
    segment: range
    assertion: Assertion
    score: float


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

    def statements(
        self, reports: Sequence[Words], hedged: HedgePolicy
    ) -> list[list[Statement] | None]:
        """Read reports that have words. One that it can make nothing of gets None."""


class Mention(NamedTuple):
    finding: str
    words: str
    start: int
    end: int
    score: float
    hedged: bool


@dataclass(frozen=True)
class Labelled:
    image_id: str
    text: str
    is_empty: bool
    mentions: list[Mention]
    labels: dict[str, int | None]
    doubtful: set[str]
    """Findings that are only hedged or resolved, or are outside what is surely the report."""


def label_batches(
    labeller: TextLabeller, texts: "pd.Series[str]", hedged: HedgePolicy | None = None
) -> Iterator[list[Labelled]]:
    """Work batch by batch, so that memory stays flat. `texts` is indexed by id."""
    traits = labeller.traits
    hedged = hedged or traits.hedged
    starts = range(0, len(texts), REPORTS_PER_BATCH)
    for start in with_progress(starts, "Labelling batches of reports", total=len(starts)):
        batch = texts.iloc[start : start + REPORTS_PER_BATCH]
        reports = list(map(Words.with_doubtful, batch))
        readable = [words for parts in reports for words in parts if words]
        read = iter(labeller.statements(readable, hedged) if readable else ())
        labelled = []
        for (image_id, text), (final, doubtful) in zip(batch.items(), reports, strict=True):
            said, unsure = (next(read) if words else None for words in (final, doubtful))
            labels: dict[str, int | None] = dict.fromkeys(traits.labels)
            # The final report outweighs text that may be no part of it.
            settled = {statement.finding for statement in said or ()}
            stray = [
                mention
                for mention in _mentions(text, doubtful, unsure)
                if mention.finding not in settled
            ]
            mentions = list(_mentions(text, final, said))
            if said is not None:
                labels |= _calls(traits.known, mentions, stray, hedged)
            mentions += [mention._replace(hedged=True) for mention in stray]
            mentions.sort(key=lambda mention: mention.start)
            doubts = {
                statement.finding for statement in said or () if statement.assertion == "resolved"
            }
            doubts |= {mention.finding for mention in mentions}
            doubts -= {mention.finding for mention in mentions if not mention.hedged}
            labelled.append(Labelled(str(image_id), text, said is None, mentions, labels, doubts))
        yield labelled


def truth_of(reports: Sequence[Labelled]) -> pd.DataFrame:
    rows = [(report.image_id, *call) for report in reports for call in report.labels.items()]
    return conform(rows, TRUTH).assign(label_source=BY_MODEL)


def evidence_of(reports: Sequence[Labelled]) -> pd.DataFrame:
    return conform(
        [(report.image_id, *own) for report in reports for own in report.mentions], EVIDENCE
    )


def _mentions(text: str, words: Words, statements: list[Statement] | None) -> Iterator[Mention]:
    for finding, segment, assertion, score in dict.fromkeys(statements or ()):
        if assertion in ("present", "uncertain"):
            start, end = words.extent(segment)
            yield Mention(finding, text[start:end], start, end, score, assertion == "uncertain")


def _calls(
    known: list[str], mentions: list[Mention], stray: list[Mention], hedged: HedgePolicy
) -> dict[str, int | None]:
    """One plain statement outweighs any number of hedged ones."""
    calls: dict[str, int | None] = dict.fromkeys(known, 0)
    calls |= {mention.finding: None for mention in stray}
    calls |= {mention.finding: LABEL_OF[hedged] for mention in mentions if mention.hedged}
    return calls | {mention.finding: 1 for mention in mentions if not mention.hedged}
