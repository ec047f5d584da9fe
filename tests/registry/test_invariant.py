"""Whatever is done in whatever order, only weights that passed today's policy may make calls."""

import random
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from cxrgate.errors import InputError
from cxrgate.registry.standing import standing_of
from tests.registry import support
from tests.registry.support import problems

# Each AUC is so far from each floor that the test knows every verdict without asking the gates.
AUCS, FLOORS = (0.6, 0.8, 0.8, 0.97, 0.97), (0.7, 0.7, 0.9)


class Team:
    """Does what a team might, and keeps its own account of what may be served."""

    def __init__(self, seed, lose_the_database):
        self.random, self.lose_the_database = random.Random(seed), lose_the_database
        self.policy = {"auc_floor": FLOORS[0]}
        self.name, self.aucs, self.models, self.trained = "study", {}, [], []
        self.promoted, self.rolled_back = set(), set()

    def train(self):
        name = f"model{len(self.aucs)}"
        self.aucs[name] = self.random.choice(AUCS)
        model = support.candidate(name, auc=self.aucs[name], validation_auc=self.random.random())
        self.trained.append(model)
        self.models = [*self.random.choice([[], self.models[-1:]]), model]
        self.promote()

    def change_the_policy(self):
        approvers = self.random.choice([[], ["chair"]])
        self.policy = {"auc_floor": self.random.choice(FLOORS), "approvers": approvers}

    def promote(self):
        support.run_promotion(*self.models, name=self.name, **self.policy)
        assert problems(self.name) == []
        champion = self.check(self.holder_of("champion"))
        self.check(self.holder_of("challenger"))
        if champion and self.policy.get("approvers"):
            assert champion in self.promoted, "it was promoted without approval"
        self.promoted.add(champion)
        if any(self.may_serve(model.name.partition("_")[0]) for model in self.models):
            assert champion or self.holder_of("challenger")

    def approve(self):
        with suppress(InputError):
            support.approve(self.name, **self.policy)
            self.promoted.add(self.check(self.holder_of("champion")))

    def roll_back(self):
        if champion := support.open_ledger(self.name).state.champion:
            support.roll_back(name=self.name, **self.policy)
            self.rolled_back.add(champion.model.partition("_")[0])
            self.check(self.holder_of("champion"))

    def try_another_policy(self):
        """As a run does that dies once it has judged."""
        before = self.holder_of("champion")
        terms = support.terms(auc_floor=self.random.choice([0.5, 0.9]))
        support.judge_all(support.open_ledger(self.name, "record"), self.models, terms)
        assert self.holder_of("champion") == before

    def lose_a_store(self):
        """Either is rebuilt from the other, by the next run."""
        history = support.open_ledger(self.name).entries
        if self.random.random() < 0.5:
            self.lose_the_database()
        else:
            shutil.rmtree("ledger")
        self.promote()
        assert support.open_ledger(self.name).entries[: len(history)] == history

    def clone(self):
        """Go on with only what git and DVC hold."""
        shutil.rmtree("ledger")
        self.lose_the_database()
        self.promote()

    def rename(self):
        self.name += "x"
        self.models = [replace(model, name=f"{model.name}_x") for model in self.models]
        self.promote()

    def go_back(self):
        """Check out a commit that trained a model that was rolled back since."""
        barred = [model for model in self.trained if model.name in self.rolled_back]
        self.models = barred[-1:] or self.models
        self.promote()

    def call(self):
        """Ask after every model, as a server would."""
        standings = {
            model.name: standing_of(model.bundle_sha256, study=Path(), name=self.name)
            for model in self.trained
        }
        callers = {name for name, standing in standings.items() if standing.approval}
        assert callers == {self.holder_of("champion")} - {None}
        assert callers.isdisjoint(self.rolled_back)

    def holder_of(self, alias):
        """Give the model's first name."""
        name = support.holder_of(alias, self.name)
        return name and name.partition("_")[0]

    def may_serve(self, model):
        return self.aucs[model] > self.policy["auc_floor"] and model not in self.rolled_back

    def check(self, model):
        assert model is None or self.may_serve(model)
        return model


# Add other seeds to search further.
@pytest.mark.parametrize("seed", [499])
def test_the_alias_names_only_weights_that_passed_todays_policy(seed, lose_the_database):
    """An edit to the policy moves nothing. Each command that may move an alias is held to it."""
    team = Team(seed, lose_the_database)
    steps = [team.train, team.change_the_policy, team.approve] * 4
    steps += [team.promote, team.roll_back, team.lose_a_store] * 2 + [team.try_another_policy]
    steps += [team.clone, team.rename, team.go_back]
    team.random.shuffle(steps)
    for step in (team.train, *steps):
        step()
        team.call()
    assert team.promoted - {None}
    assert team.rolled_back
