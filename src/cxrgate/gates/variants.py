"""Other views of the same evidence, on which a pass must hold too.

A figure over a whole cohort can be carried by a few patients with very many films, by one of its
sites, by the absence of the films that a model found hard, or by labels that it had a say in.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from cxrgate.data.cohort import Omission
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.gates.gate import Evidence, Gate, Scope
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.gates.wording import Say
from cxrgate.metrics.subgroups import MIN_PATIENTS_TO_NAME, sites_of
from cxrgate.sampling.worklist import blanked_labels, mended_films
from cxrgate.stats.estimates import BoolArray

TIMES_THE_MEDIAN = 2


@dataclass(frozen=True)
class Variants:
    """The views of one model's evidence. They are made once, and shown to each gate."""

    capped: Evidence | None
    sites: Sequence[tuple[str, Evidence]]
    unscored_wrong: Sequence[tuple[Mapping[tuple[str, str], int], Evidence]]
    """Each with how many films were added, by cohort and finding."""
    unmended: tuple[Mapping[tuple[str, str], int], Evidence] | None
    """With how many labels were put back."""

    @classmethod
    def of(cls, evidence: Evidence, scope: Scope, *, whole: Collection[str] = ()) -> "Variants":
        """The cohorts in `whole` are not taken apart by site."""
        sites = [
            (site, replace(evidence, external={name: within}))
            for name, test_set in evidence.external.items()
            if name not in whole
            for site, within in _large_sites(test_set, scope)
        ]
        unscored_wrong = list(_with_unscored_wrong(evidence))
        return cls(_with_films_capped(evidence), sites, unscored_wrong, _unmended(evidence))

    def checks(self, gate: Gate, made: Sequence[Check]) -> Iterator[Check]:
        """Give the gate's checks at each large site, and any by which a pass is lost elsewhere."""
        refused = {check.finding for check in made if not check.passed}

        def lost(gate: Gate, evidence: Evidence) -> Iterator[Check]:
            failing = (check for check in gate.checks(evidence) if not check.passed)
            return (check for check in failing if check.finding not in refused)

        if self.capped and gate.caps_films_per_patient:
            for check in lost(gate.needing(1), self.capped):
                quantity = check.quantity and Say.ON_FEWER_REPEATS(figure=check.quantity)
                yield check.but(quantity=quantity, why=Say.WITHOUT_REPEATS(check=check.why))
        if not gate.ranks_or_calls:
            return
        for site, evidence in self.sites:
            for check in gate.checks(evidence):
                if check.cohort in evidence.external and check.estimate is not None:
                    yield check.but(site=site)
        doubts = [(Say.IF_UNSCORED_WRONG, "unscored_films", own) for own in self.unscored_wrong]
        doubts += [(Say.ON_EARLIER_LABELS, "mended_labels", self.unmended)] if self.unmended else []
        for say, waiver, (added, evidence) in doubts:
            for check in lost(gate, evidence):
                if films := added.get((check.cohort or "", check.finding or "")):
                    refused.add(check.finding)
                    yield Check(
                        **check.model_dump(include={"gate", "finding", "cohort"}),
                        outcome=Outcome.INSUFFICIENT,
                        why=say(films=films, check=check.why),
                        waiver=waiver,
                    )


def has_enough_patients(sample: Sample, scope: Scope) -> bool:
    counts = sample.counts()
    return (
        counts["patients_pos"] >= scope.min_positives
        and counts["patients_neg"] >= scope.negatives_needed
        and len(np.unique(sample.patients)) >= MIN_PATIENTS_TO_NAME
    )


def _large_sites(test_set: TestSet, scope: Scope) -> Iterator[tuple[str, TestSet]]:
    """Yield each site, with the findings for which it has as many patients as a hospital needs."""
    for site in sites_of(test_set.images):
        within = test_set.filter(site.films)
        large = [cases for cases in within.labelled if has_enough_patients(cases.labelled, scope)]
        if large:
            yield site.group, replace(within, cases={cases.finding: cases for cases in large})


def _with_unscored_wrong(
    evidence: Evidence,
) -> Iterator[tuple[dict[tuple[str, str], int], Evidence]]:
    """Add the listed films that are in no figure, as errors.

    Those with no label are taken to be all positive, and then all negative.
    """
    for unlabelled_are_positive in (True, False):
        external, added = {}, {}
        for name, test_set in evidence.external.items():
            facts, cases = test_set.facts, {}
            unlabelled = facts.left_out.get(Omission.NOT_IN_TRUTH, 0)
            if not facts.is_awaiting_labels:
                unlabelled += test_set.unlisted_films(evidence.card.name)
            if test_set.accounts_for(unlabelled):
                unlabelled = 0
            for finding in test_set.findings:
                positives, negatives = facts.unscored_for(finding)
                positives += unlabelled * unlabelled_are_positive
                negatives += unlabelled * (not unlabelled_are_positive)
                cases[finding] = _with_errors(test_set[finding], positives, negatives)
                added[name, finding] = positives + negatives
            external[name] = replace(test_set, cases=cases)
        if any(added.values()):
            yield added, replace(evidence, external=external)


def _with_errors(cases: Cases, positives: int, negatives: int) -> Cases:
    """Add so many patients, whom every model scores as wrongly as any."""
    if not positives + negatives:
        return cases
    sample, labels = cases.labelled, np.repeat([True, False], [positives, negatives])
    extended = Sample(
        np.append(sample.rows, np.full(len(labels), -1)),
        np.append(sample.labels, labels),
        np.append(sample.patients, sample.patients.max() + 1 + np.arange(len(labels))),
        np.append(sample.weights, np.full(len(labels), sample.weights.mean())),
    )
    scores = {
        model: np.append(own, np.where(labels, own.min(), own.max()))
        for model, own in cases.scores.items()
    }
    return replace(cases, labelled=extended, scores=scores)


def _unmended(evidence: Evidence) -> tuple[dict[tuple[str, str], int], Evidence] | None:
    """Put back the labels that were changed only where a model disputed them, if any were.

    Those that were made unknown come back as errors.
    """
    external, changed = dict(evidence.external), {}
    for name, earlier in evidence.history.earlier_labels.items():
        for cases in external[name].labelled if name in external else ():
            test_set, sample = external[name], cases.labelled
            mended = mended_films(test_set, cases, evidence.card.name, earlier)
            blanked = blanked_labels(test_set, cases, earlier)
            if count := int(mended.sum()) + len(blanked):
                changed[name, cases.finding] = count
                before = replace(cases, labelled=replace(sample, labels=sample.labels ^ mended))
                before = _with_errors(before, int(blanked.sum()), int((~blanked).sum()))
                external[name] = replace(test_set, cases={**test_set.cases, cases.finding: before})
    return (changed, replace(evidence, external=external)) if changed else None


def _with_films_capped(evidence: Evidence) -> Evidence | None:
    """Cut each patient down to a usual number of films, or give None if nobody has more.

    A figure over films gives a patient with 400 films the say of 400 patients. Clustering widens
    its interval, but does not move it.
    """
    if all(
        _within_the_cap(test_set.images, sample).all()
        for test_set in evidence.test_sets
        for cases in test_set.labelled
        for sample in (cases.labelled, cases.localisable)
    ):
        return None

    def capped(test_set: TestSet) -> TestSet:
        return test_set.thinned(partial(_within_the_cap, test_set.images))

    external = {name: capped(test_set) for name, test_set in evidence.external.items()}
    internal = evidence.internal and capped(evidence.internal)
    return replace(evidence, external=external, internal=internal)


def _within_the_cap(images: pd.DataFrame, sample: Sample) -> BoolArray:
    """Choose films by a hash of their ids, which knows neither their scores nor their order."""
    kept = np.ones(len(sample.rows), dtype=bool)
    for members in map(np.flatnonzero, (sample.labels, ~sample.labels)):
        films_each = np.unique(sample.patients[members], return_counts=True)[1]
        if len(members) and films_each.max() > (cap := TIMES_THE_MEDIAN * np.median(films_each)):
            ids = images["image_id"].iloc[sample.rows[members]]
            lots = pd.util.hash_pandas_object(ids, index=False)
            kept[members] = lots.groupby(sample.patients[members]).rank(method="first") <= cap
    return kept
