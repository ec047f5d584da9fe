"""Score predicted segments against true ones, as the appendix of Zhu et al. does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cxrgate.labeller.corpus import Segment

PARTIAL_FLOOR, BOUNDARY_PENALTY = 0.5, 0.25


@dataclass(frozen=True)
class Match:
    """A true segment and all that was predicted of it, or a prediction that overlaps none."""

    words: range
    true: frozenset[str]
    predicted: frozenset[str]

    @property
    def counts(self) -> dict[str, str]:
        """Call each label correct, missed or spurious (their Table 8)."""
        return (
            dict.fromkeys(self.true, "MIS")
            | dict.fromkeys(self.predicted, "SPU")
            | dict.fromkeys(self.true & self.predicted, "COR")
        )

    @property
    def kind(self) -> str:
        if self.true == self.predicted:
            return "COR"
        if not self.true & self.predicted:
            return "INC"
        if self.predicted < self.true:
            return "SUB"
        return "SUP" if self.predicted > self.true else "PAR"


@dataclass(frozen=True)
class OverlapGroup:
    """True and predicted segments that overlap, directly or through each other."""

    true: list[range]
    predicted: list[range]

    @property
    def kind(self) -> str:
        """SUB is a split segment here, and SUP a merged one (their Table 9)."""
        true, predicted = self.true, self.predicted
        if not (true and predicted):
            return "MIS" if true else "SPU"
        if true == predicted:
            return "COR"
        if (true[0].start, true[-1].stop) != (predicted[0].start, predicted[-1].stop):
            return "PAR"
        return "SUB" if len(true) == 1 else "SUP" if len(predicted) == 1 else "PAR"

    @property
    def score(self) -> float:
        if self.kind in ("MIS", "SPU"):
            return 0
        if self.kind == "PAR":
            return PARTIAL_FLOOR
        errors = abs(len(self.true) - len(self.predicted))
        return max(PARTIAL_FLOOR, 1 - BOUNDARY_PENALTY * errors)


def align(true: Sequence[Segment], predicted: Sequence[Segment]) -> list[Match]:
    """Give each predicted segment's labels to the true segment that it overlaps most."""
    given = {segment.words: frozenset[str]() for segment in true}
    strays = []
    for segment in predicted:
        overlaps = {words: _overlap(words, segment.words) for words in given}
        if any(overlaps.values()):
            given[max(overlaps, key=overlaps.__getitem__)] |= segment.labels
        else:
            strays.append(Match(segment.words, frozenset(), segment.labels))
    return [Match(one.words, one.labels, given[one.words]) for one in true] + strays


def overlap_groups(true: Sequence[Segment], predicted: Sequence[Segment]) -> Iterator[OverlapGroup]:
    sides = [(one.words, True) for one in true] + [(one.words, False) for one in predicted]
    group, stop = OverlapGroup([], []), 0
    for words, is_true in sorted(sides, key=lambda side: side[0].start):
        if stop and words.start >= stop:
            yield group
            group = OverlapGroup([], [])
        (group.true if is_true else group.predicted).append(words)
        stop = max(stop, words.stop)
    if stop:
        yield group


def schema_counts(true: Sequence[Segment], predicted: Sequence[Segment]) -> dict[str, list[float]]:
    """Give each schema's credit for predictions, their number, credit for truths, and theirs."""
    exact = len({one.words for one in true} & {one.words for one in predicted})
    strict = len(set(true) & set(predicted))
    calls = [call for match in align(true, predicted) for call in match.counts.values()]
    correct = calls.count("COR")
    groups = list(overlap_groups(true, predicted))
    return {
        "exact": [exact, len(predicted), exact, len(true)],
        "strict": [strict, len(predicted), strict, len(true)],
        "type": [correct, correct + calls.count("SPU"), correct, correct + calls.count("MIS")],
        "partial": [
            *(sum(one.score * len(one.predicted) for one in groups), len(predicted)),
            *(sum(one.score * len(one.true) for one in groups), len(true)),
        ],
    }


def window_diff(true: Sequence[Segment], predicted: Sequence[Segment], words: int) -> float:
    """Give the share of sliding windows that hold a wrong number of boundaries.

    A window is half as long as the mean true segment (Pevzner and Hearst 2002).
    """
    if words < 2:
        return 0
    width = min(words - 1, max(1, round(np.mean([len(one.words) for one in true]) / 2)))

    def boundaries_in_each_window(segments: Sequence[Segment]) -> np.ndarray:
        edges = [edge for one in segments for edge in (one.words.start, one.words.stop)]
        return np.convolve(np.isin(np.arange(1, words), edges), np.ones(width, int), "valid")

    return float(np.mean(boundaries_in_each_window(true) != boundaries_in_each_window(predicted)))


def _overlap(first: range, second: range) -> int:
    return max(0, min(first.stop, second.stop) - max(first.start, second.start))
