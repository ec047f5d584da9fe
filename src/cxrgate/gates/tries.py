"""Count the looks that `check` has taken, from a record that it keeps beside its verdict."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import pandas as pd
from pydantic import BaseModel, JsonValue

from cxrgate.data.files import Record
from cxrgate.data.identity import content_id
from cxrgate.data.predictions import ModelCard
from cxrgate.data.test_set import TestSet
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Look, Outcome, Verdict

TRIES_FILE = "tries.json"


class Try(BaseModel, frozen=True):
    scores: str
    """What `id_of_try` gave. It names no film."""
    policy: dict[str, JsonValue]
    look: Look
    outcome: Outcome


class Tries(Record):
    """Every distinct judgement that was written to one folder, oldest first."""

    format_version: Literal[1] = 1
    tries: tuple[Try, ...] = ()

    @classmethod
    def kept_in(cls, folder: Path | None) -> Self:
        return cls.load(folder / TRIES_FILE) if folder and (folder / TRIES_FILE).exists() else cls()

    def look_for(self, scores: str, policy: Policy, stated: Look) -> Look:
        """Give the look at which these scores are judged. It is never easier than the `stated` one.

        Scores keep their look, unless a policy that refused them has been eased. New scores take a
        new one, unless the last was declared for more candidates than it has had.
        """
        last = max(
            (earlier.look for earlier in self.tries), key=lambda look: look.number, default=None
        )
        own = [earlier for earlier in self.tries if earlier.scores == scores]
        if last is None:
            return stated
        if own and (own[-1].outcome == Outcome.PASS or not policy.eases(own[-1].policy)):
            look = own[-1].look
        elif (
            not own
            and len({made.scores for made in self.tries if made.look == last}) < last.candidates
        ):
            look = last
        else:
            look = Look(number=last.number + 1)
        return Look(
            number=max(look.number, stated.number),
            candidates=max(look.candidates, stated.candidates),
        )

    def with_verdict(self, scores: str, verdict: Verdict) -> Self:
        policy = verdict.policy.model_dump(mode="json")
        made = Try(scores=scores, policy=policy, look=verdict.look, outcome=verdict.verdict)
        return type(self)(tries=(*(earlier for earlier in self.tries if earlier != made), made))


def id_of_try(test_sets: Sequence[TestSet], card: ModelCard) -> str:
    """Hash a model's scores beside their labels, in any order, and its thresholds."""
    tables = [pd.DataFrame(sorted(card.thresholds.items()), columns=["finding", "threshold"])]
    for cases in (cases for test_set in test_sets for cases in test_set.labelled):
        films = pd.DataFrame({"label": cases.labelled.labels, "score": cases.scores[card.name]})
        tables.append(films.sort_values(["label", "score"]))
    return content_id(tables)
