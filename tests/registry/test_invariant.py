"""Whatever is done in whatever order, the alias names only weights that passed today's policy."""

import random
import shutil
from contextlib import suppress

import pytest

from cxrgate.errors import InputError
from tests.registry import support
from tests.registry.support import holder_of, problems

# Each AUC is so far from each floor that the test knows every verdict without asking the gates.
AUCS, FLOORS = (0.6, 0.8, 0.8, 0.97, 0.97), (0.7, 0.7, 0.9)


class Team:
    """Does what a team might, and keeps its own account of what may be served."""

    def __init__(self, seed, lose_the_database):
        self.random, self.lose_the_database = random.Random(seed), lose_the_database
        self.policy = {"auc_floor": FLOORS[0]}
        self.aucs, self.models = {}, []
        self.crowned, self.rolled_back = set(), set()

    def train(self):
        name = f"model{len(self.aucs)}"
        self.aucs[name] = self.random.choice(AUCS)
        model = support.candidate(name, auc=self.aucs[name], validation_auc=self.random.random())
        self.models = [*self.random.choice([[], self.models[-1:]]), model]
        self.promote()

    def change_the_policy(self):
        approvers = self.random.choice([[], ["chair"]])
        self.policy = {"auc_floor": self.random.choice(FLOORS), "approvers": approvers}

    def promote(self):
        support.run_promotion(*self.models, **self.policy)
        assert problems() == []
        champion = self.check(holder_of("champion"))
        self.check(holder_of("challenger"))
        if champion and self.policy.get("approvers"):
            assert champion in self.crowned, "it was crowned without approval"
        self.crowned.add(champion)
        if any(self.may_serve(model.name) for model in self.models):
            assert champion or holder_of("challenger")

    def approve(self):
        with suppress(InputError):
            support.approve(**self.policy)
            self.crowned.add(self.check(holder_of("champion")))

    def roll_back(self):
        if champion := support.open_ledger().state.champion:
            support.roll_back(**self.policy)
            self.rolled_back.add(champion.model)
            self.check(holder_of("champion"))

    def try_another_policy(self):
        before = holder_of("champion")
        support.run_promotion(*self.models, is_trial=True, auc_floor=self.random.choice([0.5, 0.9]))
        assert holder_of("champion") == before

    def lose_a_store(self):
        """Either is rebuilt from the other, by the next run."""
        history = support.open_ledger().entries
        if self.random.random() < 0.5:
            self.lose_the_database()
        else:
            shutil.rmtree("ledger")
        self.promote()
        assert support.open_ledger().entries[: len(history)] == history

    def may_serve(self, model):
        return self.aucs[model] > self.policy["auc_floor"] and model not in self.rolled_back

    def check(self, model):
        assert model is None or self.may_serve(model)
        return model


# This seed reaches an approval, a rollback, both losses, and the withdrawal of a champion that is
# still trained and of one that is not. Add others to search further.
@pytest.mark.parametrize("seed", [499])
def test_the_alias_names_only_weights_that_passed_todays_policy(seed, lose_the_database):
    """An edit to the policy moves nothing. Each command that may move an alias is held to it."""
    team = Team(seed, lose_the_database)
    steps = [team.train, team.change_the_policy, team.approve] * 6
    steps += [team.promote, team.roll_back, team.lose_a_store] * 3 + [team.try_another_policy]
    team.random.shuffle(steps)
    for step in (team.train, *steps):
        step()
    assert team.crowned - {None}
