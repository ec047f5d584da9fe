"""The gate on what a model leans on besides the disease.

Unlike the others it fails on a bound and otherwise passes, since no test could show that a model
leans on nothing. So each pass says how much was not ruled out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from cxrgate.audit.figures import (
    TRANSPLANT_SHARE,
    TRANSPLANT_SHIFT,
)
from cxrgate.data.findings import canonical_name
from cxrgate.data.settings import Share, Text
from cxrgate.data.tables import INTERNAL
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import CANDIDATE, CohortEvidence, ModelEvidence
from cxrgate.gates.gate import WAIVED, Gate
from cxrgate.metrics.shortcuts import (
    INSEPARABLE,
    MOST_LOSS,
    MOST_SHARE,
    MOST_SHIFT,
    SHARE,
    Confounder,
)
from cxrgate.metrics.subgroups import groups_in
from cxrgate.stats.estimates import Estimate, NotEstimableError

TESTED = "a film's surround, bright objects, sharpness and grey levels"
UNPROBED = "Shortcuts in the pixels were not looked for"
# With fewer, one value alone may mean that only its presence was written down.
NEARLY_ALL_FILMS = 0.9


class Shortcuts(Gate):
    name = "shortcuts"
    question = "Does it read the disease, and not what goes with it?"
    remedy = "Training it again with a repair, or on other films. The full answer says which."
    limits = ("shortcut_auc_ceiling",)
    can_be_carried = False

    confounders: list[Annotated[Text, AfterValidator(canonical_name)]] = Field(default_factory=list)
    shortcuts_waiver: Text | None = None
    shortcut_auc_ceiling: Share | None = None

    @property
    def is_on(self) -> bool:
        return not self.shortcuts_waiver

    def checks(self, evidence: ModelEvidence) -> Iterator[Check]:
        for finding in self.findings:
            if not _why_unprobed(finding, evidence):
                yield self._transplants(finding, evidence)
            for column in dict.fromkeys(self.confounders):
                yield from _deciding(self._confounder(finding, column, evidence))

    def why_not_applied(self, evidence: ModelEvidence) -> str:
        if self.shortcuts_waiver:
            return WAIVED + self.shortcuts_waiver
        why = _why_unprobed(self.findings[0], evidence)
        return f"{why}, and the policy names no confounders"

    def caveats(self, evidence: ModelEvidence) -> Iterator[str]:
        reasons = {finding: _why_unprobed(finding, evidence) for finding in self.findings}
        if not all(reasons.values()):
            named = "".join(f", and {column}" for column in self.confounders)
            yield f"The search for shortcuts covered {TESTED}{named}. It rules out no other kind."
        for why in dict.fromkeys(filter(None, reasons.values())):
            findings = ", ".join(finding for finding, own in reasons.items() if own == why)
            yield f"{UNPROBED}, for {findings}: {why}."
        for column in dict.fromkeys(self.confounders):
            gaps: dict[str | None, list[str]] = {}
            for finding in self.findings:
                checks = self._confounder(finding, column, evidence)
                deciding = _deciding(checks)
                for check in (one for one in checks if one not in deciding):
                    gaps.setdefault(check.cohort, []).append(finding)
            for cohort, unanswered in gaps.items():
                yield f"{cohort} could not show whether {', '.join(unanswered)} leans on {column}."

    def _transplants(self, finding: str, evidence: ModelEvidence) -> Check:
        rows = evidence.reliance[finding]
        share, shift = _estimate(rows[TRANSPLANT_SHARE]), _estimate(rows[TRANSPLANT_SHIFT])
        row = rows[TRANSPLANT_SHARE]
        check = Check(
            gate=self.name,
            finding=finding,
            cohort=evidence.audited,
            outcome=Outcome.PASS,
            reason="",
            positives=row["patients_pos"],
            negatives=row["patients_neg"],
        )
        figure = "share of the class gap that a transplant carries"
        if row["blocks"]:
            reason = (
                f"it leans on {row['shortcut']}. A transplant carries {_percent(share)} of the "
                "class gap. Train with recipe.repair.nuisances: true. If that is on already, "
                "only other data can help"
            )
            return _judged(check, Outcome.FAIL, reason, figure, share, MOST_SHARE)
        reason = f"a transplant carries {share.value:.0%} of the class gap, and {_left(share)}"
        if share.low > MOST_SHARE:
            reason += f". It moves a score by only {shift.value:.2f} standard deviations"
            figure = "shift by a transplant, in standard deviations"
            return _judged(check, Outcome.PASS, reason, figure, shift, MOST_SHIFT)
        return _judged(check, Outcome.PASS, reason, figure, share, MOST_SHARE)

    def _confounder(self, finding: str, column: str, evidence: ModelEvidence) -> list[Check]:
        cohorts = {name: evidence.external[name] for name in self.cohorts_for(finding, evidence)}
        if evidence.internal and finding in evidence.internal.cases:
            cohorts[INTERNAL] = evidence.internal
        return [
            self._confounder_on(finding, column, name, cohort, evidence)
            for name, cohort in cohorts.items()
        ]

    def _confounder_on(
        self, finding: str, column: str, name: str, cohort: CohortEvidence, evidence: ModelEvidence
    ) -> Check:
        cases, groups = cohort.cases[finding], groups_in(cohort.images, column)
        confounder = Confounder.of(column, groups, cases.labelled, cases.scores[CANDIDATE])
        builder = self.builder(finding, name, cases, evidence, cohort)
        builder = replace(builder, sample=confounder.sample)
        check, recorded = builder.counted(), len(confounder.scores) / len(cases.labelled.rows)
        if not recorded:
            near = get_close_matches(column, cohort.images.columns.difference([column]), n=1)
            remedy = f'Write "{near[0]}" if you meant that' if near else "Add that column"
            return builder.unanswered(
                f"no film has a value for {column}. {remedy}, or take it out of confounders"
            )
        if len(confounder.names) == 1 and recorded < NEARLY_ALL_FILMS:
            return builder.unanswered(
                f"{column} has one value and empty cells, which are unknown. Fill in the other"
            )
        if blocking := confounder.blocking():
            return _leaning(check, confounder, blocking)
        if check.outcome != Outcome.PASS:
            return check.model_copy(update={"reason": f"{column} is known for {check.reason}"})
        if len(confounder.names) == 1:
            reason = f"{column} has only one value here, so it explains nothing"
            return check.model_copy(update={"reason": reason, "figure": f"{column} does not vary"})
        try:
            share = confounder.share()
        except NotEstimableError as error:
            return builder.unanswered(f"the share of {column} cannot be estimated: {error}")
        reason = f"{column} explains {share.value:.0%} of the class gap, and {_left(share)}"
        figure = f"share of the class gap that {column} explains"
        return _judged(check, Outcome.PASS, reason, figure, share, MOST_SHARE)

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.shortcut_auc_ceiling is not None and self.shortcuts_waiver:
            raise ValueError("shortcuts has both a ceiling and a waiver. Remove one.")
        return self


def _deciding(checks: list[Check]) -> list[Check]:
    """One cohort's answer will do, unless another's whole AUC could be the confounder's."""
    answered = [
        one for one in checks if one.outcome != Outcome.INSUFFICIENT or INSEPARABLE in one.reason
    ]
    return answered or checks


def _why_unprobed(finding: str, evidence: ModelEvidence) -> str:
    if evidence.cannot_be_probed:
        return evidence.cannot_be_probed
    if row := evidence.reliance.get(finding, {}).get(TRANSPLANT_SHARE):
        where = "the internal test set" if evidence.audited == INTERNAL else evidence.audited
        return f"on {where}, {row['reason']}" if isinstance(row["reason"], str) else ""
    if evidence.provenance:
        return "the audit has no transplants for it"
    return "score files cannot be probed"


def _leaning(check: Check, confounder: Confounder, blocking: list[str]) -> Check:
    column, share = confounder.column, confounder.share()
    reason = f"it leans on {confounder.words}, which explains {_percent(share)} of the class gap"
    try:
        against = confounder.crossed_auc(agreeing=False)
        reason += (
            f". Where {column} points the wrong way, the AUC is {against.value:.3f} "
            f"({against.low:.3f} to {against.high:.3f}). "
            f"Train with recipe.repair.balance: [{column}]"
        )
    except NotEstimableError:
        reason += ". Too few films break that pattern to learn from, so only other data can help"
    if SHARE in blocking:
        figure = f"share of the class gap that {column} explains"
        return _judged(check, Outcome.FAIL, reason, figure, share, MOST_SHARE)
    figure = f"AUC lost where {column} points the wrong way"
    return _judged(check, Outcome.FAIL, reason, figure, confounder.auc_lost(), MOST_LOSS)


def _judged(
    check: Check, outcome: Outcome, reason: str, figure: str, size: Estimate, limit: float
) -> Check:
    fields = {"estimate": size.value, "bound": size.low, "limit": limit, "side": "ceiling"}
    update = {"outcome": outcome, "reason": reason, "figure": figure} | fields
    return check.model_copy(update=update).without_advice()


def _estimate(row: Mapping[str, Any]) -> Estimate:
    return Estimate(row["estimate"], row["se"], row["ci_low"], row["ci_high"])


def _percent(share: Estimate) -> str:
    return f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"


def _left(share: Estimate) -> str:
    return f"up to {max(share.high, 0):.0%} is not ruled out"
