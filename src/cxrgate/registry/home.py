"""Which registry a study's ledger belongs to, so that no decision is recorded in another."""

import logging
import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote
from uuid import uuid4

from cxrgate.data.files import Record
from cxrgate.errors import InputError
from cxrgate.registry.connection import (
    DATABASE,
    Connection,
    embedded_client,
    ensure_experiment,
    open_client,
)
from cxrgate.registry.ledger import ENTRIES_FILE, Ledger, elected_run

log = logging.getLogger(__name__)

LEDGERS = "ledger"
HOME_FILE = "registry.json"
PROBE_TAG = "probe"

type Purpose = Literal["read", "record", "promote"]


class Home(Record):
    format_version: Literal[1] = 1
    address: str
    """Without any password. The study's own database is just its name, since folders move."""
    ledger_run: str
    """By which a server is known under another address."""


def open_ledger_at_home(name: str, folder: Path, purpose: Purpose) -> Ledger:
    """Only a promotion may take a ledger to a server, and only from the study's own database."""
    refuse_the_wrong_database(name, folder)
    mirror, home, address = folder / LEDGERS / name, _home(name, folder), address_of(folder)
    client = open_client(name, folder)
    run = elected_run(client, name)
    if home:
        is_stranger = address != home.address and run != home.ledger_run
    else:
        # The first release did not say where its ledger belongs.
        is_stranger = run is None and (mirror / ENTRIES_FILE).exists()
    if is_stranger and not (purpose == "promote" and (not home or home.address == DATABASE)):
        raise _elsewhere(name, home, address)

    ledger = Ledger(Connection(client, name, ensure_experiment(client, name)), folder / LEDGERS)
    # Reading comes first, since it refuses a registry that has another history.
    is_empty = not ledger.entries()
    if purpose == "read" and (home or is_empty):
        return ledger
    if address != DATABASE and (not home or home.address == DATABASE) and purpose != "read":
        address = _leave_the_database(ledger, folder, address)
    if not home or (home.address, home.ledger_run) != (address, ledger.run_id):
        Home(address=address, ledger_run=ledger.run_id).save(mirror / HOME_FILE)
    return ledger


def refuse_the_wrong_database(name: str, folder: Path) -> None:
    """Stop before the study's own database is opened, or made, in a server's place."""
    home = _home(name, folder)
    if home and address_of(folder) == DATABASE != home.address:
        raise _elsewhere(name, home, DATABASE)


def address_of(folder: Path) -> str:
    uri = os.environ.get("MLFLOW_REGISTRY_URI") or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return DATABASE
    address = re.sub(r"//[^/]*@", "//", uri).partition("?")[0].rstrip("/")
    if not address.startswith("sqlite:///"):
        return address
    database = Path(unquote(address.removeprefix("sqlite:///"))).resolve()
    return DATABASE if database == (folder / DATABASE).resolve() else f"sqlite:///{database}"


def _home(name: str, folder: Path) -> Home | None:
    mirror = folder / LEDGERS / name
    if not (mirror / HOME_FILE).exists():
        return None
    home = Home.load(mirror / HOME_FILE)
    # A command in a fresh clone, with the server's address forgotten, must not bind it.
    return home if home.address != DATABASE or (mirror / ENTRIES_FILE).exists() else None


def _leave_the_database(ledger: Ledger, folder: Path, server: str) -> str:
    """Give the ledger's address from now on. A database that is left behind must serve nothing."""
    name = ledger.connection.name
    if not (folder / DATABASE).exists():
        return server
    own = embedded_client(folder)
    if (run := elected_run(own, name)) is None:
        return server
    if run == ledger.run_id:
        # The server has this very database or a copy, and only a write tells which.
        probe = uuid4().hex
        ledger.connection.client.set_tag(run, PROBE_TAG, probe, synchronous=True)
        if own.get_run(run).data.tags.get(PROBE_TAG) == probe:
            return DATABASE
    for alias in own.get_registered_model(name).aliases:
        own.delete_registered_model_alias(name, alias)
    log.warning(f"The ledger now belongs to {server}, and {DATABASE} no longer has a champion.")
    return server


def _elsewhere(name: str, home: Home | None, address: str) -> InputError:
    if home is None:
        return InputError(
            f"{LEDGERS}/{name} has a history that {address} has never seen.\n"
            "Set MLFLOW_TRACKING_URI to the registry that has the champion. "
            "If that was lost, `dvc repro` restores it."
        )
    if home.address == DATABASE:
        remedy = "Unset MLFLOW_TRACKING_URI, or move the study to that server with `dvc repro`."
    else:
        remedy = (
            f"Set MLFLOW_TRACKING_URI to it. To leave it for good, delete "
            f"{LEDGERS}/{name}/{HOME_FILE} and run `dvc repro`; it will go on serving its champion."
        )
    return InputError(f"The ledger of {name} belongs to {home.address}, not {address}.\n{remedy}")
