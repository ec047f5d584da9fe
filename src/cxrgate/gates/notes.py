"""What a verdict's checks leave out, whichever gates were applied."""

from collections.abc import Iterator, Sequence

from cxrgate.data.cohort import Omission, Shared
from cxrgate.data.predictions import ModelCard
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import Evidence, Scope
from cxrgate.gates.sampling import on_the_design
from cxrgate.gates.verdict import Look
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.figures import Figures
from cxrgate.stats.estimates import NotEstimableError


def notes_on(evidence: Evidence, policy: Scope) -> Iterator[Message]:
    yield from _on_the_model(evidence.card)
    for test_set in evidence.external.values():
        yield from _on_what_was_not_gated(test_set, evidence, policy)
    for test_set in evidence.test_sets:
        yield from on_the_design(test_set, evidence)
        yield from _on_the_cohort(test_set, evidence.card, policy)
    yield from _on_the_look(evidence.history.look, policy)


def films_and_patients(shared: Shared) -> list[Message]:
    counts = {Say.FILMS: shared.films, Say.PATIENTS: shared.patients}
    return [say(count=count) for say, count in counts.items() if count]


def _on_the_model(card: ModelCard) -> Iterator[Message]:
    if training := card.training:
        if training.is_imported and training.declared is not None:
            yield Say.TRAINING_UNVERIFIED()
        elif not training.is_searchable:
            yield Say.OTHER_TRAINING_FILMS()
    if card.is_preprocessing_unchecked:
        yield Say.PREPROCESSING_UNCHECKED()


def _on_what_was_not_gated(
    test_set: TestSet, evidence: Evidence, policy: Scope
) -> Iterator[Message]:
    name, model = test_set.name, evidence.card.name

    def aucs_of(findings: Sequence[str]) -> Message | None:
        alpha = policy.alpha_at(evidence.history.look)
        scored = (test_set[finding] for finding in findings if model in test_set[finding].scores)
        aucs = [_auc(Figures(cases, model, alpha=alpha)) for cases in scored]
        return Say.THERE(aucs=aucs) if aucs else None

    labelled = [finding for finding in policy.findings if finding in test_set.findings]
    if unlabelled := [finding for finding in policy.findings if finding not in labelled]:
        there = None if labelled else aucs_of(test_set.findings)
        yield Say.UNLABELLED_COHORT(cohort=name, findings=unlabelled, there=there)
    gated = [finding for finding in labelled if policy.gates_at(finding, name)]
    if passed_over := [finding for finding in labelled if finding not in gated]:
        yield Say.UNNAMED_COHORT(cohort=name, there=aucs_of(passed_over))
    if all_ill := [finding for finding in gated if test_set[finding].labelled.labels.all()]:
        yield Say.NO_AUC_THERE(cohort=name, findings=all_ill)
    by_model = [finding for finding in gated if test_set[finding].is_model_labelled]
    if by_model and (reason := policy.waiver("model_labels")):
        doubt, where = Say.DOUBT_MODEL_LABELS(), Say.AT_COHORTS(cohorts=[name])
        yield Say.DOUBT_WAIVED(doubt=doubt, where=where, reason=reason)


def _auc(figures: Figures) -> Message:
    finding, counts = figures.cases.finding, figures.cases.labelled.counts()
    try:
        auc = figures.estimate("auc")
    except NotEstimableError as error:
        return Say.NO_COHORT_AUC(finding=finding, cause=str(error))
    return Say.COHORT_AUC(
        finding=finding,
        estimate=auc.value,
        interval=Say.INTERVAL(low=auc.low, high=auc.high) if auc.se >= 0 else None,
        positives=counts["n_pos"],
        negatives=counts["n_neg"],
    )


def _on_the_cohort(test_set: TestSet, card: ModelCard, policy: Scope) -> Iterator[Message]:
    name, facts = test_set.name, test_set.facts
    if facts.is_partners:
        yield Say.PARTNERS_WORD(cohort=name)
    elif card.training and not test_set.has_films:
        yield Say.LABELS_ALONE(cohort=name)
    if facts.is_selected:
        yield Say.SELECTED(cohort=name)
    if not facts.names_patients:
        yield Say.FILMS_AS_PATIENTS(cohort=name)
    if failed := test_set.failed_films(card.name):
        yield Say.FAILED_FILMS(cohort=name, films=failed)
    left_out, unlisted = dict(facts.left_out), test_set.unlisted_films(card.name)
    if test_set.accounts_for(unlisted + left_out.get(Omission.NOT_IN_TRUTH, 0)):
        left_out.pop(Omission.NOT_IN_TRUTH, None)
        unlisted = 0
    counts = [Say[f"LEFT_{why.name}"](count=count) for why, count in left_out.items()]
    if unlisted:
        say = Say.LEFT_AWAITING if facts.is_awaiting_labels else Say.LEFT_UNLISTED
        counts.append(say(count=unlisted))
    for finding in filter(test_set.findings.__contains__, policy.findings):
        if unknown := len(test_set.images) - len(test_set[finding].labelled.rows):
            counts.append(Say.LEFT_UNLABELLED(count=unknown, finding=finding))
    if counts:
        yield Say.LEFT_OUT(cohort=name, counts=counts)
    if unlisted and facts.is_awaiting_labels:
        yield Say.EARLY_LABELS()
    for other, shared in facts.exposure.external.items() if facts.exposure else ():
        if other > name:
            yield Say.OVERLAPPING(cohort=name, shared=films_and_patients(shared), other=other)


def _on_the_look(look: Look, policy: Scope) -> Iterator[Message]:
    if look == Look():
        return
    several = Say.FOR_CANDIDATES(candidates=look.candidates) if look.candidates > 1 else None
    if policy.correct_for_looks:
        yield Say.LOOK_CORRECTED(number=look.number, candidates=several, percent=100 * look.alpha)
    else:
        yield Say.LOOK_UNCORRECTED(number=look.number, candidates=several)
