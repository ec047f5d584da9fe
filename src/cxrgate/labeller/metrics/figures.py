"""A labeller's figures on test reports, with intervals from resampling those reports."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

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
from cxrgate.stats.estimates import FloatArray

RESAMPLES = 2000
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
        levels = {"report": report_counts(reports, predicted, manifest.labels)}
        if spanned:
            seen = {one.words.phrase(own.words) for one in development for own in one.segments}
            count: Callable[..., ConfusionCounts] = partial(
                segment_counts, reports, predicted, manifest.labels
            )
            levels["segment"] = count()
            levels["seen_segment"] = count(seen.__contains__)
            levels["unseen_segment"] = count(lambda phrase: phrase not in seen)
        for level, counts in levels.items():
            rows += [{"level": level} | row for row in _label_rows(counts, manifest, headline)]
    if spanned:
        rows += [{"level": "schema"} | row for row in _schema_rows(spanned, manifest)]
    return conform(rows, FIGURES)


def overall(figures: pd.DataFrame) -> pd.DataFrame:
    """Pick the few rows that sum a labeller up."""
    is_summary = figures["n_pos"].isna() & figures["metric"].isin(["f1", "windiff"])
    return figures[is_summary].dropna(subset="estimate")


def _label_rows(
    counts: ConfusionCounts, manifest: LabellerManifest, headline: Sequence[str]
) -> Iterator[Row]:
    totals = _resampled(counts)
    positives = totals[0, :, 2:].sum(axis=1)
    for metric, values in figures_of(totals).items():
        averages = {"macro": list(manifest.thresholds), "headline_macro": headline}
        for name, labels in averages.items():
            if labels:
                chosen = totals[:, [manifest.labels.index(label) for label in labels]]
                yield {"label": name, "metric": metric} | _interval(macro(chosen, metric))
        for column, label in enumerate(manifest.labels):
            row: Row = {"label": label, "metric": metric, "n_pos": positives[column]}
            if label not in manifest.thresholds:
                yield row | {"reason": "too few training reports to learn it"}
            else:
                yield row | _interval(values[:, column])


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
        totals = _resampled(np.array([own[schema] for own in counts], float))
        for metric, values in schema_figures(totals).items():
            yield {"label": schema, "metric": metric} | _interval(values)
    if manifest.network.task != "classification":
        errors = [window_diff(report.segments, own, len(report.words)) for report, own in spanned]
        means = _resampled(np.array(errors)) / len(errors)
        yield {"label": "boundaries", "metric": "windiff"} | _interval(means)


def _resampled(by_report: FloatArray) -> FloatArray:
    """Sum over the reports as they are, and then over each bootstrap sample of them."""
    count = len(by_report)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.tensordot(np.vstack([np.ones(count), draws]), by_report, axes=1)


def _interval(values: FloatArray) -> Row:
    if np.isnan(values[0]):
        return {"reason": "no positives, or no calls"}
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return {"estimate": values[0], "ci_low": low, "ci_high": high}
