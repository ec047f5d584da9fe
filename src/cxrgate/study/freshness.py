"""Refuse evidence on a model if any link from its weights to its predictions is stale."""

from pathlib import Path

from cxrgate.data.counts import Flow
from cxrgate.data.predictions import Origin
from cxrgate.errors import InputError
from cxrgate.gates.verdict import Verdict
from cxrgate.metrics.thresholds import ThresholdRule
from cxrgate.migrations.cohort import parquet_hash
from cxrgate.models.manifest import bundle_hash
from cxrgate.models.ready_made import ReadyMade
from cxrgate.study.loading import StudyFolder, load_manifest
from cxrgate.study.paths import ORIGIN_FILE, PARAMS


def stale(what: str) -> InputError:
    return InputError(f"{what}, so the evidence is stale.\nRun `dvc repro` to bring it up to date.")


def current_subject(study: StudyFolder, model: str) -> dict[str, str]:
    """Hash all that a verdict on this model rests on."""
    paths = study.paths
    if model not in study.config.model_names:
        raise stale(f"{model} is no longer in {PARAMS}")
    if load_manifest(study, model).development_sha256 != parquet_hash(paths.development):
        raise stale(f"{model} was trained on other films than today's")
    fixed_on = load_manifest(study, model).calibration_sha256
    if fixed_on != (study.config.calibration_films and parquet_hash(paths.calibration)):
        raise InputError(
            f"The thresholds of {model} were not fixed on today's calibration films.\n"
            f"Run `dvc repro --force --single-item seal@{model}`, and then `dvc repro`."
        )
    folders = {paths.predictions / model / cohort: cohort for cohort in study.config.test_cohorts}
    if not study.config.gates.shortcuts_waiver:
        folders[paths.audits / model] = study.config.audited_cohort
    for folder, cohort in folders.items():
        if not folder.is_dir():
            raise stale(f"{model} has not been run on {cohort}")
        if Origin.load(folder / ORIGIN_FILE) != current_origin(study, model, cohort, folder):
            raise stale(f"{paths.relative(folder)} does not come from today's weights and films")
    return {"bundle": bundle_hash(paths.bundles / model), **current_data(study)}


def is_sealed_as_set(study: StudyFolder, model: str) -> bool:
    """Whether the bundle has today's word on its origin and thresholds, and a vendor's files."""
    manifest, config = load_manifest(study, model), study.config.models[model]
    if manifest.threshold_rule != (study.config.thresholds or ThresholdRule()):
        return False
    if isinstance(config, ReadyMade):
        is_alike = manifest.settings == config
        return is_alike and config.identity_in(study.folder) == manifest.weights_sha256
    return manifest.is_trained and manifest.pretrained_on == config.pretrained_on


def current_data(study: StudyFolder) -> dict[str, str]:
    """Hash all that a verdict on any bundle rests on."""
    return {
        "development": parquet_hash(study.paths.development),
        "flow": Flow.load(study.paths.flow).evidence_hash,
        **{
            f"cohort.{cohort}": parquet_hash(study.paths.held_out / cohort)
            for cohort in study.config.test_cohorts
        },
    }


def current_origin(study: StudyFolder, model: str, cohort: str, folder: Path) -> Origin:
    """Tie the tables in a folder to today's bundle and held-out cohort."""
    return Origin.of(
        folder,
        bundle=bundle_hash(study.paths.bundles / model),
        cohort=parquet_hash(study.paths.held_out / cohort),
    )


def current_basis(study: StudyFolder, model: str) -> str:
    return study.config.gates.basis(current_subject(study, model))


def load_gate_verdict(study: StudyFolder, model: str) -> Verdict:
    verdict = Verdict.load(study.paths.gates / f"{model}.json")
    if verdict.basis != current_basis(study, model):
        raise stale(f"The weights, data or policy have changed since {model} was judged")
    return verdict
