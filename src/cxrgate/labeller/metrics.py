"""Score a labeller by report and by segment, as the appendix of Zhu et al. does."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from cxrgate.data.tables import conform
from cxrgate.labeller.corpus import Report, Segment
from cxrgate.labeller.label_sets import REMARKS
from cxrgate.labeller.records import LabellerManifest
from cxrgate.labeller.rules import RuleReader
from cxrgate.stats.estimates import BoolArray, FloatArray

PARTIAL_FLOOR, BOUNDARY_PENALTY = 0.5, 0.25

type ConfusionCounts = FloatArray
"""(…, labels, 4): true negatives, false positives, false negatives and true positives."""

RESAMPLES = 2000
UNSEEN_PERCENTS = (0, 25, 50, 75, 100)
FIGURES = (
    dict.fromkeys(["level", "label", "metric"], "str")
    | dict.fromkeys(["estimate", "ci_low", "ci_high"], "float64")
    | {"n_pos": "Int64", "reason": "str"}
)

type Row = dict[str, object]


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
    return [Match(segment.words, segment.labels, given[segment.words]) for segment in true] + strays


def overlap_groups(true: Sequence[Segment], predicted: Sequence[Segment]) -> Iterator[OverlapGroup]:
    sides = [(segment.words, True) for segment in true] + [
        (segment.words, False) for segment in predicted
    ]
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
    exact = len({segment.words for segment in true} & {segment.words for segment in predicted})
    strict = len(set(true) & set(predicted))
    calls = [call for match in align(true, predicted) for call in match.counts.values()]
    correct = calls.count("COR")
    groups = list(overlap_groups(true, predicted))
    return {
        "exact": [exact, len(predicted), exact, len(true)],
        "strict": [strict, len(predicted), strict, len(true)],
        "type": [correct, correct + calls.count("SPU"), correct, correct + calls.count("MIS")],
        "partial": [
            *(sum(group.score * len(group.predicted) for group in groups), len(predicted)),
            *(sum(group.score * len(group.true) for group in groups), len(true)),
        ],
    }


def window_diff(true: Sequence[Segment], predicted: Sequence[Segment], words: int) -> float:
    """Give the share of sliding windows that hold a wrong number of boundaries.

    A window is half as long as the mean true segment (Pevzner and Hearst 2002).
    """
    if words < 2:
        return 0
    width = min(words - 1, max(1, round(np.mean([len(segment.words) for segment in true]) / 2)))

    def boundaries_in_each_window(segments: Sequence[Segment]) -> np.ndarray:
        edges = [edge for segment in segments for edge in (segment.words.start, segment.words.stop)]
        return np.convolve(np.isin(np.arange(1, words), edges), np.ones(width, int), "valid")

    return float(np.mean(boundaries_in_each_window(true) != boundaries_in_each_window(predicted)))


def _overlap(first: range, second: range) -> int:
    return max(0, min(first.stop, second.stop) - max(first.start, second.start))


def report_counts(
    reports: Sequence[Report], predicted: Sequence[Sequence[Segment]], labels: Sequence[str]
) -> ConfusionCounts:
    counts = np.zeros((len(reports), len(labels), 4))
    for own, report, segments in zip(counts, reports, predicted, strict=True):
        called = {label for segment in segments for label in segment.labels}
        _count(own, labels, report, report.positives, called)
    return counts


def segment_counts(
    reports: Sequence[Report],
    predicted: Sequence[Sequence[Segment]],
    labels: Sequence[str],
    is_counted: Callable[[str], bool] = lambda _: True,
) -> ConfusionCounts:
    """Count only in reports with spans. `is_counted` is asked about each segment's phrase."""
    counts = np.zeros((len(reports), len(labels), 4))
    for own, report, segments in zip(counts, reports, predicted, strict=True):
        for match in align(report.segments, segments) if report.segments else ():
            if is_counted(report.words.phrase(match.words)):
                _count(own, labels, report, match.true, match.predicted)
    return counts


def figures_of(counts: ConfusionCounts) -> dict[str, FloatArray]:
    """Give NaN where a figure is undefined."""
    tn, fp, fn, tp = np.moveaxis(counts, -1, 0)
    with np.errstate(invalid="ignore"):
        return {
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }


def macro(counts: ConfusionCounts, metric: str) -> FloatArray:
    """Average over the labels that have positives. One that is never called counts as 0."""
    has_positives = counts[..., 2:].sum(axis=-1) > 0
    values = np.nan_to_num(figures_of(counts)[metric]) * has_positives
    with np.errstate(invalid="ignore"):
        return values.sum(axis=-1) / has_positives.sum(axis=-1)


def schema_figures(counts: FloatArray) -> dict[str, FloatArray]:
    """Take counts as `schema_counts` gives them."""
    with np.errstate(invalid="ignore"):
        precision, recall = counts[..., 0] / counts[..., 1], counts[..., 2] / counts[..., 3]
        f1 = np.where(recall == 0, 0, 2 * precision * recall / (precision + recall))
    return {"precision": precision, "recall": recall, "f1": f1}


def _count(
    counts: ConfusionCounts,
    labels: Sequence[str],
    report: Report,
    true: Collection[str],
    called: Collection[str],
) -> None:
    for row, label in enumerate(labels):
        if label in report.labels:
            counts[row, 2 * (label in true) + (label in called)] += 1


def evaluate(
    reports: Sequence[Report],
    predicted: Sequence[list[Segment]],
    manifest: LabellerManifest,
    *,
    headline: Sequence[str],
    development: Sequence[Report],
) -> pd.DataFrame:
    rows: list[Row] = []
    spanned = [pair for pair in zip(reports, predicted, strict=True) if pair[0].segments]
    if manifest.network.task != "segmentation":
        rules = RuleReader(manifest.lexicon) if manifest.lexicon else None
        seen = {phrase for report in development for phrase in _phrases_of(report, rules)}
        levels = {"report": report_counts(reports, predicted, manifest.labels)}
        if spanned:
            count: Callable[..., ConfusionCounts] = partial(
                segment_counts, reports, predicted, manifest.labels
            )
            levels["segment"] = count()
            levels["seen_segment"] = count(seen.__contains__)
            levels["unseen_segment"] = count(lambda phrase: phrase not in seen)
        if rules:
            levels |= _baselines(reports, rules, manifest.labels)
        averages = _averages(list(manifest.thresholds), headline)
        for level, counts in levels.items():
            own = label_rows(counts, manifest.labels, averages)
            rows += [{"level": level} | row for row in own]
        for level, chosen in _by_unseen_share(reports, predicted, seen):
            own = label_rows(levels["report"][chosen], manifest.labels, averages)
            size = {"level": level, "reason": f"{chosen.sum()} reports"}
            rows += [size | row for row in own if row["label"] == "macro"]
    if spanned:
        rows += [{"level": "schema"} | row for row in _schema_rows(spanned, manifest)]
    return conform(rows, FIGURES)


def overall(figures: pd.DataFrame) -> pd.DataFrame:
    """Pick the few rows that sum a labeller up."""
    is_summary = figures["n_pos"].isna() & figures["metric"].isin(["f1", "windiff"])
    is_part = figures["label"].isin(["findings_macro", "non_findings_macro"])
    is_summary &= ~is_part | (figures["level"] == "report")
    return figures[is_summary].dropna(subset="estimate")


def label_rows(
    counts: ConfusionCounts, labels: Sequence[str], averages: Mapping[str, Sequence[str]]
) -> Iterator[Row]:
    """Give each label's figures, and these averages. "macro" is over all that were learned."""
    totals = resampled(counts)
    positives = totals[0, :, 2:].sum(axis=1)
    for metric, values in figures_of(totals).items():
        for name, members in averages.items():
            if members:
                chosen = totals[:, [labels.index(label) for label in members]]
                yield {"label": name, "metric": metric} | _interval(macro(chosen, metric))
        for column, label in enumerate(labels):
            row: Row = {"label": label, "metric": metric, "n_pos": positives[column]}
            if label not in averages["macro"]:
                yield row | {"reason": "too few training reports to learn it"}
            else:
                yield row | _interval(values[:, column])


def _averages(learned: list[str], headline: Sequence[str]) -> dict[str, Sequence[str]]:
    return {
        "macro": learned,
        "headline_macro": headline,
        "findings_macro": [label for label in learned if label not in REMARKS],
        "non_findings_macro": [label for label in learned if label in REMARKS],
    }


def _baselines(
    reports: Sequence[Report], rules: RuleReader, labels: Sequence[str]
) -> dict[str, ConfusionCounts]:
    """Count the calls of the rules alone, and of a baseline that calls everything positive."""
    readings = [rules.read(report.words) for report in reports]
    called = {
        "rules": [reading.findings("present") for reading in readings],
        "rules_with_hedged": [reading.findings("present", "uncertain") for reading in readings],
        "always_positive": [set(labels)] * len(reports),
    }
    return {
        level: report_counts(
            reports, [[Segment(range(0), frozenset(names))] for names in own], labels
        )
        for level, own in called.items()
    }


def _phrases_of(report: Report, rules: RuleReader | None) -> Iterator[str]:
    """Give the segments that training saw: a person's spans, or else those cut by rule."""
    words = report.words
    annotated = [segment.words for segment in report.segments]
    return map(
        words.phrase, annotated or (rules.read(words).segments if rules else words.clauses())
    )


def _by_unseen_share(
    reports: Sequence[Report], predicted: Sequence[list[Segment]], seen: set[str]
) -> Iterator[tuple[str, BoolArray]]:
    """Group reports by the share of their segments that are new, as Zhu et al.'s Table 10 does."""
    shares = [
        sum(report.words.phrase(segment.words) not in seen for segment in own) / max(1, len(own))
        for report, own in zip(reports, predicted, strict=True)
    ]
    groups = np.digitize(100 * np.array(shares), UNSEEN_PERCENTS[1:-1])
    for group, (low, high) in enumerate(pairwise(UNSEEN_PERCENTS)):
        if (groups == group).any():
            yield f"unseen_{low}_to_{high}", groups == group


def _schema_rows(
    spanned: list[tuple[Report, list[Segment]]], manifest: LabellerManifest
) -> Iterator[Row]:
    def with_known_labels(report: Report, segments: list[Segment]) -> list[Segment]:
        known = report.labels.keys() & manifest.thresholds.keys()
        return [Segment(segment.words, segment.labels & frozenset(known)) for segment in segments]

    counts = [
        schema_counts(with_known_labels(report, report.segments), with_known_labels(report, own))
        for report, own in spanned
    ]
    schemas = {"segmentation": ["exact", "partial"], "classification": ["type"]}
    for schema in schemas.get(manifest.network.task, counts[0]):
        totals = resampled(np.array([own[schema] for own in counts], float))
        for metric, values in schema_figures(totals).items():
            yield {"label": schema, "metric": metric} | _interval(values)
    if manifest.network.task != "classification":
        errors = [window_diff(report.segments, own, len(report.words)) for report, own in spanned]
        means = resampled(np.array(errors)) / len(errors)
        yield {"label": "boundaries", "metric": "windiff"} | _interval(means)


def resampled(by_report: FloatArray) -> FloatArray:
    """Sum over the reports as they are, and then over each bootstrap sample of them."""
    count = len(by_report)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.tensordot(np.vstack([np.ones(count), draws]), by_report, axes=1)


def _interval(values: FloatArray) -> Row:
    if np.isnan(values[0]):
        return {"reason": "no positives, or no calls"}
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return {"estimate": values[0], "ci_low": low, "ci_high": high}
