"""A study's champion and its ledger: what `study.registry` and `cxrgate registry` offer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from cxrgate.errors import InputError, suggest
from cxrgate.io.tables import Schema, conform
from cxrgate.registry import aliases, promotion
from cxrgate.registry.connection import connect, explaining_failures
from cxrgate.registry.entries import ModelRef, RegistryState
from cxrgate.registry.ledger import Ledger
from cxrgate.study.freshness import current_basis

if TYPE_CHECKING:
    from cxrgate.study.api import Study

# An entry must fit in an MLflow param.
MAX_REASON_LETTERS = 500
HISTORY: Schema = (
    {"number": "int64", "time": "datetime64[us, UTC]"}
    | dict.fromkeys(["actor", "action", "model"], "str")
    | {"version": "Int64"}
    | dict.fromkeys(["weights", "verdict_file", "outcome", "approver", "reason"], "str")
)


@dataclass(frozen=True)
class AliasHolder:
    model: str
    version: int | None
    """None if it has been deleted from MLflow."""
    weights: str
    findings: Sequence[str]


@dataclass(frozen=True)
class RegistryStatus:
    champion: AliasHolder | None
    challenger: AliasHolder | None
    looks: Mapping[str, int]
    discrepancies: Sequence[str]


class Registry:
    def __init__(self, study: "Study") -> None:
        self._study = study

    def status(self) -> RegistryStatus:
        """Say who holds each alias.

        Returns:
            An object with `champion` and `challenger`, each None or with `model`, `version`,
            `weights` and `findings`; `looks`, the attempts to pass on each external cohort; and
            `discrepancies`, a sentence for each place where MLflow disagrees with the ledger.

        Raises:
            InputError: MLflow cannot be reached, or the ledger has been edited.

        Examples:
            >>> status = cxrgate.Study("study").registry.status()
            >>> status.champion.model, status.challenger, status.discrepancies
            ('chexnet', None, [])
        """
        with open_ledger(self._study) as ledger:
            return _status(ledger, ledger.state())

    def history(self) -> pd.DataFrame:
        """Read the ledger.

        Returns:
            A row for each entry, oldest first: who did what to which weights, when and why.

        Raises:
            InputError: MLflow cannot be reached, or the ledger has been edited.

        Examples:
            >>> cxrgate.Study("study").registry.history()["action"].tolist()
            ['judge', 'judge', 'challenge', 'promote']
        """
        with open_ledger(self._study) as ledger:
            entries = ledger.entries()
        rows = []
        for entry in entries:
            event, ref = entry.deed, entry.deed.contender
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
                or policy have changed since it passed.

        Examples:
            >>> cxrgate.Study("study").registry.approve("Chair")
            Traceback (most recent call last):
            cxrgate.errors.InputError: No challenger is waiting. See `cxrgate registry status`.
        """
        if not (approvers := self._study.config.gates.approvers):
            raise InputError("The policy asks for no approval. Name who may in gates.approvers.")
        if by not in approvers:
            raise InputError(f'"{by}" is no approver. {suggest(by, approvers)}')
        with open_ledger(self._study) as ledger:
            state = promotion.approve(
                ledger,
                approver=by,
                reason=reason and _checked(reason),
                basis_of=partial(current_basis, self._study),
            )
            return _status(ledger, state)

    def rollback(self, reason: str) -> RegistryStatus:
        """Restore the champion before this one. These weights will never be promoted again.

        Args:
            reason: Why, for the ledger. Name no patient.

        Returns:
            The new `status`.

        Raises:
            InputError: There is no champion, or the reason is empty or too long.

        Examples:
            >>> cxrgate.Study("study").registry.rollback("It misses effusions").champion is None
            True
        """
        with open_ledger(self._study) as ledger:
            return _status(ledger, promotion.roll_back(ledger, reason=_checked(reason)))


@contextmanager
def open_ledger(study: "Study") -> Iterator[Ledger]:
    with explaining_failures():
        yield Ledger(connect(study.name, study.folder), study.paths.ledger)


def _status(ledger: Ledger, state: RegistryState) -> RegistryStatus:
    def holder(ref: ModelRef | None) -> AliasHolder | None:
        if ref is None:
            return None
        return AliasHolder(ref.model, aliases.version_of(ledger, ref), ref.weights, ref.findings)

    return RegistryStatus(
        holder(state.champion),
        holder(state.challenger),
        dict(sorted(state.looks.items())),
        list(aliases.discrepancies(ledger, state)),
    )


def _checked(reason: str) -> str:
    if not 0 < len(reason.strip()) <= MAX_REASON_LETTERS:
        raise InputError(f"`reason` must have between 1 and {MAX_REASON_LETTERS} characters.")
    return reason.strip()
