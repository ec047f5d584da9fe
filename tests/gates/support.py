"""A good model's evidence, and ways to read a verdict on it."""

from dataclasses import dataclass, field, replace

from cxrgate.data.predictions import ModelCard, TrainingSources
from cxrgate.data.test_set import TestSet
from cxrgate.gates.gate import History, Rival
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Look
from tests.support import fixed_set

PASS, THIN, FAIL = "pass", "insufficient evidence", "fail"
LIMITS = {"auc_floor": 0.75, "max_auc_drop": 0.1, "localisation_floor": 0.5}


@dataclass(frozen=True)
class Given:
    """The arguments of `Policy.judge`, in parts that a test can replace one at a time."""

    external: dict
    internal: TestSet | None = None
    thresholds: dict = field(default_factory=dict)
    training: TrainingSources | None = None
    exposures: dict = field(default_factory=dict)
    rivals: dict = field(default_factory=dict)
    """Each rival's test sets, by cohort."""
    look: Look = field(default_factory=Look)
    notes: tuple = ()
    can_run: bool = False

    @property
    def card(self):
        return ModelCard(
            name="candidate",
            findings=["mass", "nodule"],
            thresholds=self.thresholds,
            training=self.training,
            can_run=self.can_run,
        )

    @property
    def test_sets(self):
        named = self.external | ({"internal": self.internal} if self.internal else {})
        return [self._completed(name, test_set) for name, test_set in named.items()]

    def judged(self, policy):
        history = History(self.look, list(self.rivals), notes=self.notes)
        return policy.judge(self.test_sets, self.card, history)

    def _completed(self, name, test_set):
        cases = dict(test_set.cases)
        for rival, theirs in self.rivals.items():
            if name in theirs:
                scores = {rival.name: theirs[name]["mass"].scores["candidate"]}
                cases["mass"] = replace(cases["mass"], scores=cases["mass"].scores | scores)
        facts = test_set.facts.model_copy(update={"exposure": self.exposures.get(name)})
        return replace(test_set, name=name, cases=cases, facts=facts, has_films=True)


def trained(exposures, cohorts=("home",), **sources):
    """Give the parts of a `Given` that say what a model learned from."""
    return {"exposures": exposures, "training": TrainingSources(cohorts=cohorts, **sources)}


def rival(auc, *, is_champion=True):
    return {Rival(f"one of {auc}", is_champion=is_champion): {"b": fixed_set(auc=auc)}}


def with_facts(test_set, **facts):
    return replace(test_set, facts=test_set.facts.model_copy(update=facts))


def verdict_on(evidence, **policy):
    return evidence.judged(Policy(**{"findings": ["mass"]} | LIMITS | policy))


def study(internal=0.9, **external):
    return Given(
        {"b": fixed_set(**{"auc": 0.9} | external)}, fixed_set(auc=internal), {"mass": 0.5}
    )


def refusals(verdict):
    worst_last = sorted(verdict.checks, key=lambda check: check.outcome.severity)
    return {check.gate: check.outcome for check in worst_last if check.outcome != PASS}


def check_of(verdict, gate):
    """Give a gate's last check."""
    return [check for check in verdict.checks if check.gate == gate][-1]
