"""The gates. Each is a function from one finding on one external cohort to its checks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from cxrgate import stats
from cxrgate.config.policy import Policy
from cxrgate.evaluation.cases import Cases, Sample
from cxrgate.evaluation.subgroups import MIN_PATIENTS_TO_NAME, UNKNOWN, subgroups_of
from cxrgate.gates.bounds import CheckBuilder, worst
from cxrgate.gates.evidence import CANDIDATE, ModelEvidence
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.stats.estimates import FloatArray
from cxrgate.stats.roc import bounded_auc, bounded_difference


@dataclass(frozen=True)
class GateInput:
    """One gate, asked about one finding on one external cohort that labels it."""

    line: CheckBuilder
    cases: Cases
    evidence: ModelEvidence

    @property
    def policy(self) -> Policy:
        return self.line.policy

    @property
    def scores(self) -> FloatArray:
        return self.cases.scores[CANDIDATE]


def enough_patients(question: GateInput) -> Iterator[Check]:
    yield question.line.counted()


def external_auc(question: GateInput) -> Iterator[Check]:
    if (floor := question.policy.auc_floor) is not None:
        yield question.line.above(floor, "AUC", partial(_auc, question.cases))


def generalisation(question: GateInput) -> Iterator[Check]:
    line, exam = question.line, question.evidence.internal
    internal = exam.cases.get(line.finding) if exam else None
    if internal is None:
        yield line.unanswered("there is no internal test set for it")
    elif (limit := question.policy.max_auc_drop) is not None:
        check = line.below(
            limit, "AUC drop", lambda: bounded_difference(_auc(internal), _auc(question.cases))
        )
        if (at_home := replace(line, sample=internal.labelled).counted()).outcome != Outcome.PASS:
            reason = f"the internal test set has {at_home.reason}"
            thin = at_home.model_dump(include={"outcome", "more_positives"})
            check = check.model_copy(update={"reason": reason, **thin})
        yield check


def noninferiority(question: GateInput) -> Iterator[Check]:
    """Compare with the best past champion too, so that margins cannot add up."""
    line, sample = question.line, question.cases.labelled
    margin = question.policy.noninferiority_margin or 0
    past = []
    for baseline in question.evidence.baselines:
        if baseline.scores is None:
            yield line.unanswered(
                f"the weights of {baseline.name} are lost, so it cannot be scored"
            )
        elif (theirs := baseline.scores[line.cohort].get(line.finding)) is not None:
            gain = partial(_auc_gain, sample, question.scores, theirs)
            check = line.above(-margin, f"AUC minus that of {baseline.name}", gain)
            if baseline.reigns:
                yield check
            else:
                past.append(check)
    if past:
        yield worst(past)


def localisation(question: GateInput) -> Iterator[Check]:
    sample, marks = question.cases.localisable, question.cases.marks.get(CANDIDATE)
    line = replace(question.line, sample=sample, needs="positives")
    if not sample.labels.any():
        return
    if marks is None:
        yield line.unanswered("the model gives no boxes")
    elif (floor := question.policy.localisation_floor) is not None:
        found = partial(stats.sensitivity_at, marks, 1, patients=sample.patients)
        yield line.above(floor, "lesion sensitivity", found)


def operating_point(question: GateInput) -> Iterator[Check]:
    line, policy, sample = question.line, question.policy, question.cases.labelled
    threshold = question.evidence.thresholds.get(line.finding)
    if threshold is None:
        yield line.unanswered("no threshold was fixed for it on validation data")
        return
    right = (question.scores >= threshold) == sample.labels
    for figure, floor, among in (
        ("sensitivity", policy.sensitivity_floor, sample.labels),
        ("specificity", policy.specificity_floor, ~sample.labels),
    ):
        if floor is not None:
            share = partial(stats.proportion, right[among], patients=sample.patients[among])
            yield line.above(floor, figure, share)


def worst_subgroup(question: GateInput) -> Iterator[Check]:
    """Give a line per variable, for its worst group."""
    line, floor = question.line, question.policy.subgroup_auc_floor or 0
    images = question.evidence.external[line.cohort].images
    for variable, named in question.policy.subgroups.items():
        found = subgroups_of(images, [variable]) if variable in images else []
        groups = {one.group.lower(): one for one in found}
        if groups.keys() <= {UNKNOWN}:
            yield line.unanswered(f"the cohort records no {variable}")
            continue
        checks = []
        for name in groups if named == "all" else named:
            if name.lower() not in groups:
                checks.append(line.unanswered(f"no film has the {variable} {name}"))
                continue
            cases = question.cases.where(groups[name.lower()].films)
            is_nameable = len(set(cases.labelled.patients)) >= MIN_PATIENTS_TO_NAME
            shown = groups[name.lower()].group if is_nameable else "a very small group"
            within = replace(line, sample=cases.labelled)
            checks.append(within.above(floor, f"AUC ({variable}: {shown})", partial(_auc, cases)))
        yield worst(checks)


def calibration(question: GateInput) -> Iterator[Check]:
    line, policy, sample = question.line, question.policy, question.cases.labelled
    for figure, span, measure in (
        ("calibration slope", policy.calibration_slope, stats.calibration_slope),
        ("calibration intercept", policy.calibration_intercept, stats.calibration_intercept),
    ):
        if span is not None:
            fit = partial(measure, sample.labels, question.scores, patients=sample.patients)
            yield worst([line.above(span[0], figure, fit), line.below(span[1], figure, fit)])


def _auc(cases: Cases) -> stats.Estimate:
    sample = cases.labelled
    return bounded_auc(sample.labels, cases.scores[CANDIDATE], sample.patients)


def _auc_gain(sample: Sample, ours: FloatArray, theirs: FloatArray) -> stats.Estimate:
    paired = stats.paired_delong(sample.labels, ours, theirs, patients=sample.patients)
    first, second = (bounded_auc(sample.labels, one, sample.patients) for one in (ours, theirs))
    if not (paired.se and first.se and second.se and math.isfinite(paired.se)):
        return paired
    correlation = (first.se**2 + second.se**2 - paired.se**2) / (2 * first.se * second.se)
    skewed = bounded_difference(first, second, correlation=correlation)
    return min(paired, skewed, key=lambda interval: interval.low)
