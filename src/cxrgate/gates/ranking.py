"""Rank candidates that were judged on the same films, and say which cannot be told apart.

Their bounds were made to hold together, so choosing among those that pass adds no false passes.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from cxrgate.data.identity import same_scores
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.gates.gate import Scope
from cxrgate.gates.verdict import Verdict
from cxrgate.stats import holm
from cxrgate.stats.estimates import TAIL, Difference, Linearised, clustered_se
from cxrgate.stats.roc import linearised_auc


@dataclass(frozen=True)
class Ranking:
    """Models by their outcome, and then by their mean AUC over the gated findings and cohorts."""

    policy: Scope
    test_sets: Sequence[TestSet]
    verdicts: Mapping[str, Verdict]

    @cached_property
    def gated(self) -> list[tuple[TestSet, Cases]]:
        """Each finding at each external cohort where it is gated and has an AUC."""
        return [
            (test_set, cases)
            for test_set in self.test_sets
            for cases in test_set.labelled
            if test_set.name != INTERNAL
            and cases.finding in self.policy.findings
            and self.policy.gates_at(cases.finding, test_set.name)
            and cases.labelled.has_both_classes
        ]

    @cached_property
    def models(self) -> list[str]:
        """Best first. The name settles an exact tie, so that the order given never does."""

        def place(model: str) -> tuple[int, float, str]:
            auc = np.nan_to_num(self.mean_auc(model))
            return self.verdicts[model].verdict.severity, -auc, model

        return sorted(self.verdicts, key=place)

    @property
    def winner(self) -> str | None:
        return self.models[0] if self.verdicts[self.models[0]].passed else None

    def mean_auc(self, model: str) -> float:
        """Give NaN for a model that lacks a finding."""
        return self._means[model].value if model in self._means else math.nan

    def level_with(self, model: str) -> list[str]:
        """List the models whose mean AUC a paired test cannot tell from this one's."""
        return [other for other in self.models if frozenset([model, other]) in self._level]

    def twins(self) -> Iterator[tuple[str, str]]:
        """Yield each pair of models whose scores are the same, but for rounding or rescaling."""
        for first, second in combinations(filter(self._means.__contains__, self.models), 2):
            if all(same_scores(own.scores[first], own.scores[second]) for _, own in self.gated):
                yield first, second

    def to_frame(self) -> pd.DataFrame:
        rows = [
            (model, self.verdicts[model].verdict.value, self.mean_auc(model))
            for model in self.models
        ]
        level = [" ".join(self.level_with(model)) for model in self.models]
        return pd.DataFrame(rows, columns=["model", "verdict", "mean_auc"]).assign(level_with=level)

    @cached_property
    def _means(self) -> dict[str, Linearised]:
        means = {}
        for model in self.verdicts:
            if self.gated and all(model in cases.scores for _, cases in self.gated):
                aucs = [
                    linearised_auc(own.labelled.labels, own.scores[model], own.labelled.weights)
                    for _, own in self.gated
                ]
                influence = np.concatenate([auc.influence for auc in aucs]) / len(aucs)
                means[model] = Linearised(fmean(auc.value for auc in aucs), influence)
        return means

    @cached_property
    def _level(self) -> set[frozenset[str]]:
        """The pairs that do not differ at 5%, after Holm's correction for all pairs."""
        if not (pairs := list(combinations(self._means, 2))):
            return set()
        # A patient is one cluster across findings, and another patient at another cohort.
        names = [test_set.name for test_set in self.test_sets]
        patients = np.concatenate(
            [
                cases.labelled.patients * len(names) + names.index(test_set.name)
                for test_set, cases in self.gated
            ]
        )
        gaps = (self._means[first] - self._means[second] for first, second in pairs)
        tests = [
            Difference.tested(own.value, clustered_se(own.influence, patients)) for own in gaps
        ]
        adjusted = holm([test.p_value for test in tests])
        return {
            frozenset(pair) for pair, p in zip(pairs, adjusted, strict=True) if not p < 2 * TAIL
        }


class Choice(Verdict):
    """The verdict on the best of several candidates, which also knows the others."""

    winner: str | None = Field(exclude=True)
    """None if no model passed."""
    verdicts: dict[str, Verdict] = Field(exclude=True)
    """By name, best first."""

    @classmethod
    def of(cls, ranking: Ranking) -> Self:
        verdicts = {model: ranking.verdicts[model] for model in ranking.models}
        best = dict(verdicts[ranking.models[0]])
        return cls.model_construct(**best, winner=ranking.winner, verdicts=verdicts)
