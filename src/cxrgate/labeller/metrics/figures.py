"""A labeller's figures on test reports, with intervals from resampling those reports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from cxrgate.config.label_sets import REMARKS
from cxrgate.io.tables import conform
from cxrgate.labeller.corpus import Report, Segment
from cxrgate.labeller.metrics.counts import (
    ConfusionCounts,
    figures_of,
    macro,
    report_counts,
    schema_figures,
    segment_counts,
)
from cxrgate.labeller.metrics.segments import schema_counts, window_diff
from cxrgate.labeller.model.manifest import LabellerManifest
from cxrgate.labeller.rules.reader import RuleReader
from cxrgate.stats.estimates import BoolArray, FloatArray

RESAMPLES = 2000
UNSEEN_PERCENTS = (0, 25, 50, 75, 100)
FIGURES = (
    dict.fromkeys(["level", "label", "metric"], "str")
    | dict.fromkeys(["estimate", "ci_low", "ci_high"], "float64")
    | {"n_pos": "Int64", "reason": "str"}
)

type Row = dict[str, object]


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
        seen = {phrase for one in development for phrase in _phrases_of(one, rules)}
        levels = {"report": report_counts(reports, predicted, manifest.labels)}
        if spanned:
            count: Callable[..., ConfusionCounts] = partial(
                segment_counts, reports, predicted, manifest.labels
            )
            levels["segment"] = count()
            levels["seen_segment"] = count(seen.__contains__)
            levels["unseen_segment"] = count(lambda phrase: phrase not in seen)
        if rules:
            levels |= _yardsticks(reports, rules, manifest.labels)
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


def _yardsticks(
    reports: Sequence[Report], rules: RuleReader, labels: Sequence[str]
) -> dict[str, ConfusionCounts]:
    """Score what the network started from, and the best F1 that reading nothing can give."""
    readings = [rules.read(report.words) for report in reports]
    called = {
        "rules": [one.findings("present") for one in readings],
        "rules_with_hedged": [one.findings("present", "uncertain") for one in readings],
        "always_positive": [set(labels)] * len(reports),
    }
    return {
        level: report_counts(reports, [[Segment(range(0), frozenset(one))] for one in own], labels)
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
        sum(report.words.phrase(one.words) not in seen for one in own) / max(1, len(own))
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
        return [Segment(one.words, one.labels & frozenset(known)) for one in segments]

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
