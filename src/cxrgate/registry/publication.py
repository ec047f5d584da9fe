"""Publish a model to MLflow, keep its files beside the ledger, and make the aliases follow it.

Every step may be repeated, and rebuilds what either store has lost from the other.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pandas as pd
from mlflow.entities import LoggedModel, Run, RunTag
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from cxrgate.data.files import hash_file, hash_files, hash_text, replacing
from cxrgate.errors import InputError
from cxrgate.gates.verdict import Outcome, Verdict
from cxrgate.imaging.guard import FilmGuard
from cxrgate.models.manifest import (
    MANIFEST_FILE,
    Manifest,
    bundle_files,
    bundle_hash,
    read_manifest,
)
from cxrgate.registry import figures
from cxrgate.registry.connection import FAILURES, Connection, despite_races
from cxrgate.registry.datasets import CohortInput, log_cohorts
from cxrgate.registry.entries import Entry, ModelRef, RegistryState
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.logged_models import ensure_logged_model
from cxrgate.registry.runs import RunInfo, commit_at, ensure_run, log_figures
from cxrgate.registry.versions import (
    BUNDLE_TAG,
    ROLLED_BACK,
    Package,
    can_be_loaded,
    download_bundle,
    ensure_version,
    find_version,
    is_bundle,
)
from cxrgate.report.dossier.wording import DECISIONS
from cxrgate.training.records import RECORD_FILE, RunRecord, TrainingRecord

EVIDENCE_TAG, DOSSIER_TAG = "sha256.evidence", "sha256.dossier"
# MLflow's database holds no more.
LONGEST_DESCRIPTION = 5000
VERDICT, DOSSIER, GUARDS = "verdict.json", "dossier.html", "guard"
PARAMS = ParamSchema([ParamSpec("details", "boolean", False)])
LIBRARIES = ("torch", "torchvision", "timm", "safetensors", "pydicom", "pillow")
BARRED_TAGS = {"approved_findings": "none", ROLLED_BACK: "1", "verdict": "rolled back"}


@dataclass(frozen=True)
class ExportedModel:
    """A candidate or a champion: all that its run and its version are rebuilt from."""

    name: str
    bundle: Path
    bundle_sha256: str
    training: TrainingRecord | None
    """None for an imported model, and for a champion of which only the bundle is left."""

    @classmethod
    def at(cls, name: str, bundle: Path, training: TrainingRecord | None = None) -> Self:
        model = cls(name, bundle, bundle_hash(bundle), training)
        if training and training.weights_sha256 != model.weights:
            raise InputError(
                f"The training record of {name} is about other weights than those in {bundle}.\n"
                "Run `dvc repro` to bring the evidence up to date."
            )
        return model

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.bundle)

    @property
    def weights(self) -> str:
        return self.manifest.weights_sha256

    @cached_property
    def recipe_sha256(self) -> str:
        """Hash the network, recipe and data, without the seed or what tuning drew with it."""
        winner = self.training and self.training.lineage.tuning.winner
        return self.manifest.recipe_sha256(winner.settings if winner else ())


@dataclass(frozen=True)
class Published:
    """A model's run and registered version, to which evidence is attached."""

    connection: Connection
    run: Run
    version: ModelVersion
    commit: str | None = None
    """The one that trained or imported it."""

    @property
    def number(self) -> int:
        return int(self.version.version)

    def keep_verdict(self, verdict: Verdict) -> None:
        """Put a verdict in history/. The ledger cites it by its hash, so it is never replaced."""
        with TemporaryDirectory() as scratch:
            verdict.save(Path(scratch, VERDICT))
            self._upload_once(Path(scratch, VERDICT), _cited(verdict.sha256))

    def log_model(self) -> LoggedModel:
        return ensure_logged_model(self.connection, self.run, self.version, self.commit)

    def log_results(
        self, metrics: pd.DataFrame, cohorts: Sequence[CohortInput], commit: str | None
    ) -> None:
        """Log the cohorts, as today's `commit` has them, and the model with its headlines."""
        external = {own.name: own.digest for own in cohorts if own.is_external}
        # A mean over several cohorts belongs to no one data set.
        dataset = min(external.items()) if len(external) == 1 else None

        def log() -> None:
            log_cohorts(self.connection, self.run, cohorts, commit)
            model = self.log_model()
            log_figures(self.connection, model, figures.internal_headlines(metrics))
            headlines = figures.external_headlines(metrics, list(external))
            log_figures(self.connection, model, headlines, dataset)

        despite_races(log)

    def attach_evidence(
        self,
        verdict: Verdict,
        metrics: pd.DataFrame,
        files: Mapping[str, Path],
        roles: Mapping[str, str],
    ) -> None:
        """Upload the verdict, the model's table of figures, and `files` under their names."""
        table = figures.as_table(metrics)
        digest = hash_text(verdict.sha256 + hash_files(files.values()) + table)
        if self.run.data.tags.get(EVIDENCE_TAG) == digest and self._has(VERDICT):
            return
        with TemporaryDirectory() as scratch:
            for name, path in files.items():
                Path(scratch, name).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, Path(scratch, name))
            verdict.save(Path(scratch, VERDICT))
            Path(scratch, figures.TABLE).write_text(table, encoding="utf-8")
            self.connection.artifacts_of(self.run).log_artifacts(scratch)
        tags = {f"sha256.{name}": value for name, value in verdict.subject.items()}
        tags |= {f"role.{name}": role for name, role in roles.items()}
        # Last, so that an interrupted upload is repeated.
        self._tag_run(tags | figures.TABLE_TAGS | {EVIDENCE_TAG: digest})

    def attach_dossier(self, dossier: Path, verdict: Verdict, summary: str) -> None:
        """Keep a dossier in history/, and make it the version's own."""
        with TemporaryDirectory() as scratch:
            copy = shutil.copyfile(dossier, Path(scratch, DOSSIER))
            self._upload_once(copy, _cited(verdict.sha256))
            self._show(copy, summary)

    def attach_guard(self, fit: Callable[[], FilmGuard | None]) -> None:
        """Give a guard to a version whose bundle has none, unless it has been given one."""
        name = f"{self.version.tags[BUNDLE_TAG][:12]}.json"
        if not self._has(name, GUARDS) and (guard := fit()):
            with TemporaryDirectory() as scratch:
                guard.save(Path(scratch, name))
                self._upload_once(Path(scratch, name), GUARDS)

    def mark_rolled_back(self, rollback: Entry) -> None:
        """Replace all that says it passed. Its dossiers stay in history/."""
        with TemporaryDirectory() as scratch:
            write_rollback_notice(rollback, Path(scratch, DOSSIER))
            self._show(Path(scratch, DOSSIER), _on_rollback(rollback))
        _tag_version(self.connection, self.version, BARRED_TAGS)

    def _show(self, dossier: Path, summary: str) -> None:
        connection, info, digest = self.connection, self.run.info, hash_file(dossier)
        if self.run.data.tags.get(DOSSIER_TAG) != digest or not self._has(DOSSIER):
            connection.artifacts_of(self.run).log_artifact(str(dossier))
            self._tag_run({DOSSIER_TAG: digest})
        page = f"#/experiments/{info.experiment_id}/runs/{info.run_id}/artifacts/{DOSSIER}"
        link = f"The dossier is [{DOSSIER}]({page}), among the source run's artifacts."
        verdict, *rest = summary.split("\n\n")
        description = "\n\n".join([verdict, link, *rest])[:LONGEST_DESCRIPTION]
        # Asked afresh, since a change of verdict has rewritten it.
        if connection.client.get_model_version(*_id_of(self.version)).description != description:
            connection.client.update_model_version(*_id_of(self.version), description)

    def _has(self, name: str, folder: str | None = None) -> bool:
        listed = self.connection.artifacts_of(self.run).list_artifacts(folder)
        return any(Path(file.path).name == name for file in listed)

    def _upload_once(self, file: Path, folder: str) -> None:
        if not self._has(file.name, folder):
            self.connection.artifacts_of(self.run).log_artifact(str(file), folder)

    def _tag_run(self, tags: Mapping[str, str]) -> None:
        listed = [RunTag(*tag) for tag in tags.items()]
        self.connection.client.log_batch(self.run.info.run_id, tags=listed, synchronous=True)


def publish(
    ledger: Ledger, model: ExportedModel, ref: ModelRef | None, *, is_damaged: bool = False
) -> Published:
    """Find or make a model's run and version. With a `ref`, tag the version with its outcome."""
    connection, info, manifest = ledger.connection, _run_info(model), model.manifest
    tags = _tags_of(ref) if ref and ref.weights not in ledger.state.barred_weights else {}
    scores = Schema([ColSpec("double", finding) for finding in manifest.findings])
    signature = ModelSignature(Schema([ColSpec("binary", "image")]), scores, PARAMS)
    libraries = (*LIBRARIES, *manifest.settings.libraries) if manifest.can_be_served else ()

    def register(bundle: Path) -> Published:
        package = Package(
            info, bundle, model.bundle_sha256, "cxrgate.registry.pyfunc", signature, libraries, tags
        )
        run = run_of(connection, model)
        version = ensure_version(connection, run, package, is_damaged=is_damaged)
        _tag_version(connection, version, tags)
        if version.run_id and version.run_id != run.info.run_id:
            run = connection.client.get_run(version.run_id)
        return Published(connection, run, version, info.commit)

    with TemporaryDirectory() as scratch:
        bundle = model.bundle
        if manifest.settings.is_code:
            # Any file in a model's folder may name a patient. The manifest has their hashes.
            (bundle := Path(scratch, model.bundle.name)).mkdir()
            shutil.copyfile(model.bundle / MANIFEST_FILE, bundle / MANIFEST_FILE)
        return despite_races(partial(register, bundle))


def run_of(connection: Connection, model: ExportedModel) -> Run:
    """Find or rebuild a model's run. This logs nothing of any test cohort."""
    record = model.training or RunRecord(curves=[], best_step=0, weights_sha256=model.weights)
    return ensure_run(connection, _run_info(model), record)


def tag_verdict(connection: Connection, ref: ModelRef) -> None:
    if version := find_version(connection, ref.model, ref.bundle):
        _tag_version(connection, version, _tags_of(ref))


def fetch_verdict(connection: Connection, ref: ModelRef) -> Verdict | None:
    """Give the verdict that a ledger entry cites, if MLflow still has it."""
    with TemporaryDirectory() as scratch, suppress(*FAILURES, FileNotFoundError):
        if (version := find_version(connection, ref.model, ref.bundle)) and version.run_id:
            artifacts = connection.artifacts_of(connection.client.get_run(version.run_id))
            path = artifacts.download_artifacts(f"{_cited(ref.verdict)}/{VERDICT}", scratch)
            return Verdict.load(Path(path))
    return None


def write_rollback_notice(rollback: Entry, path: Path) -> None:
    """Write the page that takes a dossier's place when its model is rolled back."""
    ref = rollback.event.ref
    paragraphs = [
        f"{ref.title}, was rolled back on {rollback.time:%Y-%m-%d}: {rollback.event.reason}",
        "It is approved for nothing, and these weights will not be promoted again.",
        "Its earlier dossiers are in history/, among its run's artifacts in MLflow.",
    ]
    body = "".join(f"<p>{escape(text)}</p>\n" for text in paragraphs)
    head = '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Rolled back</title>'
    with replacing(path) as partial_page:
        partial_page.write_text(f"{head}\n<h1>Rolled back</h1>\n{body}</html>\n", encoding="utf-8")


def keep(ledger: Ledger, model: ExportedModel) -> None:
    """Copy a model's files beside the ledger, since the next training overwrites its outputs."""
    folder = _archive(ledger, model.bundle_sha256)
    if model.training and not (folder / RECORD_FILE).exists():
        model.training.save(folder / RECORD_FILE)
    if bundle_hash(folder / "bundle") != model.bundle_sha256:
        _copy_bundle(model.bundle, folder / "bundle")


def recall(ledger: Ledger, ref: ModelRef) -> ExportedModel | None:
    """Give the very model that was promoted, from MLflow if another machine promoted it."""
    folder = _archive(ledger, ref.bundle)
    bundle, record = folder / "bundle", folder / RECORD_FILE
    if not is_bundle(bundle, ref.bundle):
        if version := find_version(ledger.connection, ref.model, ref.bundle):
            with TemporaryDirectory() as scratch, suppress(*FAILURES, FileNotFoundError):
                if downloaded := download_bundle(ledger.connection.client, version, Path(scratch)):
                    _copy_bundle(downloaded, bundle)
        if not is_bundle(bundle, ref.bundle):
            return None
    training = TrainingRecord.load(record) if record.exists() else None
    return ExportedModel(ref.model, bundle, ref.bundle, training)


def version_of(ledger: Ledger, ref: ModelRef | None) -> int | None:
    version = ref and find_version(ledger.connection, ref.model, ref.bundle)
    return int(version.version) if version else None


def align(ledger: Ledger) -> RegistryState:
    """Make MLflow's aliases and tags say what the ledger says."""
    while True:
        decisions = ledger.state.decisions
        despite_races(partial(_write_aliases, ledger))
        despite_races(partial(_mark_rollbacks, ledger))
        # Look again, since a slow writer could have put back an alias that was moved meanwhile.
        if ledger.refresh().decisions == decisions:
            return ledger.state


def discrepancies(ledger: Ledger) -> Iterator[str]:
    """Say where MLflow disagrees with the ledger, or cannot load the holder of an alias."""
    connection, aliases = ledger.connection, _aliases(ledger.connection)
    for alias, ref in _holders(ledger.state).items():
        version = ref and find_version(connection, ref.model, ref.bundle)
        if ref and not version:
            yield f"The {alias}'s version ({ref.model}) has been deleted from MLflow."
        elif ref and version and not can_be_loaded(connection.client, version):
            yield f"The {alias}'s files ({ref.model}) cannot be loaded from MLflow."
        due, actual = int(version.version) if version else None, aliases.get(alias)
        if actual != due:
            found, meant = (f"version {number}" if number else "none" for number in (actual, due))
            yield f"The {alias} alias is on {found}, and the ledger says {meant}."


def _holders(state: RegistryState) -> dict[str, ModelRef | None]:
    return {"champion": state.champion, "challenger": state.challenger}


def _aliases(connection: Connection) -> dict[str, int]:
    model = connection.client.get_registered_model(connection.name)
    return {alias: int(version) for alias, version in model.aliases.items()}


def _write_aliases(ledger: Ledger) -> None:
    client, name = ledger.connection.client, ledger.connection.name
    versions = {
        alias: ref and _restore(ledger, ref) for alias, ref in _holders(ledger.state).items()
    }
    aliases = _aliases(ledger.connection)
    for alias, version in versions.items():
        if version and aliases.get(alias) != int(version.version):
            client.set_registered_model_alias(name, alias, str(version.version))
        elif not version and alias in aliases:
            client.delete_registered_model_alias(name, alias)


def _restore(ledger: Ledger, ref: ModelRef) -> ModelVersion | None:
    """Give a holder's version, after mending either store's copy of it from the other's."""
    connection, model = ledger.connection, recall(ledger, ref)
    version = find_version(connection, ref.model, ref.bundle)
    if model and not (version and can_be_loaded(connection.client, version)):
        published = publish(ledger, model, ref, is_damaged=True)
        # It is only a record, and must not keep an alias from moving.
        with suppress(*FAILURES):
            published.log_model()
        return published.version
    if version:
        _tag_version(connection, version, _tags_of(ref))
    return version


def _mark_rollbacks(ledger: Ledger) -> None:
    connection, state = ledger.connection, ledger.state
    if not (rollbacks := {entry.event.ref.weights: entry for entry in state.rollbacks}):
        return
    query = f"name = '{connection.name}' AND tags.verdict = '{BARRED_TAGS['verdict']}'"
    marked = {
        (version.tags["model"], version.tags[BUNDLE_TAG])
        for version in connection.client.search_model_versions(query)
    }
    # The same weights may have been exported into several versions.
    refs = {(ref.model, ref.bundle): ref for ref in (*state.approvals, *state.judged)}
    for key, ref in refs.items():
        is_due = ref.weights in rollbacks and key not in marked
        if is_due and (version := find_version(connection, *key)):
            try:
                run = connection.client.get_run(str(version.run_id))
                Published(connection, run, version).mark_rolled_back(rollbacks[ref.weights])
            except FAILURES:
                # A lost run or a dead artifact store must not stand in the way of a rollback.
                said = _on_rollback(rollbacks[ref.weights])
                connection.client.update_model_version(*_id_of(version), said)
                _tag_version(connection, version, BARRED_TAGS)


def _on_rollback(rollback: Entry) -> str:
    return f"Rolled back on {rollback.time:%Y-%m-%d}. It is approved for nothing."


def _tags_of(ref: ModelRef) -> dict[str, str]:
    findings = ", ".join(ref.findings) if ref.passed else "none"
    return {"verdict": str(ref.outcome), "approved_findings": findings}


def _tag_version(connection: Connection, version: ModelVersion, tags: Mapping[str, str]) -> None:
    """Set the tags. A new verdict also replaces the run's, and a description that gives the old."""
    client, before, verdict = connection.client, version.tags.get("verdict"), tags.get("verdict")
    if verdict and verdict != before:
        with suppress(*FAILURES):
            client.set_tag(str(version.run_id), "verdict", verdict, synchronous=True)
        if before and ROLLED_BACK not in tags:
            said = (
                f"{DECISIONS[Outcome(verdict)]}, when it was last judged. `cxrgate registry "
                "history` gives the date. Its dossier is from before that."
            )
            client.update_model_version(*_id_of(version), said)
    for key, value in tags.items():
        if version.tags.get(key) != value:
            client.set_model_version_tag(*_id_of(version), key, value)


def _id_of(version: ModelVersion) -> tuple[str, str]:
    return version.name, str(version.version)


def _run_info(model: ExportedModel) -> RunInfo:
    manifest = model.manifest
    if model.training:
        return RunInfo.of(model.name, model.training.lineage, manifest.notice)
    params: dict[str, object]
    if manifest.training:
        params = {"seed": manifest.training.seed}
    else:
        # Users' own keys may hold letters that MLflow refuses in a name.
        settings = manifest.settings.model_dump(mode="json")
        params = {key: str(value) for key, value in settings.items()}
    commit = commit_at(model.bundle) if manifest.imported else None
    architecture = manifest.settings.architecture
    return RunInfo(model.name, architecture, params, None, manifest.notice, imported_at=commit)


def _cited(verdict_sha256: str) -> str:
    return f"history/{verdict_sha256[:12]}"


def _archive(ledger: Ledger, bundle_sha256: str) -> Path:
    return ledger.folder / bundle_sha256[:16]


def _copy_bundle(source: Path, destination: Path) -> None:
    for path in bundle_files(source):
        with replacing(destination / path.relative_to(source)) as partial_file:
            shutil.copyfile(path, partial_file)
