"""Which figures are reported, and how each is measured and compared."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from cxrgate import stats
from cxrgate.data.test_set import Cases, Sample
from cxrgate.stats.calibration import paired_brier
from cxrgate.stats.estimates import BoolArray
from cxrgate.stats.froc import paired_sensitivity_at
from cxrgate.stats.jafroc import Figure
from cxrgate.stats.proportions import paired_proportions
from cxrgate.stats.roc import require_both_classes

FIXED_BOX = "fixed_box_"
"""Before a localisation figure's name, it names the same figure for the baseline."""

type Thresholds = Mapping[str, Mapping[str, float]]
"""By model, then by finding."""


@dataclass(frozen=True)
class AnalysisPlan:
    """What was fixed before the test films were seen."""

    thresholds: Thresholds = field(default_factory=dict)
    false_marks_per_film: tuple[float, ...] = (1,)

    def calls(self, cases: Cases) -> dict[str, BoolArray]:
        """Apply the threshold of each model that has one for this finding."""
        return {
            model: scores >= self.thresholds[model][cases.finding]
            for model, scores in cases.scores.items()
            if cases.finding in self.thresholds.get(model, {})
        }


@dataclass(frozen=True)
class Metric:
    """One figure on one finding. Its functions take models' names."""

    name: str
    sample: Sample
    models: list[str]
    measure: Callable[[str], stats.Estimate]
    compare: Callable[[str, str], stats.Difference] | None = None


def metrics_of(cases: Cases, plan: AnalysisPlan) -> Iterator[Metric]:
    yield _of_scores(cases, "auc", stats.delong, stats.paired_delong)
    yield _of_scores(cases, "average_precision", stats.average_precision)
    yield from _at_the_threshold(cases, plan)
    yield _of_scores(cases, "brier", stats.brier, paired_brier)
    yield _of_scores(cases, "calibration_slope", stats.calibration_slope)
    yield _of_scores(cases, "calibration_intercept", stats.calibration_intercept)
    yield from _of_marks(cases, plan)
    if cases.fixed_box:
        # It stands under each model, so that one model's rows are complete on their own.
        baseline = replace(cases, marks=dict.fromkeys(cases.marks, cases.fixed_box))
        for metric in _of_marks(baseline, plan):
            yield replace(metric, name=FIXED_BOX + metric.name, compare=None)


def _of_marks(cases: Cases, plan: AnalysisPlan) -> Iterator[Metric]:
    for figure in ("wafroc", "wafroc1", "afroc"):
        yield _free_response(cases, figure)
    for rate in plan.false_marks_per_film:
        yield _lesion_sensitivity(cases, rate)


def _of_scores(
    cases: Cases,
    name: str,
    measure: Callable[..., stats.Estimate],
    compare: Callable[..., stats.Difference] | None = None,
) -> Metric:
    labels, patients, scores = cases.labelled.labels, cases.labelled.patients, cases.scores
    return Metric(
        name,
        cases.labelled,
        list(scores),
        lambda model: measure(labels, scores[model], patients=patients),
        (lambda a, b: compare(labels, scores[a], scores[b], patients=patients))
        if compare
        else None,
    )


def _at_the_threshold(cases: Cases, plan: AnalysisPlan) -> Iterator[Metric]:
    sample, calls = cases.labelled, plan.calls(cases)
    right = {model: called == sample.labels for model, called in calls.items()}

    def share_right(model: str, among: BoolArray, lack: str) -> stats.Estimate:
        if not among.any():
            raise stats.NotEstimableError(lack)
        return stats.proportion(right[model][among], patients=sample.patients[among])

    def of_class(name: str, among: BoolArray, lack: str) -> Metric:
        patients = sample.patients[among]
        return Metric(
            name,
            sample,
            list(calls),
            lambda model: share_right(model, among, lack),
            lambda a, b: paired_proportions(right[a][among], right[b][among], patients=patients),
        )

    def predictive_value(name: str, call: bool, lack: str) -> Metric:
        def measure(model: str) -> stats.Estimate:
            require_both_classes(sample.labels)
            return share_right(model, calls[model] == call, lack)

        return Metric(name, sample, list(calls), measure)

    yield of_class("sensitivity", sample.labels, "no positive films")
    yield of_class("specificity", ~sample.labels, "no negative films")
    yield predictive_value("ppv", True, "no film is called positive")
    yield predictive_value("npv", False, "no film is called negative")


def _free_response(cases: Cases, figure: Figure) -> Metric:
    @cache
    def jackknife(model: str) -> stats.Jackknife:
        return stats.afroc(cases.marks[model], figure, patients=cases.localisable.patients)

    return Metric(
        figure,
        cases.localisable,
        list(cases.marks),
        lambda model: jackknife(model).estimate(),
        lambda a, b: stats.paired_jackknife(jackknife(a), jackknife(b)),
    )


def _lesion_sensitivity(cases: Cases, rate: float) -> Metric:
    marks, patients = cases.marks, cases.localisable.patients
    return Metric(
        f"sensitivity_at_{rate:g}fp",
        cases.localisable,
        list(marks),
        lambda model: stats.sensitivity_at(marks[model], rate, patients=patients),
        lambda a, b: paired_sensitivity_at(marks[a], marks[b], rate, patients=patients),
    )
