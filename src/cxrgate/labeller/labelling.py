"""Label new reports: a truth table, and the words behind each label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from cxrgate.config.cohorts import HedgePolicy
from cxrgate.config.label_sets import HEDGE, REMARKS
from cxrgate.errors import InputError
from cxrgate.io.tables import BY_MODEL, LABEL_OF, TRUTH, conform
from cxrgate.labeller.corpus import REPORTS_PER_BATCH, SegmentScores, labelled_segments
from cxrgate.labeller.text.words import Words
from cxrgate.runtime.progress import with_progress

if TYPE_CHECKING:
    from cxrgate.labeller.model.bundle import Labeller

EVIDENCE = {"image_id": "str", "finding": "str", "words": "str", "start": "int64", "end": "int64"}
EVIDENCE |= {"score": "float64", "hedged": "bool"}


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


def label_batches(
    labeller: "Labeller", texts: "pd.Series[str]", hedged: HedgePolicy | None = None
) -> Iterator[list[Labelled]]:
    """Work batch by batch, so that memory stays flat. `texts` is indexed by id."""
    if not labeller.network.classifies:
        raise InputError("This labeller only cuts segments. Train one with `task: joint`.")
    starts = range(0, len(texts), REPORTS_PER_BATCH)
    for start in with_progress(starts, "Labelling batches of reports", total=len(starts)):
        batch = texts.iloc[start : start + REPORTS_PER_BATCH]
        reports = list(map(Words.of, batch))
        readable = list(filter(None, reports))
        readings = iter(labeller.network.read(readable) if readable else ())
        labelled = []
        for (image_id, text), words in zip(batch.items(), reports, strict=True):
            mentions = list(_mentions(labeller, text, words, next(readings))) if words else []
            labels: dict[str, int | None] = dict.fromkeys(labeller.manifest.labels)
            if words:
                labels |= _calls(labeller, mentions, hedged or labeller.manifest.hedged)
            labelled.append(Labelled(str(image_id), text, not words, mentions, labels))
        yield labelled


def truth_of(reports: Sequence[Labelled]) -> pd.DataFrame:
    rows = [(one.image_id, *call) for one in reports for call in one.labels.items()]
    return conform(rows, TRUTH).assign(label_source=BY_MODEL)


def evidence_of(reports: Sequence[Labelled]) -> pd.DataFrame:
    return conform([(one.image_id, *own) for one in reports for own in one.mentions], EVIDENCE)


def _mentions(
    labeller: "Labeller", text: str, words: Words, reading: SegmentScores
) -> Iterator[Mention]:
    thresholds = labeller.manifest.thresholds
    for segment, scores in zip(labelled_segments(reading, thresholds), reading.scores, strict=True):
        if not segment.labels:
            continue
        start, end = words.extent(segment.words)
        is_hedged = HEDGE in segment.labels or words.is_hedged(segment.words)
        for label, score in zip(thresholds, scores.tolist(), strict=True):
            if label in segment.labels:
                doubted = is_hedged and label not in REMARKS
                yield Mention(label, text[start:end], start, end, round(score, 3), doubted)


def _calls(
    labeller: "Labeller", mentions: list[Mention], hedged: HedgePolicy
) -> dict[str, int | None]:
    """One plain statement outweighs any number of hedged ones."""
    calls: dict[str, int | None] = dict.fromkeys(labeller.manifest.thresholds, 0)
    calls |= {mention.finding: LABEL_OF[hedged] for mention in mentions if mention.hedged}
    return calls | {mention.finding: 1 for mention in mentions if not mention.hedged}
