"""What a threshold means where a finding is as common as the user says, in whole films."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from cxrgate.config.section import Finding, OpenShare
from cxrgate.io.tables import conform

type Prevalence = OpenShare | Mapping[Finding, OpenShare]
"""One share for every finding, or one for each."""


class Calls(NamedTuple):
    found: float
    missed: float
    false_alarms: float


PER_THOUSAND = dict.fromkeys(["cohort", "model", "finding"], "str") | dict.fromkeys(
    ["prevalence", *(name + end for name in Calls._fields for end in ("", "_low", "_high"))],
    "float64",
)


def prevalence_of(finding: str, prevalence: Prevalence | None) -> float | None:
    return prevalence.get(finding) if isinstance(prevalence, Mapping) else prevalence


def per_thousand(sensitivity: float, specificity: float, prevalence: float) -> Calls:
    ill = 1000 * prevalence
    return Calls(ill * sensitivity, ill * (1 - sensitivity), (1000 - ill) * (1 - specificity))


def per_thousand_table(metrics: pd.DataFrame, prevalence: Prevalence) -> pd.DataFrame:
    """The ranges come from the 95% intervals of sensitivity and specificity."""
    rows = []
    known = metrics[metrics["metric"].isin(["sensitivity", "specificity"])].dropna(
        subset="estimate"
    )
    for key, own in known.groupby(["cohort", "model", "finding"], sort=False):
        if len(own) == 2 and (share := prevalence_of(str(key[2]), prevalence)):
            figures = own.sort_values("metric")[["estimate", "ci_low", "ci_high"]].to_numpy()
            calls = (per_thousand(found, cleared, share) for found, cleared in figures.T)
            cells = [(value, min(ends), max(ends)) for value, *ends in zip(*calls, strict=True)]
            rows.append([*key, share, *(round(number, 2) for cell in cells for number in cell)])
    return conform(rows, PER_THOUSAND)
