"""The `bundle` stage, which exports a model."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file, replacing
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import WithSwappedSurrounds
from cxrgate.deployment.calls import thresholds_of
from cxrgate.metrics.thresholds import (
    ThresholdRule,
    as_thresholds,
    freeze_thresholds,
    mean_figures,
    youden_thresholds,
)
from cxrgate.models.bundle import ReadyModel
from cxrgate.models.imported.preprocessing import check_spread, try_model
from cxrgate.models.manifest import FILES, MANIFEST_FILE, WEIGHTS_FILE, Manifest, bundle_hash
from cxrgate.models.predict import predict_dataset
from cxrgate.models.ready_made import Prescored, ReadyMade, Runnable
from cxrgate.study.fingerprints import Provenance, is_exported, provenance_of, training_folder
from cxrgate.study.loading import (
    StudyFolder,
    cohort_id,
    load_development,
    load_films,
    load_manifest,
    load_training_films,
)
from cxrgate.study.paths import PROVENANCE_FILE
from cxrgate.study.scoring import (
    Scorer,
    read_validation_scores,
)
from cxrgate.training.records import RECORD_FILE, TrainingRecord

log = logging.getLogger(__name__)


def needs_training(study: StudyFolder, name: str) -> bool:
    """Tell whether no weights are at hand from today's films, settings and code.

    The bundle's own are first put in the cache, where they outlast the next export.
    """
    if not study.config.models[name].is_trained:
        return False
    folder = study.paths.bundles / name
    if (stored := Provenance.of(folder)) and stored.training and _is_whole(folder):
        kept = study.paths.trainings / stored.training
        for file in () if _is_whole(kept) else (WEIGHTS_FILE, RECORD_FILE):
            with replacing(kept / file) as partial:
                shutil.copyfile(folder / file, partial)
    return not _is_whole(training_folder(study, name))


def _is_whole(folder: Path) -> bool:
    """Tell whether a folder has a training record, and the very weights that it describes."""
    record, weights = folder / RECORD_FILE, folder / WEIGHTS_FILE
    if not (record.is_file() and weights.is_file()):
        return False
    return TrainingRecord.load(record).weights_sha256 == hash_file(weights)


def bundle(study: StudyFolder, name: str) -> None:
    """Export a model, with thresholds fixed before any test film is seen."""
    folder, provenance = study.paths.bundles / name, provenance_of(study, name)
    if is_exported(folder, provenance):
        log.info(f"{name}: its bundle is up to date.")
        return
    shutil.rmtree(folder, ignore_errors=True)
    if imported := study.config.ready_made[name]:
        _export_imported(study, name, imported)
    else:
        _export_trained(study, name)
    if rule := study.config.thresholds:
        _fix_thresholds(study, name, rule)
    provenance.model_copy(update={"bundle": bundle_hash(folder)}).save(folder / PROVENANCE_FILE)


def _export_trained(study: StudyFolder, name: str) -> None:
    # Here, so that an imported model needs no torch.
    from cxrgate.runtime.hardware import choose_device
    from cxrgate.training.export import export_bundle

    trained, folder = training_folder(study, name), study.paths.bundles / name
    export_bundle(
        trained,
        load_training_films(study, name),
        folder,
        merged=study.config.merged_findings,
        notice=study.config.notice,
        device=choose_device(study.compute.device),
        study=study.folder,
    )
    shutil.copyfile(trained / RECORD_FILE, folder / RECORD_FILE)


def _export_imported(study: StudyFolder, name: str, config: ReadyMade) -> None:
    """Write an imported model's bundle. Validation films fix any threshold not declared."""
    bundle, findings = study.paths.bundles / name, study.config.findings
    files = config.files(study.folder / config.source)
    validation = load_development(study).in_splits("validation")
    declared: Mapping[str, float] = config.thresholds
    predictions = swapped = size = expected = None

    if isinstance(config, Runnable):
        _copy(files, bundle / FILES)
        inner = config.open(bundle / FILES)
        model, size = ReadyModel(inner, findings), inner.size
        expected = try_model(inner, config, study.folder)
        own = thresholds_of(inner)
        declared = {
            finding: own[finding] for finding in findings if finding in own
        } | config.thresholds
        if len(validation.images):
            films = load_films(study, validation, model.framing)
            if expected is None:
                check_spread(model, films, origin=f"models.{name}")
            predictions, swapped = (
                predict_dataset(model, shown).predictions
                for shown in (films, WithSwappedSurrounds.of(films))
            )
    elif isinstance(config, Prescored) and len(validation.images):
        predictions = read_validation_scores(study, config)
        if predictions is None:
            log.info(f"{name} has no scores on the validation films, so they fix no threshold.")

    usable = _with_both_classes(validation, study.config.reported_findings)
    auc, swapped_auc = (
        mean_figures(validation, scored, usable)["auc"] if scored and usable else None
        for scored in (predictions, swapped)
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
        weights_sha256=config.identity(hashes, config.behaviour(study.folder)),
        development_sha256=cohort_id(study.paths.development),
        notice=study.config.notice,
    ).save(bundle / MANIFEST_FILE)


def _fix_thresholds(study: StudyFolder, name: str, rule: ThresholdRule) -> None:
    """Apply the study's rule in place of Youden's point. A maker's declared threshold stands."""
    manifest, folder = load_manifest(study, name), study.paths.calibration
    declared = manifest.declared_thresholds
    thresholds = {finding: manifest.thresholds[finding] for finding in declared}
    if rule.calibration:
        films = Cohort.load(folder, study.sources)
    else:
        films = load_development(study).in_splits("validation")
    predictions = (
        Scorer(study, study.paths.bundles / name, name, trust_code=True).score(films).predictions
    )
    undeclared = [finding for finding in study.config.reported_findings if finding not in declared]
    frozen = freeze_thresholds(TestSet.join(films, {name: predictions}, undeclared), rule)
    for row in frozen.dropna(subset="reason").itertuples():
        log.warning(f"{name} gets no threshold for {row.finding}: {row.reason}.")
    thresholds |= as_thresholds(frozen).get(name, {})
    fixed = {
        "thresholds": thresholds,
        "threshold_rule": rule,
        "calibration_sha256": films.id if rule.calibration else None,
    }
    manifest.model_copy(update=fixed).save(study.paths.bundles / name / MANIFEST_FILE)


def _copy(files: Mapping[str, Path], folder: Path) -> None:
    for file, path in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / file)


def _with_both_classes(cohort: Cohort, findings: Sequence[str]) -> list[str]:
    every = TestSet.join(cohort, {}, findings).labelled
    return [cases.finding for cases in every if cases.labelled.has_both_classes]
