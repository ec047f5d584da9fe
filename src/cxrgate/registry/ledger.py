"""The append-only record of who promoted what, and the registry that it belongs to.

MLflow's aliases have no compare-and-swap, but a run's params are write-once. So entry n + 1 is
claimed as a param of one run, and of several writers exactly one succeeds. A file in the study
mirrors the entries, and restores them if the database is lost. Aliases only ever follow the ledger.
"""

import getpass
import logging
import os
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import batched, groupby
from pathlib import Path
from typing import Literal
from urllib.parse import unquote
from uuid import uuid4

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Param
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from cxrgate.data.files import Record, hash_text, replacing
from cxrgate.errors import InputError
from cxrgate.registry.connection import (
    DATABASE,
    Connection,
    despite_races,
    embedded_client,
    ensure_experiment,
    find_run,
    open_client,
)
from cxrgate.registry.entries import Entry, Event, RegistryState

log = logging.getLogger(__name__)

LEDGERS, ENTRIES_FILE, HOME_FILE = "ledger", "entries.jsonl", "registry.json"
RUN_TAG, PROBE_TAG = "ledger_run", "probe"
# MLflow cuts a param off here, so a longer entry goes on in further ones.
PARAM_LETTERS = 6000
# MLflow's client splits a larger batch into several transactions.
PARAMS_AT_ONCE = 100

type Purpose = Literal["read", "record", "promote"]


class Ledger:
    """One study's entries. Each is parsed once, and MLflow is asked only by `refresh`."""

    def __init__(self, connection: Connection, mirrors: Path) -> None:
        self.connection = connection
        self.folder = mirrors / connection.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._mirror = self.folder / ENTRIES_FILE
        self.run_id = despite_races(lambda: _ledger_run(connection))
        self._lines: list[str] = []
        self.entries: list[Entry] = []
        self.state = RegistryState()
        self.refresh()

    def refresh(self) -> RegistryState:
        """Bring the shorter of the file and the database up to the longer, and read what is new."""
        with FileLock(self.folder / ".lock"):
            local, remote = _mirrored(self._mirror), self._claimed()
            if local != remote:
                _parse(local, self._mirror, start=len(self._lines))
            if len(local) > len(remote) and local[: len(remote)] == remote:
                self._claim(len(remote), local[len(remote) :])
                remote = self._claimed()
            if remote[: len(local)] != local or remote[: len(self._lines)] != self._lines:
                raise _different_histories(self._mirror)
            if len(remote) > len(local):
                with replacing(self._mirror) as partial:
                    partial.write_text("\n".join(remote) + "\n", encoding="utf-8")
        new = _parse(remote, self._mirror, start=len(self._lines))
        self._lines, self.entries = remote, [*self.entries, *new]
        self.state = self.state.after(new)
        return self.state

    def append(self, decide: Callable[[RegistryState], Sequence[Event]]) -> Sequence[Event]:
        """Record what `decide` makes of the state. It is asked again if another writer is first."""
        actor = os.environ.get("GITHUB_ACTOR") or getpass.getuser()
        while events := decide(self.state):
            start, lines = len(self._lines), list(self._lines)
            for event in events:
                entry = Entry(
                    number=len(lines) + 1,
                    previous=hash_text(lines[-1]) if lines else "",
                    time=datetime.now(UTC),
                    actor=actor,
                    event=event,
                )
                lines.append(entry.model_dump_json())
            self._claim(start, lines[start:])
            self.refresh()
            if self._lines[: len(lines)] == lines:
                break
        return events

    def _claimed(self) -> list[str]:
        return _claimed(self.connection.client, self.run_id)

    def _claim(self, start: int, lines: Sequence[str]) -> None:
        """Write the lines that follow the first `start`, until another writer has one's place."""
        batches: list[tuple[int, list[Param]]] = []
        for number, line in enumerate(lines, start=start + 1):
            parts = [
                Param(f"entry_{number:06}" + (f".{index:02}" if index else ""), "".join(letters))
                for index, letters in enumerate(batched(line, PARAM_LETTERS))
            ]
            if not batches or len(batches[-1][1]) + len(parts) > PARAMS_AT_ONCE:
                batches.append((number, []))
            batches[-1][1].extend(parts)
        for first, params in batches:
            try:
                # One transaction: if another writer has the first entry, none is written.
                self.connection.client.log_batch(self.run_id, params=params, synchronous=True)
            except MlflowException:
                if len(self._claimed()) < first:
                    raise
                return


def read_state(name: str, client: MlflowClient | None, study: Path | None) -> RegistryState:
    """Read the longer of MLflow's entries and the study's mirror, and write to neither."""
    mirror = (study or Path()) / LEDGERS / name / ENTRIES_FILE
    if study:
        refuse_the_wrong_database(name, study)
    run = client and elected_run(client, name)
    remote = _claimed(client, run) if client and run else []
    shorter, longer = sorted([_mirrored(mirror) if study else [], remote], key=len)
    if longer[: len(shorter)] != shorter:
        raise _different_histories(mirror)
    return _state_after(tuple(longer), mirror)


def read_mirror(mirror: Path) -> RegistryState:
    return _state_after(tuple(_mirrored(mirror)), mirror)


@lru_cache(maxsize=8)
def _state_after(lines: tuple[str, ...], mirror: Path) -> RegistryState:
    return RegistryState().after(_parse(lines, mirror))


def _mirrored(mirror: Path) -> list[str]:
    text = mirror.read_text(encoding="utf-8") if mirror.exists() else ""
    return [line for line in text.split("\n") if line]


def _claimed(client: MlflowClient, run_id: str) -> list[str]:
    params = client.get_run(run_id).data.params
    entries = groupby(sorted(params), key=lambda key: key.partition(".")[0])
    return ["".join(params[key] for key in keys) for _, keys in entries]


def _parse(lines: Sequence[str], mirror: Path, *, start: int = 0) -> list[Entry]:
    """Read the lines from `start` on, and check that each follows from the one before."""
    damage = InputError(
        f"{mirror} has been edited, or comes from a newer cxrgate.\n"
        "Move it away to fetch MLflow's copy, or upgrade cxrgate."
    )
    try:
        entries = list(map(Entry.model_validate_json, lines[start:]))
    except ValidationError as error:
        raise damage from error
    for index, entry in enumerate(entries, start=start):
        if entry.previous != (hash_text(lines[index - 1]) if index else ""):
            raise damage
    return entries


def _different_histories(mirror: Path) -> InputError:
    return InputError(
        f"{mirror} and MLflow hold different histories of {mirror.parent.name}.\n"
        "Check MLFLOW_TRACKING_URI. If MLflow's is the true one, move the file away."
    )


def elected_run(client: MlflowClient, name: str) -> str | None:
    models = client.search_registered_models(f"name = '{name}'")
    return models[0].tags.get(RUN_TAG) if models else None


def _ledger_run(connection: Connection) -> str:
    """Find the one run that holds the ledger. The registered model's unique name elects it."""
    client, name = connection.client, connection.name
    experiment = ensure_experiment(client, f"{name} ledger")
    models = client.search_registered_models(f"name = '{name}'")
    if models and RUN_TAG in models[0].tags and find_run(client, models[0].tags[RUN_TAG]):
        return models[0].tags[RUN_TAG]

    # The registered model may have been deleted, and its history must outlive that.
    if not client.search_runs([experiment]):
        client.create_run(experiment, run_name="ledger")
    # Of two runs that were made at once, every process takes the same.
    runs = client.search_runs([experiment], order_by=["attributes.start_time ASC"])
    run_id = max(runs, key=lambda run: len(run.data.params)).info.run_id
    client.set_terminated(run_id)
    if models:
        client.set_registered_model_tag(name, RUN_TAG, run_id)
    else:
        client.create_registered_model(name, {RUN_TAG: run_id})
    return run_id


class Home(Record):
    """Which registry a ledger belongs to, so that no decision is recorded in another."""

    format_version: Literal[1] = 1
    address: str
    """Without any password. The study's own database is just its name, since folders move."""
    ledger_run: str
    """By which a server is known under another address."""


def open_ledger_at_home(name: str, folder: Path, purpose: Purpose) -> Ledger:
    """Open a study's ledger. Only a promotion may take it from its own database to a server."""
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
    if purpose == "read" and (home or not ledger.entries):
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
