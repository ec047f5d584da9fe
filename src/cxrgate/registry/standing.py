"""A model's standing now, and what it was approved for. Every call asks this first."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.details import spell_details
from cxrgate.data.test_set import TestSet
from cxrgate.gates.localisation import Localisation
from cxrgate.gates.verdict import Verdict
from cxrgate.registry.connection import DATABASE, explaining_failures, open_client
from cxrgate.registry.entries import Approval, RegistryState
from cxrgate.registry.ledger import ENTRIES_FILE, LEDGERS, read_state
from cxrgate.registry.rollbacks import listed_rollbacks
from cxrgate.registry.versions import BUNDLE_TAG

# A stray child, or a slip of the keyboard, must not approve a model for another population.
RARE_SHARE, YEARS_BEYOND = 0.01, 10
# An exact age above this could tell who a patient is, so all such ages count as one.
OLDEST_EXACT_AGE, OLDEST_AGE = 89, 120
YEARS_IN = {"": 1, "M": 1 / 12, "W": 1 / 52, "D": 1 / 365}


class Standing(StrEnum):
    CHAMPION = "champion"
    CHALLENGER = "challenger"
    PREVIOUS = "previous champion"
    ROLLED_BACK = "rolled back"
    NONE = "none"


@dataclass(frozen=True)
class ModelStanding:
    standing: Standing
    approval: Approval | None = None
    """None for any model but the champion: no other may make a call."""
    name: str | None = None
    """The registered model whose ledger says so."""


def standing_of(
    bundle: str, *, study: Path | None = None, name: str | None = None
) -> ModelStanding:
    """Ask the ledger about a bundle. This writes nothing, and may be called every few seconds.

    Args:
        bundle: The bundle's hash, which a registered version has as its tag `sha256.bundle`.
        study: The study's folder. Without it, only MLFLOW_TRACKING_URI can give any standing.
        name: The registered model. By default, any that has this bundle.

    Raises:
        InputError: MLflow cannot be reached, or the ledger is another registry's or edited.
    """
    client = None
    with explaining_failures():
        if os.environ.get("MLFLOW_TRACKING_URI") or (study and (study / DATABASE).exists()):
            client = open_client(name or "Default", study or Path())
        names = {name} if name else set()
        if client and not name:
            versions = client.search_model_versions(f"tags.`{BUNDLE_TAG}` = '{bundle}'")
            names = {version.name for version in versions}
        if study and not name:
            names |= {path.parent.name for path in study.glob(f"{LEDGERS}/*/{ENTRIES_FILE}")}
        states = {own: read_state(own, client, study) for own in sorted(names)}

    weights = {ref.weights for own in states.values() for ref in own.judged if ref.bundle == bundle}
    barred = {barred for state in states.values() for barred in state.barred_weights}
    if study:
        barred |= {rollback.weights for rollback in listed_rollbacks(study)}
    if weights & barred:
        return ModelStanding(Standing.ROLLED_BACK, name=name)
    found = (_standing_in(state, own, bundle) for own, state in states.items())
    nowhere = ModelStanding(Standing.NONE, name=name)
    return min([nowhere, *found], key=lambda own: list(Standing).index(own.standing))


def _standing_in(state: RegistryState, name: str, bundle: str) -> ModelStanding:
    if state.champion and state.champion.bundle == bundle:
        return ModelStanding(Standing.CHAMPION, state.champion.approval, name)
    if state.challenger and state.challenger.bundle == bundle:
        return ModelStanding(Standing.CHALLENGER, name=name)
    was_champion = any(ref.bundle == bundle for ref in state.approvals)
    return ModelStanding(Standing.PREVIOUS if was_champion else Standing.NONE, name=name)


def approval_of(verdict: Verdict, test_sets: Sequence[TestSet]) -> Approval:
    """Say what a verdict covers, from its checks and the labelled films of the gated cohorts."""
    findings = verdict.policy.findings
    located = [check for check in verdict.checks if check.gate == Localisation.name]
    boxes = {check.finding for check in located if check.estimate is not None}
    boxes -= {check.finding for check in located if not check.passed or check.misses_its_limit}
    details = [
        test_set.images.iloc[np.unique(np.concatenate(rows))].filter(["age", "view"])
        for test_set in test_sets
        if (rows := [own.labelled.rows for own in test_set.labelled if own.finding in findings])
    ]
    films = pd.concat(details) if details else pd.DataFrame()
    return Approval(
        findings=findings,
        boxes=[finding for finding in findings if finding in boxes],
        ages=_range_of(years_of(films["age"])) if "age" in films else None,
        views=_usual_views(films["view"]) if "view" in films else None,
    )


def years_of(ages: "pd.Series[str]") -> "pd.Series[float]":
    """Read ages as a sheet or DICOM gives them, with NaN where there is none.

    >>> years_of(pd.Series(["058Y", "006M", "41.5", "", None])).tolist()
    [58.0, 0.5, 41.5, nan, nan]
    """
    parts = spell_details("age", ages.astype("str")).str.extract(r"^(\d+(?:\.\d+)?) ?([MWD]?)$")
    return parts[0].astype(float) * parts[1].map(YEARS_IN).astype(float)


def _range_of(years: "pd.Series[float]") -> tuple[int, int] | None:
    if (known := years[years <= OLDEST_AGE]).empty:
        return None
    low = known.quantile(RARE_SHARE, interpolation="lower") - YEARS_BEYOND
    high = known.quantile(1 - RARE_SHARE, interpolation="higher") + YEARS_BEYOND
    usual = known[known.between(low, high)]
    youngest, oldest = min(int(usual.min()), OLDEST_EXACT_AGE), int(usual.max())
    return youngest, oldest if oldest <= OLDEST_EXACT_AGE else OLDEST_AGE


def _usual_views(views: "pd.Series[str]") -> list[str] | None:
    spelled = spell_details("view", views.astype("str"))
    shares = spelled[spelled != ""].value_counts(normalize=True)
    return sorted(map(str, shares.index[shares >= RARE_SHARE])) or None
