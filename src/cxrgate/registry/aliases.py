"""Make MLflow's aliases say what the ledger says, and notice where they don't."""

from collections.abc import Iterator
from functools import partial

from cxrgate.registry import archive
from cxrgate.registry.connection import despite_races
from cxrgate.registry.entries import Contender, Standing
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import publish
from cxrgate.registry.versions import find_version


def holders(standing: Standing) -> dict[str, Contender | None]:
    return {"champion": standing.champion, "challenger": standing.challenger}


def version_of(ledger: Ledger, contender: Contender | None) -> int | None:
    version = contender and find_version(ledger.connection, contender.model, contender.bundle)
    return int(version.version) if version else None


def align(ledger: Ledger) -> Standing:
    """Look again after writing: a slow writer could else put back an alias that was moved since."""
    standing = ledger.standing()
    while True:
        despite_races(partial(_write, ledger, standing))
        latest = ledger.standing()
        if latest.decisions == standing.decisions:
            return latest
        standing = latest


def discrepancies(ledger: Ledger, standing: Standing) -> Iterator[str]:
    aliases = _aliases(ledger)
    for alias, holder in holders(standing).items():
        due, actual = version_of(ledger, holder), aliases.get(alias)
        if holder and due is None:
            yield f"The {alias}'s version ({holder.model}) has been deleted from MLflow."
        if actual != due:
            found, meant = (f"version {number}" if number else "none" for number in (actual, due))
            yield f"The {alias} alias is on {found}, and the ledger says {meant}."


def _write(ledger: Ledger, standing: Standing) -> None:
    client, name = ledger.connection.client, ledger.connection.name
    aliases = _aliases(ledger)
    for alias, holder in holders(standing).items():
        due = holder and (version_of(ledger, holder) or _restore(ledger, holder))
        if due and aliases.get(alias) != due:
            client.set_registered_model_alias(name, alias, str(due))
        elif not due and alias in aliases:
            client.delete_registered_model_alias(name, alias)


def _restore(ledger: Ledger, contender: Contender) -> int | None:
    if (trained := archive.kept(ledger, contender)) is None:
        return None
    return int(publish(ledger.connection, trained, contender).version)


def _aliases(ledger: Ledger) -> dict[str, int]:
    model = ledger.connection.client.get_registered_model(ledger.connection.name)
    return {alias: int(version) for alias, version in model.aliases.items()}
