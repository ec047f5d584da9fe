"""Fetch the model behind `models:/NAME@ALIAS` or `models:/NAME/3`, and follow its standing."""

import logging
import os
import re
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from cxrgate.deployment.calls import ModelSource, Permission, RegisteredModel, source_of
from cxrgate.errors import InputError
from cxrgate.imaging.guard import FilmGuard
from cxrgate.models.bundle import BundledModel
from cxrgate.models.manifest import MANIFEST_FILE
from cxrgate.models.model import Model
from cxrgate.registry.connection import (
    DATABASE,
    FAILURES,
    Connection,
    describe,
    explaining_failures,
    open_client,
)
from cxrgate.registry.ledger import refuse_the_wrong_database
from cxrgate.registry.standing import ModelStanding, Standing, standing_of
from cxrgate.registry.versions import BUNDLE_TAG, download_bundle

log = logging.getLogger(__name__)

REFERENCE = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[^/@]+)|/(?P<version>\d+))")
SECONDS_TO_TRUST = 2
UNREACHABLE = "the registry cannot be asked"
WITHOUT_STANDING = {
    Standing.CHALLENGER: "the model awaits approval",
    Standing.PREVIOUS: "the model is no longer the champion",
    Standing.ROLLED_BACK: "the model was rolled back",
    Standing.NONE: "the registry does not have the model as a champion",
}
# Opening a client changes the process's environment for a moment.
_one_question_at_a_time = RLock()


class _Recent[T]:
    """An answer of the registry's, which is asked for again once it is a few seconds old.

    It is None while the registry cannot say, so an old answer is never taken for a current one.
    """

    def __init__(self, ask: Callable[[], T]) -> None:
        self._ask, self._expires, self._fault = ask, 0.0, ""
        self._answer: T | None = None

    def __call__(self) -> T | None:
        with _one_question_at_a_time:
            if time.monotonic() >= self._expires:
                try:
                    self._answer, self._fault = self._ask(), ""
                except (InputError, OSError) as error:
                    if str(error) != self._fault:
                        log.warning(str(error))
                    self._answer, self._fault = None, str(error)
                self._expires = time.monotonic() + SECONDS_TO_TRUST
            return self._answer


def open_version(
    reference: str, study: Path | None, open_folder: Callable[[Path], BundledModel]
) -> RegisteredModel:
    with TemporaryDirectory() as scratch:
        version, bundle = fetch_version(reference, study, Path(scratch))
        return _with_standing(open_folder(bundle), version, study)


def recognising(
    model: BundledModel, bundle_sha256: str, study: Path
) -> Callable[[], RegisteredModel | None]:
    """Give a function that finds a bundle in the registry, for a server that has only its files."""

    @cache
    def registered() -> RegisteredModel:
        versions: list[ModelVersion] = []
        if _has_a_registry(study):
            with explaining_failures():
                query = f"tags.`{BUNDLE_TAG}` = '{bundle_sha256}'"
                versions += open_client("Default", study).search_model_versions(query)
        if not versions:
            raise InputError(
                "No registry here has this model, so it gives scores and makes no calls.\n"
                "Start it in the study's folder, or set MLFLOW_TRACKING_URI."
            )
        holder = standing_of(bundle_sha256, study=study).name
        return _with_standing(model, max(versions, key=lambda own: own.name == holder), study)

    return _Recent(registered)


def _with_standing(
    model: BundledModel, version: ModelVersion, study: Path | None
) -> RegisteredModel:
    source = ModelSource(_uri_of(version), version.tags[BUNDLE_TAG], study and study.absolute())
    standing = _Recent(lambda: _standing_of(source, source.study))
    guard = getattr(model, "guard", None) or _published_guard(version, study)
    return RegisteredModel(model, source, lambda: _approval(standing()), guard)


def _published_guard(version: ModelVersion, study: Path | None) -> FilmGuard | None:
    """Fetch an imported model's guard, which was fitted on the films that it passed on."""
    path = f"guard/{version.tags[BUNDLE_TAG][:12]}.json"
    with explaining_failures(), TemporaryDirectory() as scratch:
        client = open_client(version.name, study or Path())
        run = client.get_run(version.run_id or "")
        artifacts = Connection(client, version.name, run.info.experiment_id).artifacts_of(run)
        if path not in {file.path for file in artifacts.list_artifacts("guard")}:
            return None
        return FilmGuard.load(Path(artifacts.download_artifacts(path, scratch)))


def _standing_of(source: ModelSource, study: Path | None) -> ModelStanding:
    parts = REFERENCE.fullmatch(source.version)
    return standing_of(source.bundle_sha256 or "", study=study, name=parts and parts["name"])


def _approval(now: ModelStanding | None) -> Permission:
    if now is None:
        return Permission(UNREACHABLE)
    if (approved := now.approval) is None:
        return Permission(WITHOUT_STANDING.get(now.standing, WITHOUT_STANDING[Standing.NONE]))
    return Permission("", approved.findings, approved.boxes, approved.ages, approved.views or ())


def following(
    reference: str,
    study: Path | None,
    load: Callable[[str], Model],
    first: Model | None = None,
) -> Callable[[], Model | None]:
    """Give a function that returns the model that a reference names now, or None if none."""
    loaded = {source_of(first).version: first} if first else {}

    def current() -> Model:
        if (uri := _uri_of(find_version(reference, study)[1])) not in loaded:
            loaded.clear()
            loaded[uri] = load(uri)
        return loaded[uri]

    return _Recent(current)


class _Standings:
    """Asks after whatever wrote some results: in its own study or, if that has gone, `here`."""

    def __init__(self, here: Path) -> None:
        self._here = here
        self._recent: dict[ModelSource, _Recent[ModelStanding] | None] = {}

    def can_ask(self, source: ModelSource) -> bool:
        """Results from before there was a record name only a version, which may be unknown here."""
        if source not in self._recent:
            self._recent[source] = self._question(source)
        return self._recent[source] is not None

    def now(self, source: ModelSource) -> Standing | None:
        recent = self._recent[source] if self.can_ask(source) else None
        return answer.standing if recent and (answer := recent()) else None

    def _question(self, source: ModelSource) -> _Recent[ModelStanding] | None:
        study = source.study if source.study and source.study.is_dir() else self._here
        if not source.bundle_sha256:
            if not _has_a_registry(study):
                log.warning(
                    f"There is no registry here to say if {source.version} was rolled back."
                )
                return None

            def ask() -> ModelStanding:
                bundle = find_version(source.version, study)[1].tags.get(BUNDLE_TAG)
                return _standing_of(ModelSource(source.version, bundle), study)

            return _Recent(ask)
        return _Recent(lambda: _standing_of(source, study))


def withholding(here: Path) -> Callable[[ModelSource], str]:
    """Give a function that says why a version's results may not be sent, if they may not.

    A champion that was merely succeeded made its calls with standing, so they may still go.
    """
    standings = _Standings(here)

    def why(source: ModelSource) -> str:
        standing = standings.now(source)
        if standing in (Standing.CHAMPION, Standing.PREVIOUS) or not standings.can_ask(source):
            return ""
        return WITHOUT_STANDING[standing] if standing else UNREACHABLE

    return why


def asking_if_rolled_back(here: Path) -> Callable[[ModelSource], bool]:
    standings = _Standings(here)

    def is_rolled_back(source: ModelSource) -> bool:
        if (standing := standings.now(source)) in (None, Standing.NONE):
            raise InputError(
                f"The registry here cannot say what became of {source.version}.\nRun this in the "
                "study's folder, set MLFLOW_TRACKING_URI, or name the version with --model."
            )
        return standing == Standing.ROLLED_BACK

    return is_rolled_back


def find_version(reference: str, study: Path | None) -> tuple[MlflowClient, ModelVersion]:
    if not (parts := REFERENCE.fullmatch(reference)):
        raise InputError(f'"{reference}" names no version. Write models:/NAME@champion.')
    if study:
        refuse_the_wrong_database(parts["name"], study)
    if not _has_a_registry(study):
        raise InputError(
            f"There is no {DATABASE} here to look up {reference} in.\n"
            "Run this in the study's folder, or set MLFLOW_TRACKING_URI."
            if study
            else f"Give `study`, the folder whose {DATABASE} has {reference}, "
            "or set MLFLOW_TRACKING_URI."
        )
    try:
        with _one_question_at_a_time:
            client = open_client(parts["name"], study or Path())
        if parts["alias"]:
            return client, client.get_model_version_by_alias(parts["name"], parts["alias"])
        return client, client.get_model_version(parts["name"], parts["version"])
    except FAILURES as error:
        raise _cannot_fetch(reference, error) from error


def fetch_version(reference: str, study: Path | None, scratch: Path) -> tuple[ModelVersion, Path]:
    """Download a version into `scratch`, and give it with its bundle's folder."""
    client, version = find_version(reference, study)
    try:
        bundle = download_bundle(client, version, scratch)
    except FAILURES as error:
        raise _cannot_fetch(reference, error) from error
    if bundle is None:
        raise InputError(
            f"{reference} does not hold the {MANIFEST_FILE} and weights that it was registered "
            "with.\nCheck that it is an image model, and that its artifacts are intact."
        )
    return version, bundle


def _has_a_registry(study: Path | None) -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI") or (study and (study / DATABASE).exists()))


def _cannot_fetch(reference: str, error: Exception) -> InputError:
    return InputError(
        f"{reference} cannot be fetched: {describe(error)}\n"
        "`cxrgate registry status` shows what the registry holds."
    )


def _uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"
