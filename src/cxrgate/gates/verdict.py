"""What the gates found, as it is stored."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from cxrgate.config.policy import Policy
from cxrgate.files import Record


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
    finding: str
    cohort: str | None
    outcome: Outcome
    reason: str
    estimate: float | None = None
    bound: float | None = None
    limit: float | None = None
    positives: int | None = None
    negatives: int | None = None


class Verdict(Record):
    format_version: Literal[1] = 1
    verdict: Outcome
    checks: list[Check]
    not_applied: dict[str, str]
    policy: Policy
    subject: dict[str, str]
    """Hashes of what was judged, so that a verdict cannot vouch for anything else."""
