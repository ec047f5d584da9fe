"""The gate on whether the labelled films stand for the hospital's, and how many more to read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cxrgate.data.predictions import Predictions, rows_for
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.data.weights import WEIGHT, numbers_in
from cxrgate.gates.gate import CohortGate, Evidence, Gate, Question
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.gates.wording import Message, Say
from cxrgate.stats.estimates import FloatArray
from cxrgate.stats.weighted import unseen_share, weighted_share

QUANTILES = (0.1, 0.5, 0.8, 0.9, 0.95, 0.98)
# An honest sample must hardly ever be held up, nor a large one for a trifle.
ALPHA_OF_EACH, LEAST_ODDS_RATIO = 5e-5, 1.5
GROWTH, READS_STEP = (2, 3, 4, 6, 8, 12), 50


class Sampling(CohortGate):
    """Films that were chosen for their scores, or for their reports, flatter a model."""

    name = "sampling"
    question = "Do the labelled films stand for the hospital's?"
    needs_negatives = False
    caps_films_per_patient = False
    is_expected = False
    keeps_hospitals_apart = True

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        return self.on_each_cohort(finding, evidence)

    def checks_on(self, question: Question) -> Iterator[Check]:
        test_set, sample = question.test_set, question.sample
        scores = _scores_of_the_hospital(test_set, question.cases.finding, question.figures.model)
        if len(scores) <= len(sample.rows):
            return
        check = question.needing(0).counted()
        for cut in np.unique(np.quantile(scores, QUANTILES)):
            expected = float((scores > cut).mean())
            is_above = question.figures.scores > cut
            found = weighted_share(is_above, sample.weights, sample.patients, tail=ALPHA_OF_EACH)
            odds = sorted([found.value * (1 - expected), expected * (1 - found.value)])
            if odds[1] > LEAST_ODDS_RATIO * odds[0] and not found.low <= expected <= found.high:
                say = Say.WEIGHTS_MISFIT if test_set.has_design else Say.UNLIKE_THE_SCORED
                shares = Say.SHARES_ABOVE(found=found.value, cut=float(cut), expected=expected)
                yield check.but(outcome=Outcome.INSUFFICIENT, why=say(shares=shares))
                return
        if test_set.has_design or test_set.facts.is_awaiting_labels:
            yield check.but(why=Say.LIKE_THE_SCORED(labelled=len(sample.rows), scored=len(scores)))


def on_the_design(test_set: TestSet, evidence: Evidence) -> Iterator[Message]:
    """Say how a cohort's films were chosen, and what its bounds assume."""
    if not test_set.has_design:
        return
    weights = numbers_in(test_set.images, WEIGHT)
    yield Say.DESIGNED(
        cohort=test_set.name,
        films=len(weights),
        stands_for=test_set.stands_for,
        least=weights.min(),
        most=weights.max(),
    )
    samples = [cases.labelled for cases in test_set.labelled]
    if share := max((unseen_share(own.labels, own.weights) for own in samples), default=0):
        yield Say.UNSEEN_POSITIVES(cohort=test_set.name, share=share)
    if test_set.is_weighted and test_set.name in evidence.audits:
        yield Say.AUDIT_UNWEIGHTED(cohort=test_set.name)


def with_reads_advised(
    checks: Sequence[Check], gates: Sequence[Gate], evidence: Evidence
) -> list[Check]:
    """Where a sample is too thin, say how many more films to read, in place of how many positives.

    The forecast repeats the gates at the next look, on several copies of the films that were read.
    """
    advised = list(checks)
    for name, test_set in evidence.external.items():
        thin = [
            place
            for place, check in enumerate(checks)
            if check.cohort == name and check.advice and not check.site
        ]
        if not (thin and test_set.has_design):
            continue
        asked = {(checks[place].gate, checks[place].finding) for place in thin}
        reads = _reads_to_settle(test_set, asked, gates, evidence)
        advice = Say.READ_MORE(reads=reads) if reads else Say.READS_CANNOT_SETTLE()
        for place in thin:
            advised[place] = checks[place].but(more_positives=None, more_reads=reads, advice=advice)
    return advised


def _reads_to_settle(
    test_set: TestSet, asked: set[tuple[str, str | None]], gates: Sequence[Gate], evidence: Evidence
) -> int | None:
    weights = numbers_in(test_set.images, WEIGHT)
    history = replace(evidence.history, look=evidence.history.look.next)
    for times in GROWTH:
        # A stratum has no more films to give than its weights say.
        copies = weights.round().clip(1, times)
        grown = _copied(test_set, copies)
        shown = replace(evidence, external={grown.name: grown}, history=history)
        if not any(
            check.advice and (check.gate, check.finding) in asked and check.cohort == grown.name
            for gate in gates
            if gate.name in {name for name, _ in asked}
            for check in gate.checks(shown)
        ):
            return READS_STEP * math.ceil((copies - 1).sum() / READS_STEP)
    return None


def _copied(test_set: TestSet, copies: FloatArray) -> TestSet:
    """Repeat each film so many times, as other patients who share its weight."""
    films = len(copies)
    whole = TestSet.concat(
        [replace(test_set, predictions={})] * int(copies.max()), name=test_set.name
    )
    kept = whole.thinned(lambda sample: sample.rows // films < copies[sample.rows % films])

    def shared(sample: Sample) -> Sample:
        return replace(sample, weights=sample.weights / copies[sample.rows % films])

    cases = {
        finding: replace(own, labelled=shared(own.labelled), localisable=shared(own.localisable))
        for finding, own in kept.cases.items()
    }
    return replace(kept, cases=cases)


def _scores_of_the_hospital(test_set: TestSet, finding: str, model: str) -> FloatArray:
    """Give the score of every film that the model scored, labelled or not.

    A sample whose own films are all that was scored has nothing to be compared with.
    """
    output: Predictions | None = test_set.predictions.get(model)
    if output is None or (test_set.has_design and output.unlisted is None):
        return np.empty(0)
    rows = rows_for(pd.concat([output.scores, output.unlisted]), [finding])
    return rows.groupby("image_id")["score"].max().dropna().to_numpy(np.float64)
