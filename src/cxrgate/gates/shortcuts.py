"""The gate on what a model leans on besides the disease.

Unlike the others it fails on a bound and otherwise passes, since no test could show that a model
leans on nothing. So each pass says how much was not ruled out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from cxrgate.audit.figures import (
    ALL_PARTS,
    PARTS,
    TRANSPLANT_SHARE,
    TRANSPLANT_SHIFT,
    likeliest_part,
)
from cxrgate.data.findings import canonical_name
from cxrgate.data.settings import Text
from cxrgate.data.tables import INTERNAL
from cxrgate.gates.gate import Evidence, Gate, Question
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.shortcuts import (
    MOST_LOSS,
    MOST_SHARE,
    MOST_SHIFT,
    SHARE,
    Confounder,
    InseparableError,
)
from cxrgate.metrics.subgroups import groups_in
from cxrgate.stats.estimates import Estimate, NotEstimableError

# With fewer, one value alone may mean that only its presence was written down.
NEARLY_ALL_FILMS = 0.9

type Rows = Mapping[str, Mapping[Any, Any]]
"""An audit's rows on one finding, by metric."""


class Shortcuts(Gate):
    name = "shortcuts"
    question = "Does it read the disease, and not what goes with it?"
    remedy = "Training it again with a repair, or on other films. The full answer says which."
    caps_films_per_patient = False

    confounders: list[Annotated[Text, AfterValidator(canonical_name)]] = Field(default_factory=list)

    def checks(self, evidence: Evidence) -> Iterator[Check]:
        for finding in self.findings:
            for cohort, rows in _transplants(finding, evidence).items():
                if not isinstance(rows[TRANSPLANT_SHARE]["reason"], str):
                    yield self._on_the_pixels(finding, cohort, rows)
            if evidence.card.can_run and (cause := _why_unprobed(finding, evidence)):
                yield self.lacking(finding, Say.NOT_AUDITED(cause=cause), waiver="audit")
            for column in dict.fromkeys(self.confounders):
                yield from _deciding(self._on_a_column(finding, column, evidence))

    def why_not_applied(self, evidence: Evidence) -> Message:
        if cause := _why_unprobed(self.findings[0], evidence):
            return Say.NO_SHORTCUT_TEST(cause=cause)
        return super().why_not_applied(evidence)

    def notes(self, evidence: Evidence) -> Iterator[Message]:
        causes = {finding: _why_unprobed(finding, evidence) for finding in self.findings}
        if not all(causes.values()):
            yield Say.SEARCH_COVERED()
        for cause in {cause.text: cause for cause in causes.values() if cause}.values():
            findings = [finding for finding, own in causes.items() if own == cause]
            yield Say.PIXELS_UNPROBED(findings=findings, cause=cause)
        for column in dict.fromkeys(self.confounders):
            untested: dict[tuple[Say, str | None], list[str]] = {}
            for finding in self.findings:
                checks = self._on_a_column(finding, column, evidence)
                for check in checks:
                    if check.tests_nothing:
                        untested.setdefault((Say.COLUMN_UNTESTED, check.cohort), []).append(finding)
                    elif check not in _deciding(checks):
                        untested.setdefault((Say.COLUMN_UNANSWERED, check.cohort), []).append(
                            finding
                        )
            for (say, cohort), findings in untested.items():
                yield say(cohort=cohort, findings=findings, column=column)

    def _on_the_pixels(self, finding: str, cohort: str, rows: Rows) -> Check:
        row = rows[TRANSPLANT_SHARE]
        share, shift = _estimate(row), _estimate(rows[TRANSPLANT_SHIFT])
        is_small = not row["blocks"] and share.low > MOST_SHARE
        if row["blocks"]:
            why = Say.LEANS_ON_PIXELS(shortcut=row["shortcut"], carried=_carried(rows))
        else:
            moved = Say.SMALL_SHIFT(shift=shift.value) if is_small else None
            why = Say.TRANSPLANT_HARMLESS(
                estimate=share.value, most=max(share.high, 0), shift=moved
            )
        check = Check(
            gate=self.name,
            finding=finding,
            cohort=cohort,
            outcome=Outcome.FAIL if row["blocks"] else Outcome.PASS,
            why=why,
            positives=row["patients_pos"],
            negatives=row["patients_neg"],
        )
        if is_small:
            return _measuring(check, Say.TRANSPLANT_SHIFT(), shift, MOST_SHIFT)
        return _measuring(check, Say.TRANSPLANT_SHARE(), share, MOST_SHARE)

    def _on_a_column(self, finding: str, column: str, evidence: Evidence) -> list[Check]:
        test_sets = self.gated_on(finding, evidence)
        if evidence.internal and finding in evidence.internal.findings:
            test_sets.append(evidence.internal)
        checks = (_confounded(self.ask(finding, own, evidence), column) for own in test_sets)
        return [
            check.but(waiver="confounders") if check.outcome == Outcome.INSUFFICIENT else check
            for check in checks
        ]


def _confounded(question: Question, column: str) -> Check:
    images, labelled = question.test_set.images, question.sample
    confounder = Confounder.of(column, groups_in(images, column), labelled, question.figures.scores)
    question = replace(question, sample=confounder.sample)
    check, recorded = question.counted(), len(confounder.scores) / len(labelled.rows)
    if not recorded:
        for nearest in get_close_matches(column, images.columns.difference([column]), n=1):
            return question.unanswered(Say.COLUMN_MISSPELLED(column=column, nearest=nearest))
        return question.unanswered(Say.COLUMN_ABSENT(column=column))
    if len(confounder.names) == 1 and recorded < NEARLY_ALL_FILMS:
        return question.unanswered(Say.COLUMN_HALF_FILLED(column=column))
    if blocking := confounder.blocking():
        return _leaning(check, confounder, blocking)
    if not check.passed:
        return check.but(why=Say.COLUMN_RARELY_KNOWN(column=column, too_few=check.why))
    if len(confounder.names) == 1:
        why, quantity = Say.COLUMN_CONSTANT(column=column), Say.CONSTANT_COLUMN(column=column)
        return check.but(why=why, quantity=quantity)
    try:
        share = confounder.share()
    except InseparableError:
        return question.unanswered(Say.COLUMN_INSEPARABLE(column=column))
    except NotEstimableError as error:
        return question.unanswered(Say.COLUMN_NOT_ESTIMABLE(column=column, cause=str(error)))
    why = Say.COLUMN_HARMLESS(column=column, estimate=share.value, most=max(share.high, 0))
    return _measuring(check.but(why=why), Say.CONFOUNDER_SHARE(column=column), share, MOST_SHARE)


def _leaning(check: Check, confounder: Confounder, blocking: list[str]) -> Check:
    column, share, group = confounder.column, confounder.share(), None
    if telling := confounder.most_telling_group():
        group = Say.TELLING_GROUP(group=telling[0], ill=telling[1], well=telling[2])
    try:
        auc = confounder.crossed_auc(agreeing=False)
        advice = Say.BALANCE(column=column, estimate=auc.value, low=auc.low, high=auc.high)
    except NotEstimableError:
        advice = Say.CANNOT_BALANCE()
    why = Say.LEANS_ON_COLUMN(column=column, group=group, share=_percent(share), advice=advice)
    check = check.but(outcome=Outcome.FAIL, why=why)
    if SHARE in blocking:
        return _measuring(check, Say.CONFOUNDER_SHARE(column=column), share, MOST_SHARE)
    return _measuring(check, Say.CONFOUNDER_LOSS(column=column), confounder.auc_lost(), MOST_LOSS)


def _deciding(checks: list[Check]) -> list[Check]:
    """Drop the internal test set's want of an answer, unless its AUC could be all the column's."""
    return [
        check
        for check in checks
        if check.cohort != INTERNAL
        or check.outcome != Outcome.INSUFFICIENT
        or check.why.is_a(Say.COLUMN_INSEPARABLE)
    ]


def _transplants(finding: str, evidence: Evidence) -> dict[str, Rows]:
    """Give the audit's rows on a finding, for each cohort on whose films it was run."""
    found: dict[str, Rows] = {}
    for cohort, audit in evidence.audits.items():
        rows = {row["metric"]: row for row in audit[audit["finding"] == finding].to_dict("records")}
        if TRANSPLANT_SHARE in rows:
            found[cohort] = rows
    return found


def _carried(rows: Rows) -> Message:
    """Quote the share of the part that a refusal names, beside that of the whole transplant."""
    whole = _percent(_estimate(rows[TRANSPLANT_SHARE]))
    measured = {part: rows.get(f"share_from_{part}") for part in PARTS}
    shares = {part: _estimate(row) for part, row in measured.items() if row}
    if (part := likeliest_part(shares)) == ALL_PARTS:
        return Say.CARRIED_BY_ALL(whole=whole)
    name = Say[f"PART_{part.upper()}"]()
    return Say.CARRIED_BY_PART(part=name, share=_percent(shares[part]), whole=whole)


def _why_unprobed(finding: str, evidence: Evidence) -> Message | None:
    if not evidence.card.can_run:
        return Say.KNOWN_BY_SCORES() if evidence.card.training else Say.SCORE_FILES_UNPROBED()
    if not (audits := _transplants(finding, evidence)):
        return Say.NO_TRANSPLANTS() if evidence.has_films else Say.NO_FILMS_HERE()
    causes = {cohort: rows[TRANSPLANT_SHARE]["reason"] for cohort, rows in audits.items()}
    if not all(isinstance(cause, str) for cause in causes.values()):
        return None
    cohort, cause = next(iter(causes.items()))
    if cohort == INTERNAL:
        return Say.UNPROBED_AT_HOME(cause=cause)
    return Say.UNPROBED_AT(cohort=cohort, cause=cause)


def _measuring(check: Check, quantity: Message, size: Estimate, limit: float) -> Check:
    figure = {"estimate": size.value, "bound": size.low, "limit": limit, "side": "ceiling"}
    return check.but(quantity=quantity, **figure).without_advice()


def _estimate(row: Mapping[Any, Any]) -> Estimate:
    return Estimate(row["estimate"], row["se"], row["ci_low"], row["ci_high"])


def _percent(share: Estimate) -> Message:
    return Say.SHARE(estimate=share.value, low=share.low, high=share.high)
