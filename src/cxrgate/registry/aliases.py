"""Make MLflow's aliases say what the ledger says, and notice where they don't."""

from collections.abc import Iterator
from functools import partial

from cxrgate.registry import archive
from cxrgate.registry.connection import despite_races
from cxrgate.registry.entries import ModelRef, RegistryState
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import publish, tag_rollback, tag_verdict
from cxrgate.registry.versions import can_be_loaded, find_version


def holders(state: RegistryState) -> dict[str, ModelRef | None]:
    return {"champion": state.champion, "challenger": state.challenger}


def version_of(ledger: Ledger, ref: ModelRef | None) -> int | None:
    version = ref and find_version(ledger.connection, ref.model, ref.bundle)
    return int(version.version) if version else None


def align(ledger: Ledger) -> RegistryState:
    """Look again after writing: a slow writer could else put back an alias that was moved since."""
    state = ledger.state
    while True:
        despite_races(partial(_write, ledger, state))
        latest = ledger.refresh()
        if latest.decisions == state.decisions:
            return latest
        state = latest


def discrepancies(ledger: Ledger, state: RegistryState) -> Iterator[str]:
    aliases = _aliases(ledger)
    for alias, holder in holders(state).items():
        due, actual = version_of(ledger, holder), aliases.get(alias)
        if holder and due is None:
            yield f"The {alias}'s version ({holder.model}) has been deleted from MLflow."
        elif holder and not _loads(ledger, holder):
            yield f"The {alias}'s files ({holder.model}) cannot be loaded from MLflow."
        if actual != due:
            found, meant = (f"version {number}" if number else "none" for number in (actual, due))
            yield f"The {alias} alias is on {found}, and the ledger says {meant}."


def _write(ledger: Ledger, state: RegistryState) -> None:
    client, name = ledger.connection.client, ledger.connection.name
    for alias, holder in holders(state).items():
        due, aliases = holder and _restore(ledger, holder), _aliases(ledger)
        if due and aliases.get(alias) != due:
            client.set_registered_model_alias(name, alias, str(due))
        elif not due and alias in aliases:
            client.delete_registered_model_alias(name, alias)
    # The same weights may have been sealed into several versions.
    known, barred = [*state.approvals, *state.judged], state.barred_weights
    for ref in {(one.model, one.bundle): one for one in known if one.weights in barred}.values():
        tag_rollback(ledger.connection, ref)


def _restore(ledger: Ledger, ref: ModelRef) -> int | None:
    """Give the holder's version, after mending either store's copy of it from the other's."""
    if (trained := archive.recall(ledger, ref)) and not _loads(ledger, ref):
        publish(ledger.connection, trained, is_damaged=True)
    tag_verdict(ledger.connection, ref)
    return version_of(ledger, ref)


def _loads(ledger: Ledger, ref: ModelRef) -> bool:
    version = find_version(ledger.connection, ref.model, ref.bundle)
    return version is not None and can_be_loaded(ledger.connection.client, version)


def _aliases(ledger: Ledger) -> dict[str, int]:
    model = ledger.connection.client.get_registered_model(ledger.connection.name)
    return {alias: int(version) for alias, version in model.aliases.items()}
