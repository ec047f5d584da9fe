"""What the gates found, as it is stored."""

import json
from collections.abc import Mapping
from typing import Literal

import pandas as pd
from pydantic import Field

from cxrgate.data.files import Record, hash_text
from cxrgate.data.tables import INTERNAL, Schema, conform
from cxrgate.gates.checks import Check, Outcome
from cxrgate.gates.evidence import POOLED
from cxrgate.gates.looks import Look
from cxrgate.gates.policy import Policy

NOT_APPLIED = "not applied"
NO_PERFORMANCE_GATE = "performance"
CHECKS: Schema = (
    dict.fromkeys(["gate", "finding", "cohort", "outcome", "reason", "figure"], "str")
    | dict.fromkeys(["estimate", "bound", "limit"], "float64")
    | {"side": "str"}
    | dict.fromkeys(["positives", "negatives", "more_positives"], "Int64")
)


class Verdict(Record):
    format_version: Literal[1, 2] = 2
    verdict: Outcome
    checks: list[Check]
    not_applied: dict[str, str]
    policy: Policy
    subject: dict[str, str]
    """Hashes of what was judged, so that a verdict cannot vouch for anything else."""
    look: Look = Look()
    caveats: list[str] = Field(default_factory=list)
    """What was left out or assumed, as whole sentences. No caveat changes the outcome."""

    @property
    def basis(self) -> str:
        return basis_of(self.subject, self.policy)

    @property
    def cohorts(self) -> list[str]:
        """The external cohorts that were looked at."""
        return sorted(
            {check.cohort for check in self.checks if check.cohort}
            - {INTERNAL, *([POOLED] if self.policy.pool else [])}
        )

    @property
    def headline(self) -> str:
        """Say how many gates were applied, so that a pass is not taken for more than it is."""
        applied = len({check.gate for check in self.checks} - {NO_PERFORMANCE_GATE})
        failed = len({check.gate for check in self.checks if check.outcome == Outcome.FAIL})
        gates = f"the {applied} gate{'s' * (applied != 1)} applied"
        opening = {
            Outcome.PASS: f"Passed {gates}",
            Outcome.INSUFFICIENT: f"Not yet shown to pass {gates}",
            Outcome.FAIL: f"Refused by {failed} of {gates}",
        }[self.verdict]
        skipped = len(self.not_applied)
        return opening + (f"; {skipped} {'was' if skipped == 1 else 'were'} not" if skipped else "")

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each check, and then one for each gate that was not applied."""
        rows = [check.model_dump(mode="json") for check in self.checks]
        rows += [
            {"gate": gate, "outcome": NOT_APPLIED, "reason": reason}
            for gate, reason in self.not_applied.items()
        ]
        return conform(rows, CHECKS)


def basis_of(subject: Mapping[str, str], policy: Policy) -> str:
    """Hash the weights, data and policy together."""
    # Without defaults, so that a release that adds a gate leaves every basis as it was.
    settings = policy.model_dump(mode="json", exclude_defaults=True)
    return hash_text(json.dumps([dict(subject), settings], sort_keys=True))
