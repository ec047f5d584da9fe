"""What the gates found, as it is stored."""

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from cxrgate.config.policy import Policy
from cxrgate.io.files import Record, hash_text

SHORTCUTS = "shortcuts"
"""The one gate that is applied to the internal test set."""


class Outcome(StrEnum):
    """Best first. A verdict takes the worst outcome of its checks."""

    PASS = "pass"
    INSUFFICIENT = "insufficient evidence"
    FAIL = "fail"

    @property
    def severity(self) -> int:
        return list(Outcome).index(self)


class Check(BaseModel):
    """One gate, applied to one finding on one external cohort. Counts are of patients."""

    gate: str
    finding: str | None
    cohort: str | None
    outcome: Outcome
    reason: str
    figure: str | None = None
    estimate: float | None = None
    bound: float | None = None
    limit: float | None = None
    side: Literal["floor", "ceiling"] | None = None
    positives: int | None = None
    negatives: int | None = None
    more_positives: int | None = None


class Verdict(Record):
    format_version: Literal[1] = 1
    verdict: Outcome
    checks: list[Check]
    not_applied: dict[str, str]
    policy: Policy
    subject: dict[str, str]
    """Hashes of what was judged, so that a verdict cannot vouch for anything else."""

    @property
    def basis(self) -> str:
        return basis_of(self.subject, self.policy)

    @property
    def cohorts(self) -> list[str]:
        """The external cohorts that were looked at."""
        looked_at = (check.cohort for check in self.checks if check.gate != SHORTCUTS)
        return sorted(set(filter(None, looked_at)))


def basis_of(subject: Mapping[str, str], policy: Policy) -> str:
    """Hash the weights, data and policy together."""
    # Without defaults, so that a release that adds a gate leaves every basis as it was.
    settings = policy.model_dump(mode="json", exclude_defaults=True)
    return hash_text(json.dumps([dict(subject), settings], sort_keys=True))
