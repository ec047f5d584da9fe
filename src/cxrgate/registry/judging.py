"""Judge a study's models, its champion and the previous one on today's terms, once each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import pandas as pd

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import History, Rival
from cxrgate.gates.noninferiority import Noninferiority
from cxrgate.gates.policy import Policy
from cxrgate.gates.ranking import Ranking
from cxrgate.gates.verdict import Outcome, Verdict
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.figures import Figures
from cxrgate.metrics.thresholds import Prevalence
from cxrgate.registry import history
from cxrgate.registry.entries import (
    Action,
    Aucs,
    Context,
    Event,
    Films,
    ModelRef,
    RegistryState,
    Round,
    Settings,
)
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import ExportedModel, fetch_verdict, keep, recall
from cxrgate.registry.rollbacks import Rollback, hash_ranks
from cxrgate.registry.standing import approval_of
from cxrgate.stats import NotEstimableError

# The champion, and the one that a rollback would restore. An older one is judged in its turn.
INCUMBENTS = 2

type Likeness = Literal["equal", "near"] | None
"""How alike two models' scores are on the films that they share."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    """Today's policy and data."""

    policy: Policy
    data: Mapping[str, str]
    """A verdict's subject, but for the bundle."""
    films: Films
    ingested: str
    cohorts: Mapping[str, Cohort]
    output_of: Callable[[ExportedModel], Mapping[str, Predictions] | None]
    """Any model's predictions, by cohort. None if it cannot be scored on today's films."""
    reported: Sequence[str] = ()
    """Findings that the test sets hold besides the policy's."""
    is_searchable: Callable[[str], bool] = lambda _: True
    """Whether a manifest's hash of its development films is that of today's."""
    rollbacks: Callable[[RegistryState], Sequence[Rollback]]
    likeness: Callable[[str, str], Likeness] = lambda *_: None
    """For two hashes of weights."""
    prevalence: Prevalence | None = None
    earlier_labels: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def subject(self, bundle_sha256: str) -> dict[str, str]:
        return {"bundle": bundle_sha256, **self.data}

    def basis(self, bundle_sha256: str) -> str:
        return self.policy.basis(self.subject(bundle_sha256))


@dataclass(frozen=True)
class Judgement:
    model: ExportedModel
    verdict: Verdict
    ref: ModelRef
    """What the ledger keeps of the two."""
    twin_of: Rollback | None = None
    """A rolled-back model that it is much like, so that it must wait for approval."""


@dataclass(frozen=True, kw_only=True)
class Judgements:
    state: RegistryState
    """As it was when the comparisons were made."""
    candidates: Sequence[Judgement]
    incumbents: Sequence[Judgement] = ()
    """The champion and its predecessors, newest first, as far as they were judged."""
    lost: Sequence[ModelRef] = ()
    """Incumbents that passed on other terms, and cannot be scored on today's."""
    barred: Mapping[str, Rollback] = field(default_factory=dict)
    """By their weights, the models that were rolled back: anywhere, and under any hash."""
    test_sets: Sequence[TestSet] = ()
    """They hold each candidate's predictions under its name."""
    ranking: Ranking


def judge_all(ledger: Ledger, models: Sequence[ExportedModel], terms: Terms) -> Judgements:
    """Judge and record. If another run takes this one's look meanwhile, judge at the next."""
    bench = _Bench(ledger, terms, models)
    while True:
        judging = _Judging(ledger, ledger.state, terms, bench)
        made = judging.judgements()
        own = {judged.ref.weights for judged in made.candidates}
        # Weights that are judged twice, in two bundles, have had one try.
        tries = [judged.ref for judged in made.candidates]
        tries += [judged.ref for judged in made.incumbents if judged.ref.weights not in own]
        ledger.append(partial(_unrecorded, tries, terms))
        if _keep_their_rounds(tries, terms, ledger.state):
            return made


def _unrecorded(tries: Sequence[ModelRef], terms: Terms, state: RegistryState) -> list[Event]:
    if not _keep_their_rounds(tries, terms, state):
        return []
    recorded = {(ref.basis, ref.outcome) for ref in state.judged}
    new = {ref.basis: ref for ref in reversed(tries) if (ref.basis, ref.outcome) not in recorded}
    refs = [ref for ref in tries if new.get(ref.basis) is ref]
    return [Event(action=Action.JUDGE, ref=ref) for ref in refs]


def _keep_their_rounds(tries: Sequence[ModelRef], terms: Terms, state: RegistryState) -> bool:
    weights = {ref.weights for ref in tries}
    rounds = history.rounds_for(weights, terms.films, terms.policy, state.judged)
    # A new round also lists any champion that was never reached, so only its number is compared.
    return all(
        ref.context and ref.context.round.number == rounds[ref.weights].number for ref in tries
    )


class _Bench:
    """Every model's predictions, joined with the cohorts once for all of them."""

    def __init__(self, ledger: Ledger, terms: Terms, candidates: Sequence[ExportedModel]) -> None:
        self._ledger, self._terms, self.candidates = ledger, terms, candidates
        self._outputs = {model.name: terms.output_of(model) or {} for model in candidates}
        self._own = {model.bundle_sha256: model for model in reversed(candidates)}
        self._champions: dict[str, ExportedModel | None] = {}
        self._joined: tuple[int, list[TestSet]] = -1, []

    def champion(self, ref: ModelRef) -> ExportedModel | None:
        """Bring a past or present champion onto the bench, unless it is lost."""
        if ref.bundle not in self._champions:
            if own := self._own.get(ref.bundle):
                # The study's outputs may be the only copy left.
                keep(self._ledger, own)
            model = recall(self._ledger, ref)
            if model and not own:
                if (output := self._terms.output_of(model)) is None:
                    model = None
                else:
                    self._outputs[self.key(model)] = output
            self._champions[ref.bundle] = model
        return self._champions[ref.bundle]

    def key(self, model: ExportedModel) -> str:
        """Give what a model's predictions are called in the test sets."""
        if any(model is candidate for candidate in self.candidates):
            return model.name
        own = self._own.get(model.bundle_sha256)
        return own.name if own else model.bundle_sha256

    @property
    def test_sets(self) -> list[TestSet]:
        if self._joined[0] != len(outputs := self._outputs):
            findings = dict.fromkeys([*self._terms.policy.findings, *self._terms.reported])
            joined = [
                TestSet.join(
                    cohort,
                    {key: output[name] for key, output in outputs.items()},
                    findings,
                    name=name,
                    partial=outputs,
                ).at_prevalence(self._terms.prevalence)
                for name, cohort in self._terms.cohorts.items()
            ]
            self._joined = len(outputs), joined
        return self._joined[1]


@dataclass(frozen=True)
class _Judging:
    ledger: Ledger
    state: RegistryState
    terms: Terms
    bench: _Bench
    _uncompared: dict[str, Judgement] = field(default_factory=dict)
    _aucs: dict[str, Aucs] = field(default_factory=dict)

    def judgements(self) -> Judgements:
        # Before the first verdict, so that the test sets are joined once.
        for ref in (*self._due[:INCUMBENTS], *self._unbeaten(self._past)):
            self.bench.champion(ref)
        candidates = [self._candidate(model) for model in self.bench.candidates]
        passes = {own.ref.bundle: own for own in candidates if own.ref.passed}
        incumbents, lost, standing = [], [], 0
        for ref in self._due:
            if standing == INCUMBENTS:
                break
            if model := self.bench.champion(ref):
                own = passes.get(ref.bundle)
                if not (own and own.ref.model == ref.model):
                    own = self._incumbent(model)
                incumbents.append(own)
                standing += own.ref.passed
            elif ref.basis == self.terms.basis(ref.bundle):
                standing += 1
            else:
                lost.append(ref)
        test_sets = self.bench.test_sets
        verdicts = {own.model.name: own.verdict for own in candidates}
        return Judgements(
            state=self.state,
            candidates=candidates,
            incumbents=incumbents,
            lost=lost,
            barred=self._barred,
            test_sets=test_sets,
            ranking=Ranking(self.terms.policy, test_sets, verdicts),
        )

    @cached_property
    def _rollbacks(self) -> Sequence[Rollback]:
        return self.terms.rollbacks(self.state)

    @cached_property
    def _barred(self) -> dict[str, Rollback]:
        saved_again = {
            model.weights: rollback
            for model in self.bench.candidates
            for rollback in self._rollbacks
            if self.terms.likeness(model.weights, rollback.weights) == "equal"
        }
        return saved_again | {rollback.weights: rollback for rollback in self._rollbacks}

    @cached_property
    def _past(self) -> list[ModelRef]:
        champions = (*self.state.withdrawn, *self.state.champions)
        return [ref for ref in champions if ref.weights not in self._barred]

    @cached_property
    def _due(self) -> list[ModelRef]:
        return [ref for ref in self.state.champions[::-1] if ref.weights not in self._barred]

    @cached_property
    def _rounds(self) -> dict[str, Round]:
        incumbents = filter(None, map(self.bench.champion, self._due[:INCUMBENTS]))
        return self._rounds_for({model.weights for model in (*self.bench.candidates, *incumbents)})

    def _rounds_for(self, weights: set[str]) -> dict[str, Round]:
        return history.rounds_for(weights, self.terms.films, self.terms.policy, self.state.judged)

    def _unbeaten(self, champions: Sequence[ModelRef]) -> list[ModelRef]:
        if self.terms.policy.waiver(Noninferiority.name):
            return []
        best = history.unbeaten(champions, self.terms.policy.findings, self.state.judged)
        kept = {ref.weights for ref in (*best, self.state.champion) if ref}
        return [ref for ref in champions if ref.weights in kept]

    @cached_property
    def _rivals(self) -> dict[str, Rival]:
        """Those to match, by weights. A withdrawn champion is one, unless it fails the policy."""
        withdrawn = {ref.weights for ref in self.state.withdrawn}
        failed = {ref.basis for ref in self.state.judged if ref.outcome == Outcome.FAIL}

        def fails(ref: ModelRef) -> bool:
            model = ref.weights in withdrawn and self.bench.champion(ref)
            return bool(model and self._incumbent(model).ref.outcome == Outcome.FAIL)

        eligible = [
            ref
            for ref in self._past
            if ref.weights not in withdrawn or self.terms.basis(ref.bundle) not in failed
        ]
        while out := [ref for ref in self._unbeaten(eligible) if fails(ref)]:
            eligible = [ref for ref in eligible if ref not in out]
        rivals = {}
        for ref in self._unbeaten(eligible):
            model, is_champion = self.bench.champion(ref), self.state.is_champion(ref.weights)
            title = Say.THE_CHAMPION() if is_champion else Say.PAST_CHAMPION(id=ref.weights[:8])
            key = self.bench.key(model) if model else ref.bundle
            rivals[ref.weights] = Rival(key, title, is_champion, is_lost=model is None)
        return rivals

    def _candidate(self, model: ExportedModel) -> Judgement:
        if self.state.is_champion(model.weights):
            return self._incumbent(model)
        rivals = {key: rival for key, rival in self._rivals.items() if key != model.weights}
        return self._judge(model, "candidate", rivals)

    def _incumbent(self, model: ExportedModel) -> Judgement:
        """Judge a champion alone. It matched those before it, and need not match those after."""
        if (key := f"{model.name} {model.bundle_sha256}") not in self._uncompared:
            is_champion = self.state.is_champion(model.weights)
            judged = self._judge(model, "champion" if is_champion else "former champion", {})
            self._uncompared[key] = judged
        return self._uncompared[key]

    def _judge(
        self,
        model: ExportedModel,
        standing: Literal["candidate", "champion", "former champion"],
        rivals: Mapping[str, Rival],
    ) -> Judgement:
        terms, policy, weights = self.terms, self.terms.policy, model.weights
        key, test_sets = self.bench.key(model), self.bench.test_sets
        gated = [test_set for test_set in test_sets if test_set.name in terms.films]
        own_round = self._rounds.get(weights) or self._rounds_for({weights})[weights]
        ranks = hash_ranks(gated, key, policy.findings)
        twins = list(self._twins(model, ranks))
        notes = [*(note for _, note in twins), *self._notes_on(model)]
        doubts = list(history.doubts_on(weights, self.state, policy, terms.films))
        is_searchable = terms.is_searchable(model.manifest.development_sha256)
        verdict = policy.judge(
            test_sets,
            model.manifest.card(key, is_searchable=is_searchable),
            History(
                own_round.look, list(rivals.values()), standing, notes, doubts, terms.earlier_labels
            ),
            subject=terms.subject(model.bundle_sha256),
        )
        failures = (check for check in verdict.checks if check.outcome == Outcome.FAIL)
        failed_at = {check.cohort for check in failures if check.estimate is not None}
        keys = {weights: key} | {own: rival.name for own, rival in rivals.items()}
        context = Context(
            policy=policy.settings,
            films={name: cohort.sketch for name, cohort in terms.films.items()},
            round=own_round,
            recipe=model.recipe_sha256,
            ingested=terms.ingested,
            failed_at=[name for name in terms.films if name in failed_at],
            ranks=ranks,
            tested_on=hash_text(" ".join(terms.data[f"cohort.{name}"] for name in terms.films)),
            aucs={own: aucs for own, name in keys.items() if (aucs := self._aucs_of(name, gated))},
        )
        ref = ModelRef(
            model=model.name,
            bundle=model.bundle_sha256,
            weights=weights,
            verdict=verdict.sha256,
            basis=verdict.basis,
            outcome=verdict.verdict,
            approval=approval_of(verdict, gated),
            cohorts=list(terms.films),
            context=context,
        )
        return Judgement(model, verdict, ref, twins[0][0] if twins else None)

    def _aucs_of(self, key: str, test_sets: Iterable[TestSet]) -> Aucs:
        if key not in self._aucs:
            aucs = self._aucs[key] = {}
            for test_set in test_sets:
                for finding in self.terms.policy.findings:
                    if key in (cases := test_set[finding]).scores:
                        with suppress(NotEstimableError):
                            auc = round(Figures(cases, key).estimate("auc").value, 6)
                            aucs.setdefault(finding, {})[test_set.name] = auc
        return self._aucs[key]

    def _twins(
        self, model: ExportedModel, ranks: Mapping[str, str]
    ) -> Iterator[tuple[Rollback, Message]]:
        for rollback in self._rollbacks if model.weights not in self._barred else ():
            said = {"model": rollback.title, "reason": rollback.reason}
            if rollback.ranked_like(ranks) or self.terms.likeness(model.weights, rollback.weights):
                yield rollback, Say.SAME_RANKING(**said)
            elif self._recipe_of(rollback) == model.recipe_sha256:
                say = Say.SAME_RECIPE if model.manifest.is_trained else Say.SAME_SOURCE
                yield rollback, say(**said)

    def _notes_on(self, model: ExportedModel) -> Iterator[Message]:
        state, terms, basis = self.state, self.terms, self.terms.basis(model.bundle_sha256)
        candidates = [candidate.weights for candidate in self.bench.candidates]
        yield from history.lost_findings(state, terms.policy.findings, candidates)
        for event in state.retirements:
            yield Say.CHAMPION_RETIRED(champion=event.ref.title, reason=event.reason)
        earlier = [
            entry
            for entry in state.judgements
            if entry.event.ref.weights == model.weights and entry.event.ref.basis != basis
        ]
        yield from history.earlier_judgements(earlier, terms.films, terms.policy, self._policy_of)
        yield from history.relabelling(state, terms.films)

    def _policy_of(self, ref: ModelRef) -> Settings | None:
        """Give the policy behind a judgement. Version 1 of the ledger left it in the verdict."""
        if ref.context:
            return ref.context.policy
        verdict = fetch_verdict(self.ledger.connection, ref)
        return verdict.policy.model_dump(mode="json") if verdict else None

    def _recipe_of(self, rollback: Rollback) -> str | None:
        """Give the hash of a rolled-back model's recipe. Version 1 left it in the bundle."""
        if rollback.recipe:
            return rollback.recipe
        refs = (ref for ref in self.state.approvals if ref.weights == rollback.weights)
        model = next(filter(None, (recall(self.ledger, ref) for ref in refs)), None)
        return model.recipe_sha256 if model else None
