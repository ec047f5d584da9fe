"""Count right and wrong calls for each report and label, and turn counts into figures."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from cxrgate.labeller.corpus import Report, Segment
from cxrgate.labeller.metrics.segments import align
from cxrgate.stats.estimates import FloatArray

type ConfusionCounts = FloatArray
"""(…, labels, 4): true negatives, false positives, false negatives and true positives."""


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
