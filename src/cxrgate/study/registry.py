"""A study's champion and its ledger: what `study.registry` and `cxrgate registry` offer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pandas as pd

from cxrgate.data.tables import Schema, conform
from cxrgate.errors import InputError, suggest
from cxrgate.registry import aliases, promotion
from cxrgate.registry.connection import explaining_failures
from cxrgate.registry.entries import ModelRef, RegistryState
from cxrgate.registry.ledger import Ledger, Purpose, address_of, open_ledger_at_home
from cxrgate.registry.rounds import attempts_on, films_last_seen
from cxrgate.study.freshness import current_basis, is_exported_as_set, is_todays_basis
from cxrgate.study.kept_scores import score_alike
from cxrgate.study.loading import StudyFolder
from cxrgate.study.sources import hash_ingested, refuse_changed_raw_data
from cxrgate.study.trials import lasting_folder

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
    heir: AliasHolder | None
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
            `heir`, a former champion that a rollback has left waiting to be judged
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
            by: One of the names under `gates.approvers`.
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
        if not (approvers := self._study.config.gates.approvers):
            raise InputError("The policy asks for no approval. Name who may in gates.approvers.")
        if by not in approvers:
            raise InputError(f'"{by}" is no approver. {suggest(by, approvers)}')
        with open_ledger(self._study, "record") as ledger:
            state = promotion.approve(
                ledger,
                approver=by,
                reason=reason and _checked(reason),
                is_current=partial(_can_be_approved, self._study),
            )
            return _status(self._study, ledger, state)

    def rollback(self, reason: str) -> RegistryStatus:
        """Restore the champion before this one. These weights will never be promoted again.

        If the policy or data have changed since that one passed, there is no champion until
        `dvc repro` has judged it again.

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
        with open_ledger(self._study, "record") as ledger:
            state = promotion.roll_back(
                ledger,
                reason=_checked(reason),
                is_current=partial(_passed_today, self._study),
                scores_alike=partial(score_alike, self._study),
            )
            return _status(self._study, ledger, state)


@contextmanager
def open_ledger(study: StudyFolder, purpose: Purpose = "read") -> Iterator[Ledger]:
    with explaining_failures():
        yield open_ledger_at_home(study.name, lasting_folder(study.folder), purpose)


def _status(study: StudyFolder, ledger: Ledger, state: RegistryState) -> RegistryStatus:
    def holder(ref: ModelRef | None) -> AliasHolder | None:
        if ref is None:
            return None
        version, is_current = aliases.version_of(ledger, ref), _passed_today(study, ref)
        return AliasHolder(
            ref.model, version, ref.weights, ref.findings, is_current, state.alarms_on(ref)
        )

    return RegistryStatus(
        holder(state.champion),
        holder(state.challenger),
        attempts_on(films_last_seen(state.judged), state.judged),
        list(aliases.discrepancies(ledger, state)),
        holder(state.awaited),
        address_of(study.folder),
    )


def _passed_today(study: StudyFolder, ref: ModelRef) -> bool:
    policy = study.config.gates
    try:
        return is_todays_basis(study, ref.bundle, ref.basis)
    except FileNotFoundError:
        # A rollback must not wait for the films to be fetched. If some are here, the rest are new.
        is_fetched = any((study.paths.held_out / one).exists() for one in study.config.test_cohorts)
        is_same_policy = ref.context is not None and ref.context.policy == policy.settings
        return is_same_policy and not is_fetched


def _can_be_approved(study: StudyFolder, ref: ModelRef) -> bool:
    if current_basis(study, ref.model) != ref.basis or not is_exported_as_set(study, ref.model):
        return False
    refuse_changed_raw_data(study)
    return ref.context is None or ref.context.ingested == hash_ingested(study)


def _checked(reason: str) -> str:
    if not 0 < len(reason.strip()) <= MAX_REASON_LETTERS:
        raise InputError(f"`reason` must have between 1 and {MAX_REASON_LETTERS} characters.")
    return reason.strip()
