"""What the stages do with a ready-made model, in place of training it."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydicom.misc import is_dicom

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file
from cxrgate.data.inputs import FILM_SUFFIX
from cxrgate.data.mix_ups import refuse_mix_ups
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import WithSwappedSurrounds
from cxrgate.deployment.predict import thresholds_of
from cxrgate.errors import InputError
from cxrgate.metrics.thresholds import mean_figures, youden_thresholds
from cxrgate.migrations.cohort import parquet_hash
from cxrgate.models.bundle import ReadyModel
from cxrgate.models.imported.preprocessing import check_spread, try_model
from cxrgate.models.imported.scores import SUFFIXES
from cxrgate.models.manifest import FILES, MANIFEST_FILE, Manifest
from cxrgate.models.predict import predict_dataset
from cxrgate.models.ready_made import Prescored, ReadyMade, Runnable
from cxrgate.study.freshness import stale
from cxrgate.study.loading import StudyFolder, load_development, load_films

log = logging.getLogger(__name__)


def try_ready_made(study: StudyFolder, config: Runnable) -> str:
    """Run it from its own files, so that a fault does not wait behind a training."""
    source = study.folder / config.source
    for file, path in (files := config.files(source)).items():
        if FILM_SUFFIX.search(file.lower()) or file.lower().endswith(SUFFIXES) or is_dicom(path):
            raise InputError(
                f"{config.source / file} may be a film or a table of patients, and all of that "
                "folder would be published to MLflow.\nGive the model a folder of its own."
            )
    if len(files) > 1:
        log.info(f"All of {config.source} will be published to MLflow: {', '.join(files)}.")
    model = config.open(source if source.is_dir() else source.parent)
    ReadyModel(model, study.config.findings)
    return try_model(model, config, study.folder) or "It runs. No `expected` scores are given."


def seal_ready_made(study: StudyFolder, name: str, config: ReadyMade) -> None:
    """A threshold that is not declared comes from validation films, if the study has any."""
    bundle, findings = study.paths.bundles / name, study.config.findings
    files = config.files(study.folder / config.source)
    shutil.rmtree(bundle, ignore_errors=True)
    validation = load_development(study).in_splits("validation")
    declared: Mapping[str, float] = config.thresholds
    predictions = swapped = size = expected = None

    if isinstance(config, Runnable):
        _copy(files, bundle / FILES)
        inner = config.open(bundle / FILES)
        model, size = ReadyModel(inner, findings), inner.size
        expected = try_model(inner, config, study.folder)
        own = thresholds_of(inner)
        declared = {one: own[one] for one in findings if one in own} | config.thresholds
        if len(validation.images):
            films = load_films(study, validation, size)
            if expected is None:
                check_spread(model, films, origin=f"models.{name}")
            predictions, swapped = (
                predict_dataset(model, one).predictions
                for one in (films, WithSwappedSurrounds.of(films))
            )
    elif isinstance(config, Prescored) and len(validation.images):
        predictions = _read_scores(study, config, validation)
        if predictions.scores.empty:
            log.info(f"{name} has no scores on the validation films, so they fix no threshold.")
            predictions = None
        else:
            _refuse_unscored(validation, predictions, findings, f"{config.source}, for validation,")

    usable = _with_both_classes(validation, study.config.reported_findings)
    auc, swapped_auc = (
        mean_figures(validation, one, usable)["auc"] if one and usable else None
        for one in (predictions, swapped)
    )
    fitted = youden_thresholds(validation, predictions, usable) if predictions else {}
    hashes = {file: hash_file(path) for file, path in files.items()}
    Manifest(
        settings=config,
        files=hashes if config.can_run else {},
        size=size,
        findings=findings,
        thresholds=fitted | dict(declared),
        declared_thresholds=list(declared),
        expected_scores=expected,
        validation_auc=auc,
        validation_auc_with_swapped_surrounds=swapped_auc,
        weights_sha256=config.identity(hashes),
        development_sha256=parquet_hash(study.paths.development),
        notice=study.config.notice,
    ).save(bundle / MANIFEST_FILE)


def read_exported_scores(
    study: StudyFolder, config: Prescored, identity: str, tables: Cohort
) -> Predictions:
    if config.identity_in(study.folder) != identity:
        raise stale(f"{config.source} has changed since it was exported")
    predictions = _read_scores(study, config, tables)
    cohorts = " and ".join(tables.images["cohort"].unique())
    _refuse_unscored(tables, predictions, study.config.findings, f"{config.source}, for {cohorts},")
    return predictions


def refuse_mixed_up_scores(
    study: StudyFolder,
    name: str,
    config: Prescored,
    scored: Mapping[str, tuple[Cohort, Predictions]],
) -> None:
    """Hold a vendor's tables to each other, as `cxrgate check` does."""

    def joined(cohort: str, tables: Cohort, predictions: Predictions) -> TestSet:
        return TestSet.join(tables, {name: predictions}, study.config.findings, name=cohort)

    validation, films = None, load_development(study).in_splits("validation")
    if len(films.images) and len((given := _read_scores(study, config, films)).scores):
        validation = joined("validation", films, given)
    test_sets = [joined(cohort, *both) for cohort, both in scored.items()]
    refuse_mix_ups(name, test_sets, validation, config.thresholds)


def _read_scores(study: StudyFolder, config: Prescored, tables: Cohort) -> Predictions:
    """Read the table of each cohort that these films come from."""
    parts = []
    for name in map(str, tables.images["cohort"].unique()):
        # Pooling has put the cohort's name before each id.
        prefix = f"{name}/" if name in study.config.pooled_cohorts else ""
        ids = tables.in_cohorts([name]).images["image_id"].str.removeprefix(prefix)
        whole = Cohort.load(study.paths.cohorts / name)
        # The cohort's other films may go without a score.
        asked = replace(whole, truth=whole.subset(ids).truth)
        own = config.read(study.folder / config.source, name, asked, study.config.findings)
        parts.append(own.of_films(ids, prefix))
    return Predictions.concat(parts)


def _refuse_unscored(
    tables: Cohort, predictions: Predictions, findings: Sequence[str], origin: str
) -> None:
    try:
        TestSet.join(tables, {origin: predictions}, findings)
    except InputError as error:
        raise InputError(
            f"{error} If its table has other ids, see the model's `join`. If only some films were "
            "sent to be scored, list them under the cohort's `only_in`."
        ) from error


def _copy(files: Mapping[str, Path], folder: Path) -> None:
    for file, path in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / file)


def _with_both_classes(cohort: Cohort, findings: Sequence[str]) -> list[str]:
    every = TestSet.join(cohort, {}, findings).labelled
    return [cases.finding for cases in every if len(set(cases.labelled.labels)) == 2]
