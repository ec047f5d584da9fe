"""`Policy`: the limits that a model must meet, and `judge`, which applies them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, create_model

from cxrgate.data.predictions import ModelCard
from cxrgate.data.settings import Text, blank_keys, read_settings
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.errors import InputError
from cxrgate.gates.calibration import Calibration
from cxrgate.gates.enough_patients import EnoughPatients
from cxrgate.gates.external_auc import ExternalAuc
from cxrgate.gates.gate import Evidence, Gate, History, Scope
from cxrgate.gates.generalisation import Generalisation
from cxrgate.gates.independence import Independence
from cxrgate.gates.localisation import Localisation
from cxrgate.gates.noninferiority import Noninferiority
from cxrgate.gates.notes import notes_on
from cxrgate.gates.operating_point import OperatingPoint
from cxrgate.gates.pooling import Pooling, pooled
from cxrgate.gates.shortcuts import Shortcuts
from cxrgate.gates.skill import Skill
from cxrgate.gates.subgroups import Subgroups
from cxrgate.gates.verdict import (
    NO_PERFORMANCE_GATE,
    Check,
    Outcome,
    StoredPolicy,
    Verdict,
    basis_of,
)
from cxrgate.gates.wording import Message, Say
from cxrgate.stats.estimates import BoolArray

# In the order of the dossier.
GATES: list[type[Gate]] = [
    Independence,
    EnoughPatients,
    Skill,
    ExternalAuc,
    Pooling,
    Generalisation,
    Localisation,
    OperatingPoint,
    Subgroups,
    Calibration,
    Shortcuts,
    Noninferiority,
]
SECTION = "gates"
TIMES_THE_MEDIAN = 2

type PolicySource = Mapping[str, Any] | str | PathLike[str]

_KEYS: dict[str, Any] = {
    key: (field.annotation, field) for gate in GATES for key, field in gate.model_fields.items()
}
_Limits: Any = create_model("Limits", __base__=Scope, **_KEYS)


class Policy(_Limits):
    """The `gates` section. Its keys are those of all the gates."""

    approvers: list[Text] = Field(default_factory=list)

    @property
    def gates(self) -> list[Gate]:
        return [gate.model_construct(**self._keys_of(gate)) for gate in GATES]

    @property
    def settings(self) -> dict[str, Any]:
        """Every key with its value, defaults too, as JSON."""
        return self.model_dump(mode="json")

    def basis(self, subject: Mapping[str, str]) -> str:
        """Give the `basis` that a verdict on this subject would have."""
        return basis_of(subject, self.settings)

    def judge(
        self,
        test_sets: Sequence[TestSet],
        card: ModelCard,
        history: History | None = None,
        *,
        subject: Mapping[str, str] | None = None,
    ) -> Verdict:
        """Apply every gate to one model. It passes only if every check does.

        Args:
            test_sets: The external cohorts, and any internal test set, which is named "internal".
                They hold the predictions of the model, and of the rivals in `history`.
            card: The model.
            history: Its look and its rivals. By default it is the first, and has none.
            subject: Hashes of the model and the data, for the verdict to cite.
        """
        history, subject = history or History(), dict(subject or {})
        unscored = [finding for finding in self.findings if not card.scores(finding)]
        scored = self.model_copy(update={"findings": list(filter(card.scores, self.findings))})
        checks, skipped, notes = _apply(scored, Evidence.of(test_sets, card, history))
        checks = [*(_unmeasured(finding, Say.NOT_SCORED()) for finding in unscored), *checks]
        # More patients would only confirm a figure that misses its limit.
        if any(check.misses_its_limit for check in checks if not check.passed):
            checks = [check.without_advice() for check in checks]
        return Verdict(
            verdict=max((check.outcome for check in checks), key=lambda outcome: outcome.severity),
            checks=checks,
            skipped=dict(sorted(skipped.items())),
            notes=[*history.notes, *notes],
            policy=StoredPolicy(**self.settings),
            subject=subject,
            basis=self.basis(subject),
            look=history.look,
            alpha=self.alpha_at(history.look),
        )

    def model_post_init(self, context: Any, /) -> None:
        gates = [gate(**self._keys_of(gate)) for gate in GATES]
        performance = [gate for gate in gates if gate.measures_performance]
        if not any(gate.is_on for gate in performance):
            raise ValueError(
                "no performance gate is set, so any model would pass. "
                f"Set one of: {', '.join(key for gate in performance for key in gate.limits)}."
            )
        if len(set(self.findings)) < len(self.findings):
            raise ValueError("findings lists one of them twice. Remove it.")
        for finding in self.cohorts.keys() - self.findings:
            raise ValueError(f'cohorts names "{finding}", which is not under findings. Add it.')

    def _keys_of(self, gate: type[Gate]) -> dict[str, Any]:
        return {key: getattr(self, key) for key in gate.model_fields}


def read_policy(source: PolicySource) -> Policy:
    """Read a policy: alone, under `gates` as the manual prints it, or in a whole params.yaml."""
    if isinstance(source, Mapping):
        settings, origin = dict(source), "The policy"
    else:
        path = Path(source).expanduser()
        settings, origin = read_settings(path), str(path)
        for key in blank_keys(path, *([SECTION] if SECTION in settings else [])):
            raise InputError(
                f"{path}, {key}: it has no value, which would switch its gate off.\n"
                "Give the limit, or delete the line."
            )
    if SECTION not in settings:
        return Policy.parse(settings, origin=origin)
    # A study has `findings` and `cohorts` of its own.
    for key in sorted(settings.keys() & Policy.model_fields.keys() - {"findings", "cohorts"}):
        raise InputError(f'{origin}: "{key}" stands beside `gates`, and not under it. Indent it.')
    return Policy.parse(settings[SECTION], origin=f"{origin}, under {SECTION}")


def _apply(
    policy: Policy, evidence: Evidence
) -> tuple[list[Check], dict[str, Message], list[Message]]:
    """Give the checks, the gates that made none, and the notes."""
    checks: list[Check] = []
    skipped = {}
    measured: set[str | None] = set()
    notes = list(notes_on(evidence, policy))
    apart = evidence, _with_films_capped(evidence)
    as_one = pooled(evidence, policy.pool or ())
    together = apart if as_one is evidence else (as_one, _with_films_capped(as_one))
    for gate in policy.gates if policy.findings else ():
        shown, capped = apart if gate.keeps_hospitals_apart else together
        made = list(gate.checks(shown)) if gate.is_on else []
        if made and capped and gate.caps_films_per_patient:
            made += list(_lost_under_the_cap(gate, made, capped))
        checks += made
        if made:
            notes += gate.notes(shown)
        elif gate.is_on or gate.is_expected:
            skipped[gate.name] = gate.why_not_applied(shown)
        if gate.measures_performance:
            measured |= {check.finding for check in made}
    unmeasured = (finding for finding in policy.findings if finding not in measured)
    checks += [_unmeasured(finding, Say.NO_PERFORMANCE_GATE()) for finding in unmeasured]
    return checks, skipped, notes


def _unmeasured(finding: str, why: Message) -> Check:
    outcome = Outcome.INSUFFICIENT
    return Check(gate=NO_PERFORMANCE_GATE, finding=finding, cohort=None, outcome=outcome, why=why)


def _lost_under_the_cap(gate: Gate, made: Sequence[Check], capped: Evidence) -> Iterator[Check]:
    """Repeat each check with a cap on films per patient, and yield those that then fail."""
    refused = {check.finding for check in made if not check.passed}
    for check in gate.needing(1).checks(capped):
        if not check.passed and check.finding not in refused:
            quantity = check.quantity and Say.ON_FEWER_REPEATS(figure=check.quantity)
            yield check.but(quantity=quantity, why=Say.WITHOUT_REPEATS(check=check.why))


def _with_films_capped(evidence: Evidence) -> Evidence | None:
    """Cut each patient down to a usual number of films, or give None if nobody has more.

    A figure over films gives a patient with 400 films the say of 400 patients. Clustering widens
    its interval, but does not move it.
    """
    if all(
        _within_the_cap(test_set.images, sample).all()
        for test_set in evidence.test_sets
        for cases in test_set.labelled
        for sample in (cases.labelled, cases.localisable)
    ):
        return None

    def capped(test_set: TestSet) -> TestSet:
        return test_set.thinned(partial(_within_the_cap, test_set.images))

    external = {name: capped(test_set) for name, test_set in evidence.external.items()}
    internal = evidence.internal and capped(evidence.internal)
    return replace(evidence, external=external, internal=internal)


def _within_the_cap(images: pd.DataFrame, sample: Sample) -> BoolArray:
    """Choose films by a hash of their ids, which knows neither their scores nor their order."""
    kept = np.ones(len(sample.rows), dtype=bool)
    for members in map(np.flatnonzero, (sample.labels, ~sample.labels)):
        films_each = np.unique(sample.patients[members], return_counts=True)[1]
        if len(members) and films_each.max() > (cap := TIMES_THE_MEDIAN * np.median(films_each)):
            ids = images["image_id"].iloc[sample.rows[members]]
            lots = pd.util.hash_pandas_object(ids, index=False)
            kept[members] = lots.groupby(sample.patients[members]).rank(method="first") <= cap
    return kept
