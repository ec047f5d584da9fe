"""The gate against the champion, and against the best before it, so that margins cannot add up."""

from collections.abc import Iterator
from functools import partial

from cxrgate import stats
from cxrgate.data.settings import Share
from cxrgate.data.test_set import Sample
from cxrgate.gates.checks import Check, worst
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.gate import CohortGate, GateInput
from cxrgate.stats.estimates import NEGLIGIBLE, FloatArray
from cxrgate.stats.roc import bounded_difference, logit_interval


class Noninferiority(CohortGate):
    name = "noninferiority"
    question = "Is it no worse than the champion?"
    remedy = "A model that is at least about as good as the champion."
    limits = ("noninferiority_margin",)
    measures_performance = True
    needs_registry = True

    noninferiority_margin: Share | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        builder, margin = given.check, self.noninferiority_margin or 0
        past = []
        for baseline in given.evidence.baselines:
            if baseline.scores is None:
                lost = f"the weights of {baseline.name} are lost, so it cannot be scored"
                yield builder.unanswered(lost)
            elif (theirs := baseline.scores[builder.cohort].get(builder.finding)) is not None:
                gain = partial(_auc_gain, given.cases.labelled, given.scores, theirs)
                check = builder.above(-margin, f"AUC minus that of {baseline.name}", gain)
                if baseline.is_champion:
                    yield check
                else:
                    past.append(check)
        if past:
            yield worst(past)

    def checks_for(self, finding: str, evidence: ModelEvidence) -> list[Check]:
        """A first model has nobody to be compared with, and is not held up for it."""
        return self.made_for(finding, evidence)

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if not self.is_on:
            return super().why_not_applied(evidence)
        return "no champion knows these findings" if evidence.baselines else evidence.if_no_baseline


def _auc_gain(
    sample: Sample, ours: FloatArray, theirs: FloatArray, *, tail: float
) -> stats.Estimate:
    gain = stats.paired_delong(sample.labels, ours, theirs, patients=sample.patients)
    paired = stats.Estimate.symmetric(gain.value, gain.se, tail=tail)
    aucs = [stats.delong(sample.labels, one, patients=sample.patients) for one in (ours, theirs)]
    if not all(one.se >= NEGLIGIBLE for one in (paired, *aucs)):
        return paired
    # `pairs` bounds only an AUC with no variance, and both of these have some.
    first, second = (logit_interval(auc.value, auc.se, pairs=1, tail=tail) for auc in aucs)
    correlation = (first.se**2 + second.se**2 - paired.se**2) / (2 * first.se * second.se)
    skewed = bounded_difference(first, second, correlation=correlation)
    return min(paired, skewed, key=lambda interval: interval.low)
