"""`Policy`: the limits that a model must meet, and `judge`, which applies them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from cxrgate.data.predictions import ModelCard
from cxrgate.data.settings import Text, blank_keys, read_settings
from cxrgate.data.test_set import TestSet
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
from cxrgate.gates.pointing import Pointing
from cxrgate.gates.pooling import Pooling, pooled
from cxrgate.gates.readers import Readers
from cxrgate.gates.sampling import Sampling, with_reads_advised
from cxrgate.gates.shortcuts import Shortcuts
from cxrgate.gates.skill import Skill
from cxrgate.gates.strata import Strata
from cxrgate.gates.subgroups import Subgroups
from cxrgate.gates.track_record import TrackRecord
from cxrgate.gates.variants import Variants
from cxrgate.gates.verdict import (
    NO_PERFORMANCE_GATE,
    POOLED,
    Check,
    Outcome,
    StoredPolicy,
    Verdict,
    basis_of,
)
from cxrgate.gates.wording import Message, Say

# In the order of the dossier.
GATES: list[type[Gate]] = [
    Independence,
    Sampling,
    EnoughPatients,
    Skill,
    ExternalAuc,
    Pooling,
    Generalisation,
    Localisation,
    Pointing,
    OperatingPoint,
    Subgroups,
    Strata,
    Calibration,
    Shortcuts,
    Readers,
    Noninferiority,
    TrackRecord,
]
SECTION = "gates"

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
        settings = self.model_dump(mode="json")
        defaults = {key: limit for gate in GATES for key, limit in gate.defaults.items()}
        defaults["min_negatives"] = self.min_positives
        return settings | {key: defaults[key] for key in defaults if settings[key] is None}

    def eases(self, earlier: Mapping[str, Any]) -> list[str]:
        """List the keys in which this policy may pass what an earlier one's `settings` refused."""
        now = self.settings
        return [key for key in now if not _is_no_easier(key, now[key], earlier.get(key))]

    def basis(self, subject: Mapping[str, str]) -> str:
        """Give the `basis` that a verdict on this subject would have."""
        settings = self.settings
        # Stored verdicts are cited by hashes that were made before there was such a key.
        if settings["pointing_floor"] is None:
            del settings["pointing_floor"]
        return basis_of(subject, settings)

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
        # Each wave of a sample was drawn after a look at those before it.
        number = max([history.look.number, *(test_set.waves for test_set in test_sets)])
        history = replace(history, look=history.look.model_copy(update={"number": number}))
        unscored = [finding for finding in self.findings if not card.scores(finding)]
        scored = self.model_copy(update={"findings": list(filter(card.scores, self.findings))})
        evidence = Evidence.of(test_sets, card, history)
        checks, skipped, notes = _apply(scored, evidence)
        checks = [*(_unmeasured(finding, Say.NOT_SCORED()) for finding in unscored), *checks]
        # More patients would only confirm a figure that misses its limit, unless it is the work of
        # one film with a great weight.
        weighted = {name for name, own in evidence.external.items() if own.is_weighted}
        if any(
            check.misses_its_limit
            and (check.outcome == Outcome.FAIL or check.cohort not in weighted)
            for check in checks
            if not check.passed
        ):
            checks = [check.without_advice() for check in checks]
        checks = with_reads_advised(checks, scored.gates, evidence)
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
        if not any(gate.is_set for gate in performance):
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
    skipped, waived = {}, []
    measured: set[str | None] = set()
    notes = list(notes_on(evidence, policy))
    apart = together = evidence, Variants.of(evidence, policy)
    if (as_one := pooled(evidence, policy.pool or ())) is not evidence:
        together = as_one, Variants.of(as_one, policy, whole=[POOLED])
    for gate in policy.gates if policy.findings else ():
        shown, variants = apart if gate.keeps_hospitals_apart else together
        made = list(gate.checks(shown)) if gate.is_on else []
        made += list(variants.checks(gate, made)) if made else []
        waived += [check for check in made if _is_waived(check, policy)]
        made = [check for check in made if not _is_waived(check, policy)]
        checks += made
        if made:
            notes += gate.notes(shown)
        elif reason := policy.waiver(gate.name):
            skipped[gate.name] = Say.WAIVED(reason=reason)
        elif gate.is_expected:
            unset = Say.NO_LIMIT(keys=list(gate.limits))
            skipped[gate.name] = gate.why_not_applied(shown) if gate.is_on else unset
        if gate.measures_performance and gate.is_set:
            measured |= {check.finding for check in made}
    unmeasured = (finding for finding in policy.findings if finding not in measured)
    checks += [_unmeasured(finding, Say.NO_PERFORMANCE_GATE()) for finding in unmeasured]
    return checks, skipped, [*_on_waivers(waived, policy), *notes]


def _is_waived(check: Check, policy: Policy) -> bool:
    return not check.passed and bool(check.waiver and policy.waiver(check.waiver))


def _on_waivers(waived: Sequence[Check], policy: Policy) -> Iterator[Message]:
    """Quote each waiver that lifted a check, once, with what it was lifted for."""
    for name in dict.fromkeys(str(check.waiver) for check in waived):
        own = [check for check in waived if check.waiver == name]
        cohorts = list(dict.fromkeys(filter(None, (check.place for check in own))))
        where = Say.AT_COHORTS(cohorts=cohorts) if cohorts else None
        doubt = Say[f"DOUBT_{name.upper()}"]()
        yield Say.DOUBT_WAIVED(doubt=doubt, where=where, reason=policy.waiver(name))


def _unmeasured(finding: str, why: Message) -> Check:
    outcome = Outcome.INSUFFICIENT
    return Check(gate=NO_PERFORMANCE_GATE, finding=finding, cohort=None, outcome=outcome, why=why)


def _is_no_easier(key: str, now: Any, then: Any) -> bool:
    """Tell whether a key's new value is sure to refuse whatever its old one did."""
    if now == then or key == "approvers":
        return True
    if key.endswith("_waiver") or key == "accept_model_labels":
        return bool(then) or not now
    if key == "correct_for_looks":
        return now
    if key == "waivers":
        return set(now) <= set(then or ())
    if key in ("findings", "confounders"):
        return set(now) >= set(then or ())
    if now is None or key in ("cohorts", "pool"):
        return False
    if key == "pointing_floor" and then is None:
        # It takes a model with heat maps out of the gate on boxes.
        return False
    if not then:
        return then is None or key.endswith("_floor") or key == "subgroups"
    if key.endswith("_floor") or key.startswith("min_"):
        return now >= then
    if key.endswith("_margin") or key.startswith("max_"):
        return now <= then
    return key.startswith("calibration_") and then[0] <= now[0] and now[1] <= then[1]
