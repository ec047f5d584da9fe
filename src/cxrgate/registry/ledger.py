"""The append-only record of who promoted what. Aliases only ever follow it.

MLflow's aliases have no compare-and-swap, but a run's params are write-once. So entry n + 1 is
claimed as a param of one run, and of several writers exactly one succeeds. A file in the study
mirrors the entries, and restores them if the database is lost.
"""

import getpass
import os
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import batched, groupby
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Param
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from cxrgate.data.files import hash_text, replacing
from cxrgate.errors import InputError
from cxrgate.registry.connection import Connection, despite_races, ensure_experiment, find_run
from cxrgate.registry.entries import Entry, Event, RegistryState

RUN_TAG = "ledger_run"
ENTRIES_FILE = "entries.jsonl"
# MLflow cuts a param off here, so a longer entry goes on in further ones.
PARAM_LETTERS = 6000


class Ledger:
    def __init__(self, connection: Connection, mirrors: Path) -> None:
        self.connection = connection
        self.folder = mirrors / connection.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._mirror = self.folder / ENTRIES_FILE
        self.run_id = despite_races(lambda: _ledger_run(connection))

    def entries(self) -> list[Entry]:
        return self._parse(self._synchronise())

    def state(self) -> RegistryState:
        return RegistryState.after(self.entries())

    def append(self, decide: Callable[[RegistryState], Event | None]) -> Event | None:
        """Record what `decide` makes of the latest state. It is asked again if that changes."""
        while True:
            lines = self._synchronise()
            if (event := decide(RegistryState.after(self._parse(lines)))) is None:
                return None
            entry = Entry(
                number=len(lines) + 1,
                previous=hash_text(lines[-1]) if lines else "",
                time=datetime.now(UTC),
                actor=os.environ.get("GITHUB_ACTOR") or getpass.getuser(),
                deed=event,
            )
            if self._claim(entry.number, entry.model_dump_json()):
                self._synchronise()
                return event

    def _synchronise(self) -> list[str]:
        """Bring the shorter of the file and the database up to the longer."""
        with FileLock(self.folder / ".lock"):
            text = self._mirror.read_text(encoding="utf-8") if self._mirror.exists() else ""
            local = [line for line in text.split("\n") if line]
            self._parse(local)
            remote = self._claimed()
            if len(local) > len(remote) and local[: len(remote)] == remote:
                for number, line in enumerate(local[len(remote) :], start=len(remote) + 1):
                    self._claim(number, line)
                remote = self._claimed()
            if remote[: len(local)] != local:
                raise InputError(
                    f"{self._mirror} and MLflow hold different histories of {self.connection.name}."
                    "\nCheck MLFLOW_TRACKING_URI. If MLflow's is the true one, move the file away."
                )
            if len(remote) > len(local):
                with replacing(self._mirror) as partial:
                    partial.write_text("\n".join(remote) + "\n", encoding="utf-8")
        return remote

    def _claimed(self) -> list[str]:
        params = self.connection.client.get_run(self.run_id).data.params
        entries = groupby(sorted(params), key=lambda key: key.partition(".")[0])
        return ["".join(params[key] for key in keys) for _, keys in entries]

    def _claim(self, number: int, line: str) -> bool:
        parts = [
            Param(f"entry_{number:06}" + (f".{index:02}" if index else ""), "".join(letters))
            for index, letters in enumerate(batched(line, PARAM_LETTERS))
        ]
        try:
            # One transaction: if another writer has the first part, none is written.
            self.connection.client.log_batch(self.run_id, params=parts, synchronous=True)
        except MlflowException:
            if len(self._claimed()) < number:
                raise
        # Also true if the write went through and only its answer was lost.
        return self._claimed()[number - 1] == line

    def _parse(self, lines: list[str]) -> list[Entry]:
        damage = InputError(
            f"{self._mirror} has been edited, or comes from a newer cxrgate.\n"
            "Move it away to fetch MLflow's copy, or upgrade cxrgate."
        )
        try:
            entries = list(map(Entry.model_validate_json, lines))
        except ValidationError as error:
            raise damage from error
        links = ["", *map(hash_text, lines)]
        if any(entry.previous != link for entry, link in zip(entries, links, strict=False)):
            raise damage
        return entries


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
