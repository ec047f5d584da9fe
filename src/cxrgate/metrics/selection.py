"""What validation data decides: which checkpoint is best, and where the thresholds lie."""

from collections.abc import Sequence
from statistics import fmean

from cxrgate.data.tables import Cohort, Predictions
from cxrgate.data.test_set import JoinedTables
from cxrgate.stats.froc import sensitivity_at
from cxrgate.stats.jafroc import afroc
from cxrgate.stats.roc import delong
from cxrgate.stats.thresholds import youden_threshold


def mean_figures(
    validation: Cohort, predictions: Predictions, findings: Sequence[str]
) -> dict[str, float]:
    """Average the AUC over findings, and the lesion-level figures over those that have boxes."""
    joined = JoinedTables(validation, {"model": predictions})
    everything = [joined.cases(finding) for finding in joined.labelled(findings)]
    figures = {"auc": fmean(delong(c.labelled.labels, c.scores["model"]).value for c in everything)}
    boxed = [marks for c in everything for marks in c.marks.values() if marks.lesion_films.size]
    if boxed:
        figures["wafroc"] = fmean(afroc(marks).value for marks in boxed)
        figures["sensitivity_at_1fp"] = fmean(sensitivity_at(marks, 1).value for marks in boxed)
    return figures


def youden_thresholds(
    validation: Cohort, predictions: Predictions, findings: Sequence[str]
) -> dict[str, float]:
    joined = JoinedTables(validation, {"model": predictions})
    return {
        cases.finding: youden_threshold(cases.labelled.labels, cases.scores["model"])
        for cases in map(joined.cases, joined.labelled(findings))
    }
