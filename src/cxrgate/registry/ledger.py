"""The append-only record of who promoted what. Aliases only ever follow it.

MLflow's aliases have no compare-and-swap, but a run's params are write-once. So entry n + 1 is
claimed as a param of one run, and of several writers exactly one succeeds. A file in the study
mirrors the entries, and restores them if the database is lost.
"""

import getpass
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from cxrgate.errors import InputError
from cxrgate.io.files import hash_text, replacing
from cxrgate.registry.connection import Connection, despite_races, ensure_experiment
from cxrgate.registry.entries import Entry, Event, RegistryState

RUN_TAG = "ledger_run"


class Ledger:
    def __init__(self, connection: Connection, mirrors: Path) -> None:
        self.connection = connection
        self.folder = mirrors / connection.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._mirror = self.folder / "entries.jsonl"
        self._run_id = despite_races(lambda: _ledger_run(connection))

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
        params = self.connection.client.get_run(self._run_id).data.params
        return [params[key] for key in sorted(params)]

    def _claim(self, number: int, line: str) -> bool:
        try:
            self.connection.client.log_param(self._run_id, f"entry_{number:06}", line)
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


def _ledger_run(connection: Connection) -> str:
    """Find the one run that holds the ledger. The registered model's unique name elects it."""
    client, name = connection.client, connection.name
    experiment = ensure_experiment(client, f"{name} ledger")
    models = client.search_registered_models(f"name = '{name}'")
    if models and RUN_TAG in models[0].tags:
        run = client.get_run(models[0].tags[RUN_TAG])
        if run.info.lifecycle_stage != "active":
            client.restore_run(run.info.run_id)
        return run.info.run_id

    # The registered model may have been deleted, and its history must outlive that.
    earlier = client.search_runs([experiment])
    longest = max(earlier, key=lambda run: len(run.data.params), default=None)
    run_id = (longest or client.create_run(experiment, run_name="ledger")).info.run_id
    client.set_terminated(run_id)
    if models:
        client.set_registered_model_tag(name, RUN_TAG, run_id)
    else:
        client.create_registered_model(name, {RUN_TAG: run_id})
    return run_id
