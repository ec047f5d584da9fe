"""What a verdict's checks leave out, whichever gates were applied."""

from collections.abc import Iterator

from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases
from cxrgate.gates.evidence import CohortEvidence, ModelEvidence, candidate_auc
from cxrgate.gates.independence import in_films_and_patients
from cxrgate.gates.looks import Look
from cxrgate.gates.policy import Policy
from cxrgate.stats.estimates import NotEstimableError


def caveats_on(evidence: ModelEvidence, policy: Policy) -> Iterator[str]:
    for name, cohort in evidence.external.items():
        yield from _ungated(name, cohort, policy, policy.tail_at(evidence.look))
    at_home = {INTERNAL: evidence.internal} if evidence.internal else {}
    for name, cohort in {**evidence.external, **at_home}.items():
        if not cohort.names_patients:
            yield (
                f"No patient ids were given for {name}, so films were counted as patients. "
                "If anyone has several, the counts are too high and the bounds too narrow."
            )
        yield from _films_left_out(name, cohort, policy)
    for name, exposure in evidence.provenance.exposures.items() if evidence.provenance else ():
        for other in (one for one in exposure.external if one > name):
            shared = in_films_and_patients(exposure.external[other])
            yield f"{name} shares {shared} with {other}, so the two are not separate evidence."
    yield from _looks(evidence.look, policy)


def _ungated(name: str, cohort: CohortEvidence, policy: Policy, tail: float) -> Iterator[str]:
    unlabelled = [finding for finding in policy.findings if finding not in cohort.cases]
    if unlabelled:
        others = [
            _auc(one, tail) for key, one in cohort.cases.items() if key not in policy.findings
        ]
        figures = f" There, {'; '.join(others)}." if others else ""
        yield f"{name} was not gated for {', '.join(unlabelled)}, for want of labels.{figures}"
    labelled = [finding for finding in policy.findings if finding in cohort.cases]
    passed_over = [one for one in labelled if name not in policy.cohorts.get(one, [name])]
    if passed_over:
        figures = "; ".join(_auc(cohort.cases[finding], tail) for finding in passed_over)
        yield f"{name} was not gated where the policy names other cohorts. There, {figures}."
    gated = [finding for finding in labelled if finding not in passed_over]
    if all_ill := [finding for finding in gated if cohort.cases[finding].labelled.labels.all()]:
        has_boxes = any(cohort.cases[finding].localisable.labels.any() for finding in all_ill)
        tested = "only boxes" if has_boxes and policy.localisation_floor is not None else "nothing"
        yield f"{name} has no negatives for {', '.join(all_ill)}, so it could test {tested}."


def _auc(cases: Cases, tail: float) -> str:
    counts = cases.labelled.counts()
    try:
        auc = candidate_auc(cases, tail=tail)
    except NotEstimableError as error:
        return f"{cases.finding} has {error}"
    interval = f" ({auc.low:.3f} to {auc.high:.3f})" if auc.se >= 0 else ""
    return (
        f"the AUC for {cases.finding} is {auc.value:.3f}{interval}, "
        f"on {counts['n_pos']:,} positive and {counts['n_neg']:,} negative films"
    )


def _films_left_out(name: str, cohort: CohortEvidence, policy: Policy) -> Iterator[str]:
    unknown = {
        f"with no {finding} label": len(cohort.images) - len(cohort.cases[finding].labelled.rows)
        for finding in policy.findings
        if finding in cohort.cases
    }
    counts = [f"{count:,} {why}" for why, count in {**cohort.left_out, **unknown}.items() if count]
    if counts:
        yield f"Of the films listed for {name}, these were left out: {'; '.join(counts)}."


def _looks(look: Look, policy: Policy) -> Iterator[str]:
    if look == Look():
        return
    tries = f"This is look {look.number} at these films"
    if look.candidates > 1:
        tries += f", for {look.candidates} candidates at once"
    if policy.correct_for_looks:
        yield f"{tries}, so each bound is one-sided at {100 * look.tail:.3g}%, not 2.5%."
    else:
        yield (
            f"{tries}. The bounds do not allow for that, since the policy does not set "
            "correct_for_looks, so a pass by luck is likelier than 2.5%."
        )
