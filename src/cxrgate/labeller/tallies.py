"""Count right and wrong calls for each report and label, and turn counts into figures."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from cxrgate.labeller.corpus import Report, Segment
from cxrgate.labeller.segment_scores import align
from cxrgate.stats.estimates import FloatArray

type Tally = FloatArray
"""(…, labels, 4): true negatives, false positives, false negatives and true positives."""


def report_tally(
    reports: Sequence[Report], predicted: Sequence[Sequence[Segment]], labels: Sequence[str]
) -> Tally:
    tally = np.zeros((len(reports), len(labels), 4))
    for own, report, segments in zip(tally, reports, predicted, strict=True):
        called = {label for segment in segments for label in segment.labels}
        _count(own, labels, report, report.positives, called)
    return tally


def segment_tally(
    reports: Sequence[Report],
    predicted: Sequence[Sequence[Segment]],
    labels: Sequence[str],
    is_counted: Callable[[str], bool] = lambda _: True,
) -> Tally:
    """Count only in reports with spans. `is_counted` is asked about each segment's phrase."""
    tally = np.zeros((len(reports), len(labels), 4))
    for own, report, segments in zip(tally, reports, predicted, strict=True):
        for match in align(report.segments, segments) if report.segments else ():
            if is_counted(report.words.phrase(match.words)):
                _count(own, labels, report, match.true, match.predicted)
    return tally


def figures_of(tally: Tally) -> dict[str, FloatArray]:
    """Give NaN where a figure is undefined."""
    tn, fp, fn, tp = np.moveaxis(tally, -1, 0)
    with np.errstate(invalid="ignore"):
        return {
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }


def macro(tally: Tally, metric: str) -> FloatArray:
    """Average over the labels that have positives. One that is never called counts as 0."""
    has_positives = tally[..., 2:].sum(axis=-1) > 0
    values = np.nan_to_num(figures_of(tally)[metric]) * has_positives
    with np.errstate(invalid="ignore"):
        return values.sum(axis=-1) / has_positives.sum(axis=-1)


def schema_figures(counts: FloatArray) -> dict[str, FloatArray]:
    """Take counts as `schema_counts` gives them."""
    with np.errstate(invalid="ignore"):
        precision, recall = counts[..., 0] / counts[..., 1], counts[..., 2] / counts[..., 3]
        f1 = np.where(recall == 0, 0, 2 * precision * recall / (precision + recall))
    return {"precision": precision, "recall": recall, "f1": f1}


def _count(
    tally: Tally,
    labels: Sequence[str],
    report: Report,
    true: Collection[str],
    called: Collection[str],
) -> None:
    for row, label in enumerate(labels):
        if label in report.labels:
            tally[row, 2 * (label in true) + (label in called)] += 1
