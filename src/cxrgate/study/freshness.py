"""What a verdict rests on, and the refusal of evidence from other films or weights."""

from pathlib import Path

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.predictions import Origin
from cxrgate.errors import InputError
from cxrgate.metrics.thresholds import ThresholdRule, cited
from cxrgate.metrics.validation import ValidationFigures
from cxrgate.migrations import study as earlier
from cxrgate.models.manifest import bundle_hash
from cxrgate.models.ready_made import ReadyMade
from cxrgate.study.fingerprints import Ingest, fingerprint
from cxrgate.study.loading import StudyFolder, cohort_id, load_manifest, load_validation
from cxrgate.study.paths import ORIGIN_FILE, PARAMS


def stale(what: str) -> InputError:
    return InputError(f"{what}, so the evidence is stale.\nRun `dvc repro` to bring it up to date.")


def current_data(study: StudyFolder) -> dict[str, str]:
    """Hash the data that a verdict on any bundle rests on: each cohort's tables and facts."""
    hashes = {"development": cohort_id(study.paths.development)}
    for name in study.config.test_cohorts:
        own = cohort_id(folder := study.paths.held_out / name)
        facts = Cohort.load_facts(folder).model_dump_json(exclude_defaults=True)
        hashes[f"cohort.{name}"] = hash_text(own + facts)
    return hashes | cited(study.config.prevalence)


def current_subject(study: StudyFolder, model: str) -> dict[str, str]:
    """Hash all that a verdict on this model rests on. Raise InputError if any link is stale."""
    paths = study.paths
    if model not in study.config.model_names:
        raise stale(f"{model} is no longer in {PARAMS}")
    manifest = load_manifest(study, model)
    if not is_current_development(study, manifest.development_sha256):
        raise stale(f"{model} was trained on other films than today's")
    if not is_current_calibration(study, manifest.calibration_sha256):
        raise stale(f"The thresholds of {model} were not fixed on today's calibration films")
    validation = current_validation(study, model)
    for cohort in () if validation and validation.has_no_skill else study.config.test_cohorts:
        if not (folder := paths.predictions / model / cohort).is_dir():
            raise stale(f"{model} has not been run on {cohort}")
        stored, now = Origin.load(folder / ORIGIN_FILE), current_origin(study, model, cohort)
        is_alike = (stored.bundle, stored.tables) == (now.bundle, now.tables)
        if not (is_alike and _is_id_of(study, paths.held_out / cohort, stored.cohort)):
            raise stale(f"{paths.relative(folder)} does not come from today's weights and films")
    return {"bundle": bundle_hash(paths.bundles / model), **current_data(study)}


def current_validation(study: StudyFolder, model: str) -> ValidationFigures | None:
    """Give a model's validation figures, if it has any. Raise InputError if they are stale."""
    figures = load_validation(study, model)
    if figures and figures.bundle != bundle_hash(study.paths.bundles / model):
        raise stale(f"The validation figures of {model} do not come from today's weights")
    return figures


def current_basis(study: StudyFolder, model: str) -> str:
    return study.config.gates.basis(current_subject(study, model))


def is_todays_basis(study: StudyFolder, bundle_sha256: str, basis: str) -> bool:
    """Tell whether a verdict on this bundle, of any release, was on today's data and policy."""
    policy, cohorts = study.config.gates, study.config.test_cohorts
    if study.needs_upgrade:
        # Today's defaults apply from the upgrade on.
        written = policy.model_dump(mode="json", exclude_unset=True)
        return basis == earlier.basis_of(study.folder, bundle_sha256, cohorts, written)
    return basis == policy.basis({"bundle": bundle_sha256, **current_data(study)})


def current_origin(study: StudyFolder, model: str, cohort: str) -> Origin:
    """Tie a model's predictions on a cohort to today's bundle and films."""
    return Origin.of(
        study.paths.predictions / model / cohort,
        bundle=bundle_hash(study.paths.bundles / model),
        cohort=cohort_id(study.paths.held_out / cohort),
    )


def is_current_development(study: StudyFolder, cited: str) -> bool:
    """Tell whether a bundle's `development_sha256`, of any release, means today's films."""
    return _is_id_of(study, study.paths.development, cited)


def is_current_calibration(study: StudyFolder, cited: str | None) -> bool:
    """Tell the same of its `calibration_sha256`, which is None if no such films were set aside."""
    if cited is None or study.config.calibration_films is None:
        return cited is None and study.config.calibration_films is None
    folder = study.folder / earlier.CALIBRATION if study.needs_upgrade else study.paths.calibration
    return folder.is_dir() and _is_id_of(study, folder, cited)


def _is_id_of(study: StudyFolder, folder: Path, cited: str) -> bool:
    own = cohort_id(folder)
    return cited == own or earlier.is_former_id(cited, study.folder, folder, own)


def is_exported_as_set(study: StudyFolder, model: str) -> bool:
    """Tell whether a bundle has today's rule for thresholds, and its maker's files and claims."""
    manifest, config = load_manifest(study, model), study.config.models[model]
    if manifest.threshold_rule != (study.config.thresholds or ThresholdRule()):
        return False
    if isinstance(config, ReadyMade):
        is_alike = manifest.settings == config
        return is_alike and config.identity_in(study.folder) == manifest.weights_sha256
    return manifest.is_trained and manifest.pretrained_on == config.pretrained_on


def has_the_same_reports(study: StudyFolder, cohort: str) -> bool:
    """Tell whether a cohort's reports and labeller are those that the last run saw."""
    if study.config.report_sources[cohort] is None:
        return True
    if study.needs_upgrade:
        raise InputError(earlier.UPGRADE)
    then = (study.paths.fingerprints / "ingest" / cohort).read_text()
    return fingerprint(study, Ingest.of(study.config, cohort)).files in then.split()
