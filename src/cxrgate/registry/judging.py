"""Judge a study's models, and every champion that could hold the alias, on today's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import History, Rival
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Look, Outcome, Verdict
from cxrgate.gates.wording import Say
from cxrgate.registry import archive, caveats
from cxrgate.registry.candidates import Judged, Trained
from cxrgate.registry.entries import (
    Action,
    Context,
    Event,
    Films,
    ModelRef,
    RegistryState,
    Round,
)
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.rounds import rounds_for
from cxrgate.registry.standing import approval_of


@dataclass(frozen=True)
class Terms:
    """Today's policy and data."""

    policy: Policy
    data: Mapping[str, str]
    """A verdict's subject, but for the bundle."""
    films: Films
    ingested: str
    cohorts: Mapping[str, Cohort]
    output_of: Callable[[Trained], Mapping[str, Predictions]]
    """For any bundle, by cohort."""
    is_trial: bool = False
    can_score: Callable[[Trained], bool] = lambda _: True
    """A champion of which there are no scores on today's films is as good as lost."""
    scores_alike: Callable[[str, str], bool] = lambda *_: False
    """Whether two hashes of weights are of one model, as when a vendor's file is saved again."""
    is_development: Callable[[str], bool] = lambda _: False
    """Whether a hash, of any release, is that of today's development films."""

    def subject(self, bundle_sha256: str) -> dict[str, str]:
        return {"bundle": bundle_sha256, **self.data}


@dataclass(frozen=True)
class Judgements:
    state: RegistryState
    """As it was when the comparisons were made."""
    models: Sequence[Judged]
    incumbents: Sequence[Judged] = ()
    """The champion, and those that a rollback would restore."""
    lost: Sequence[ModelRef] = ()
    """Incumbents that passed on other terms, and whose weights are gone."""
    barred: Mapping[str, Event] = field(default_factory=dict)
    """By their weights, the `models` that were rolled back, under that hash or another."""


def judge_all(ledger: Ledger, models: Sequence[Trained], terms: Terms) -> Judgements:
    """Judge and record. If another run takes this one's look meanwhile, judge at the next."""
    terms = replace(terms, output_of=_remembered(terms.output_of))
    own = {model.weights for model in models}
    while True:
        made = _Judging(ledger, ledger.state, terms, models).judgements()
        # Weights that are judged twice, in two bundles, have had one try.
        tries = [*made.models, *(one for one in made.incumbents if one.weights not in own)]
        is_current = partial(_keep_their_rounds, tries, terms.films)
        if all(
            record_judgement(ledger, one.ref, is_trial=terms.is_trial, provided=is_current)
            for one in tries
        ):
            return made


def record_judgement(
    ledger: Ledger,
    ref: ModelRef,
    *,
    is_trial: bool = False,
    provided: Callable[[RegistryState], bool] = lambda _: True,
) -> bool:
    """Say whether the ledger now has this judgement."""

    def has_it(state: RegistryState) -> bool:
        return any((one.basis, one.outcome) == (ref.basis, ref.outcome) for one in state.judged)

    def if_new(state: RegistryState) -> list[Event]:
        event = Event(action=Action.JUDGE, ref=ref, trial=is_trial)
        return [event] if not has_it(state) and provided(state) else []

    return bool(ledger.append(if_new)) or has_it(ledger.state)


@dataclass(frozen=True)
class _Judging:
    ledger: Ledger
    state: RegistryState
    terms: Terms
    models: Sequence[Trained]

    def judgements(self) -> Judgements:
        state, terms = self.state, self.terms
        due = [] if terms.is_trial else state.champions
        incumbents = [one for ref in due if (one := self._champions[ref.bundle])]
        weights = {one.weights for one in (*self.models, *incumbents)}
        rounds = rounds_for(weights, terms.films, state.judged)

        def judged(model: Trained, verdict_on: Callable[[Trained, Look], Verdict]) -> Judged:
            own = rounds[model.weights]
            return self._with_history(model, verdict_on(model, own.look), own)

        return Judgements(
            state,
            [judged(model, self._compared) for model in self.models],
            [judged(model, self._uncompared) for model in incumbents],
            [
                ref
                for ref in due
                if self._champions[ref.bundle] is None
                and ref.basis != terms.policy.basis(terms.subject(ref.bundle))
            ],
            {
                model.weights: event
                for model in self.models
                for event in (entry.event for entry in state.rollbacks)
                if model.weights == event.ref.weights
                or terms.scores_alike(model.weights, event.ref.weights)
            },
        )

    @cached_property
    def _champions(self) -> dict[str, Trained | None]:
        """Present and past, by the hash of each one's bundle."""
        refs = [*self.state.withdrawn, *self.state.champions]
        for model in self.models:
            # The study's outputs may be the only copy left.
            if any(ref.bundle == model.bundle_sha256 for ref in refs):
                archive.keep(self.ledger, model)
        recalled = {ref.bundle: archive.recall(self.ledger, ref) for ref in refs}
        return {
            bundle: model if model and self.terms.can_score(model) else None
            for bundle, model in recalled.items()
        }

    @cached_property
    def _rivals(self) -> dict[Rival, Trained | None]:
        """A withdrawn champion sets the bar under any policy that it does not fail."""
        rivals: dict[Rival, Trained | None] = {}
        for ref in (*self.state.withdrawn, *self.state.champions) if self._compares else ():
            model, is_champion = self._champions[ref.bundle], ref == self.state.champion
            if ref in self.state.champions or (
                model and self._uncompared(model, Look()).verdict != Outcome.FAIL
            ):
                title = Say.THE_CHAMPION() if is_champion else Say.PAST_CHAMPION(id=ref.weights[:8])
                rivals[Rival(ref.weights, title, is_champion, is_lost=model is None)] = model
        return rivals

    @property
    def _compares(self) -> bool:
        return self.terms.policy.noninferiority_margin is not None

    def _compared(self, model: Trained, look: Look) -> Verdict:
        if self._is_champion(model):
            return self._uncompared(model, look)
        rivals = [rival for rival in self._rivals if rival.name != model.weights]
        gone = [
            Say.WITHDRAWN_AND_LOST(champion=ref.title)
            for ref in self.state.withdrawn
            if self._compares and self._champions[ref.bundle] is None
        ]
        return self._judge(model, History(look, rivals, notes=gone))

    def _uncompared(self, model: Trained, look: Look) -> Verdict:
        """A champion was compared with those before it, and need not match those after it."""
        is_champion = self._is_champion(model)
        return self._judge(
            model, History(look, (), "champion" if is_champion else "former champion")
        )

    def _judge(self, model: Trained, history: History) -> Verdict:
        terms = self.terms
        models = {model.weights: model} | {
            rival.name: own for rival in history.rivals if (own := self._rivals[rival])
        }
        outputs = {name: terms.output_of(own) for name, own in models.items()}
        findings = dict.fromkeys([*terms.policy.findings, *model.manifest.findings])
        test_sets = [
            TestSet.join(
                cohort,
                {key: output[name] for key, output in outputs.items()},
                findings,
                name=name,
                partial=outputs,
            )
            for name, cohort in terms.cohorts.items()
        ]
        cited = model.manifest.development_sha256
        is_searchable = cited == terms.data["development"] or terms.is_development(cited)
        card = model.manifest.card(model.weights, is_searchable=is_searchable)
        subject = terms.subject(model.bundle_sha256)
        return terms.policy.judge(test_sets, card, history, subject=subject)

    def _is_champion(self, model: Trained) -> bool:
        return self.state.champion is not None and self.state.champion.weights == model.weights

    def _with_history(self, model: Trained, verdict: Verdict, own_round: Round) -> Judged:
        ledger, state, terms = self.ledger, self.state, self.terms
        said = [
            *caveats.rolled_back_twins(ledger, state, model),
            *caveats.lost_findings(state, terms.policy.findings, [m.weights for m in self.models]),
            *caveats.earlier_judgements(ledger, state, model, verdict, terms.films),
            *caveats.relabelling(state, terms.films),
            *verdict.notes,
        ]
        context = Context(
            policy=terms.policy.settings,
            films={name: cohort.sketch for name, cohort in terms.films.items()},
            round=own_round,
            recipe=model.recipe_sha256,
            ingested=terms.ingested,
        )
        verdict = verdict.model_copy(update={"notes": said})
        tested = [
            TestSet.join(cohort, {}, terms.policy.findings, name=name)
            for name, cohort in terms.cohorts.items()
        ]
        return Judged(
            *(model.name, model.bundle, model.training, verdict),
            context=context,
            approval=approval_of(verdict, tested),
        )


def _keep_their_rounds(tries: Sequence[Judged], films: Films, state: RegistryState) -> bool:
    rounds = rounds_for({one.weights for one in tries}, films, state.judged)
    return all(one.context and one.context.round == rounds[one.weights] for one in tries)


def _remembered(
    load: Callable[[Trained], Mapping[str, Predictions]],
) -> Callable[[Trained], Mapping[str, Predictions]]:
    loaded: dict[str, Mapping[str, Predictions]] = {}

    def evidence_of(model: Trained) -> Mapping[str, Predictions]:
        if model.bundle_sha256 not in loaded:
            loaded[model.bundle_sha256] = load(model)
        return loaded[model.bundle_sha256]

    return evidence_of
