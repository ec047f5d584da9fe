"""A study's champion and its ledger: what `study.registry` and `cxrgate registry` offer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pandas as pd

from cxrgate.data.tables import Schema, conform
from cxrgate.errors import InputError, suggest
from cxrgate.gates.verdict import Verdict
from cxrgate.registry import promotion
from cxrgate.registry.connection import explaining_failures
from cxrgate.registry.entries import Entry, ModelRef, RegistryState
from cxrgate.registry.history import attempts_on, films_last_seen
from cxrgate.registry.ledger import Ledger, Purpose, address_of, open_ledger_at_home
from cxrgate.registry.publication import discrepancies, recall, version_of, write_rollback_notice
from cxrgate.registry.rollbacks import list_rollbacks
from cxrgate.study.freshness import current_subject, is_exported_as_set, is_todays_basis
from cxrgate.study.kept_predictions import KeptPredictions
from cxrgate.study.loading import StudyFolder
from cxrgate.study.sources import hash_ingested, refuse_changed_raw_data
from cxrgate.study.trial import lasting_folder

MAX_REASON_LETTERS = 500
HISTORY: Schema = (
    {"number": "int64", "time": "datetime64[us, UTC]"}
    | dict.fromkeys(["actor", "action", "model"], "str")
    | {"version": "Int64"}
    | dict.fromkeys(["weights", "verdict_file", "outcome", "approver", "reason"], "str")
    | {"trial": "bool"}
)


@dataclass(frozen=True)
class AliasHolder:
    model: str
    version: int | None
    """None if it has been deleted from MLflow."""
    weights: str
    findings: Sequence[str]
    is_current: bool
    """Whether its pass was on the policy and data that the study has now."""
    alarms: Sequence[str]


@dataclass(frozen=True)
class RegistryStatus:
    champion: AliasHolder | None
    challenger: AliasHolder | None
    looks: Mapping[str, int]
    discrepancies: Sequence[str]
    previous_champion: AliasHolder | None
    """One that a rollback has left waiting to be judged again."""
    address: str


class Registry:
    def __init__(self, study: StudyFolder) -> None:
        self._study = study

    def status(self) -> RegistryStatus:
        """Say who holds each alias.

        Returns:
            An object with `champion` and `challenger`, each None or with `model`, `version`,
            `weights`, `findings`, the `alarms` that monitoring has raised, and `is_current`, which
            says whether it passed on today's policy and data;
            `previous_champion`, if a rollback has left one waiting to be judged
            again; `looks`, the attempts to pass on each external cohort; `discrepancies`, a
            sentence for each place where MLflow disagrees with the ledger or cannot load a
            holder; and the registry's `address`.

        Raises:
            InputError: MLflow cannot be reached, or the ledger is another registry's or edited.

        Examples:
            >>> status = cxrgate.Study("study").registry.status()
            >>> status.champion.model, status.challenger, status.discrepancies
            ('chexnet', None, [])
        """
        with open_ledger(self._study) as ledger:
            return _status(self._study, ledger, ledger.state)

    def history(self) -> pd.DataFrame:
        """Read the ledger.

        Returns:
            A row for each entry, oldest first: who did what to which weights, when and why.

        Raises:
            InputError: MLflow cannot be reached, or the ledger is another registry's or edited.

        Examples:
            >>> cxrgate.Study("study").registry.history()["action"].tolist()
            ['judge', 'judge', 'challenge', 'promote']
        """
        with open_ledger(self._study) as ledger:
            entries = ledger.entries
        rows = []
        for entry in entries:
            event, ref = entry.event, entry.event.ref
            rows.append(
                entry.model_dump(include={"number", "time", "actor"})
                | event.model_dump(mode="json")
                | ref.model_dump(mode="json")
                | {"verdict_file": ref.verdict}
            )
        return conform(rows, HISTORY)

    def approve(self, by: str, *, reason: str | None = None) -> RegistryStatus:
        """Make the waiting challenger the champion, if its evidence is still today's.

        Args:
            by: One of the names under `gates.approvers`. If the policy has none, any name may
                approve a model that waits because it is like one that was rolled back.
            reason: A note for the ledger. Name no patient.

        Returns:
            The new `status`.

        Raises:
            InputError: The name is no approver's, no challenger is waiting, or its weights, data
                or policy have changed since it passed. The raw data are read again to tell.

        Examples:
            >>> cxrgate.Study("study").registry.approve("Chair")
            Traceback (most recent call last):
            cxrgate.errors.InputError: No challenger is waiting. See `cxrgate registry status`.
        """
        if (approvers := self._study.config.gates.approvers) and by not in approvers:
            raise InputError(f'"{by}" is no approver. {suggest(by, approvers)}')
        with open_ledger(self._study, "record") as ledger:
            if not (approvers or ledger.state.challenger):
                raise InputError(
                    "The policy asks for no approval. Name who may in gates.approvers."
                )
            state = promotion.approve(
                ledger,
                approver=_checked(by, "by"),
                reason=reason and _checked(reason),
                is_current=partial(_can_be_approved, self._study),
            )
            return _status(self._study, ledger, state)

    def rollback(self, reason: str) -> RegistryStatus:
        """Restore the champion before this one. These weights will never be promoted again.

        If the policy or data have changed since that one passed, there is no champion until
        `dvc repro` has judged it again. Commit the study's rollbacks.txt afterwards.

        Args:
            reason: Why, for the ledger. Name no patient.

        Returns:
            The new `status`.

        Raises:
            InputError: There is no champion, the reason is empty or too long, or the ledger is
                another registry's.

        Examples:
            >>> cxrgate.Study("study").registry.rollback("It misses effusions").champion is None
            True
        """
        study, kept = self._study, KeptPredictions(self._study)
        with open_ledger(study, "record") as ledger:
            before = len(ledger.state.rollbacks)
            try:
                promotion.roll_back(
                    ledger,
                    reason=_checked(reason),
                    is_current=partial(_passed_today, study),
                    is_the_same=lambda *weights: kept.likeness(*weights) == "equal",
                )
            finally:
                # The entry may be written, though MLflow then failed.
                for entry in ledger.state.rollbacks[before:]:
                    _replace_dossier(study, entry)
                list_rollbacks(lasting_folder(study.folder), ledger.state)
            return _status(study, ledger, ledger.state)

    def retire(self, reason: str) -> RegistryStatus:
        """Stop holding candidates to the champions, past or present, that can no longer be scored.

        A champion is lost if its weights are, or if it is known only by scores that do not cover
        today's films. No candidate passes until it is found again or retired.

        Args:
            reason: Why a new model need not match it, for the ledger. Name no patient.

        Returns:
            The new `status`.

        Raises:
            InputError: No champion is lost, or the reason is empty or too long.

        Examples:
            >>> cxrgate.Study("study").registry.retire("Its vendor has withdrawn it")
            Traceback (most recent call last):
            cxrgate.errors.InputError: No champion is lost, so there is none to retire.
        """
        kept = KeptPredictions(self._study)
        with open_ledger(self._study, "record") as ledger:

            def is_lost(ref: ModelRef) -> bool:
                model = recall(ledger, ref)
                return model is None or not kept.can_score(model)

            state = promotion.retire(ledger, reason=_checked(reason), is_lost=is_lost)
            return _status(self._study, ledger, state)


@contextmanager
def open_ledger(study: StudyFolder, purpose: Purpose = "read") -> Iterator[Ledger]:
    with explaining_failures():
        yield open_ledger_at_home(study.name, lasting_folder(study.folder), purpose)


def _status(study: StudyFolder, ledger: Ledger, state: RegistryState) -> RegistryStatus:
    def holder(ref: ModelRef | None) -> AliasHolder | None:
        if ref is None:
            return None
        version, is_current = version_of(ledger, ref), _passed_today(study, ref)
        return AliasHolder(
            ref.model, version, ref.weights, ref.findings, is_current, state.alarms_on(ref)
        )

    return RegistryStatus(
        holder(state.champion),
        holder(state.challenger),
        attempts_on(films_last_seen(state.judged), state.judged),
        list(discrepancies(ledger)),
        holder(state.awaited),
        address_of(study.folder),
    )


def _passed_today(study: StudyFolder, ref: ModelRef) -> bool:
    policy = study.config.gates
    try:
        return is_todays_basis(study, ref.bundle, ref.basis)
    except FileNotFoundError:
        # A rollback must not wait for the films to be fetched. If some are here, the rest are new.
        is_fetched = any(
            (study.paths.held_out / name).exists() for name in study.config.test_cohorts
        )
        is_same_policy = ref.context is not None and ref.context.policy == policy.settings
        return is_same_policy and not is_fetched


def _can_be_approved(study: StudyFolder, ref: ModelRef) -> bool:
    bundle = current_subject(study, ref.model)["bundle"]
    if not is_todays_basis(study, bundle, ref.basis) or not is_exported_as_set(study, ref.model):
        return False
    refuse_changed_raw_data(study)
    return ref.context is None or ref.context.ingested == hash_ingested(study)


def _replace_dossier(study: StudyFolder, rollback: Entry) -> None:
    """Take away the study's pages that call a rolled-back model the champion."""
    paths, ref = study.paths, rollback.event.ref
    verdict = paths.verdicts / f"{ref.model}.json"
    if verdict.exists() and Verdict.load(verdict).subject.get("bundle") == ref.bundle:
        write_rollback_notice(rollback, paths.dossiers / f"{ref.model}.html")
        paths.comparison.unlink(missing_ok=True)


def _checked(text: str, name: str = "reason") -> str:
    if not 0 < len(text.strip()) <= MAX_REASON_LETTERS:
        raise InputError(f"`{name}` must have between 1 and {MAX_REASON_LETTERS} characters.")
    return text.strip()
