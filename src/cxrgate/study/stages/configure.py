"""The first stage: check the settings, the folders and the models, and write the fingerprints."""

import logging

from cxrgate.data.inputs import FILM_SUFFIX
from cxrgate.data.settings import uses_aliases
from cxrgate.errors import InputError
from cxrgate.labeller.records import refuse_unless_labeller
from cxrgate.models.bundle import ReadyModel
from cxrgate.models.config import ModelConfig
from cxrgate.models.imported.preprocessing import try_model
from cxrgate.models.imported.scores import SUFFIXES
from cxrgate.models.ready_made import Runnable
from cxrgate.study.fingerprints import (
    STUDY_INPUTS,
    Export,
    Provenance,
    fingerprint,
    write_fingerprints,
)
from cxrgate.study.loading import StudyFolder
from cxrgate.study.paths import PARAMS
from cxrgate.study.trial import is_started_as_a_trial, lasting_folder
from cxrgate.study.uncommitted import refuse_folders_at_risk

log = logging.getLogger(__name__)


def configure(study: StudyFolder) -> None:
    if is_trial := is_started_as_a_trial():
        refuse_folders_at_risk(lasting_folder(study.folder))
    _refuse_missing_sources(study)
    _refuse_missing_models(study)
    study.compute.check_batches(study.config.batch_sizes)
    _warn_of_settings_that_do_nothing(study)
    _try_new_models(study)
    write_fingerprints(study, STUDY_INPUTS, is_trial=is_trial)


def _refuse_missing_sources(study: StudyFolder) -> None:
    for cohort, config in study.config.cohorts.items():
        source = study.sources[cohort]
        is_there = source.is_dir() or (config.brings_scores and source.is_file())
        if cohort not in study.config.synthetic_cohorts and not is_there:
            raise InputError(
                f"{PARAMS}, cohorts.{cohort}.source: there is no folder {config.source}.\n"
                "Put the cohort's films and tables in that folder, or fetch them with `dvc pull`. "
                "docs/datasets.md says where the public data sets come from."
            )
        if (reports := config.report_source) and reports.labeller:
            refuse_unless_labeller(study.folder / reports.labeller)


def _refuse_missing_models(study: StudyFolder) -> None:
    for model, config in study.config.ready_made.items():
        if config is None:
            continue
        if not config.files(source := study.folder / config.source):
            raise InputError(
                f"{PARAMS}, models.{model}.source: there is no file of a model in {config.source}."
                "\nPut them there, or fetch them with `dvc pull`."
            )
        for cohort in (*study.config.internal_cohorts, *study.config.external_cohorts):
            config.check_for(source, cohort)


def _warn_of_settings_that_do_nothing(study: StudyFolder) -> None:
    if study.config.gates.max_auc_drop is not None and not study.config.internal_cohorts:
        log.warning(
            "Warning: gates.max_auc_drop needs an internal cohort, and without one no model can "
            f"pass. Remove it from {PARAMS}."
        )
    if uses_aliases(study.paths.params):
        log.warning(
            f"Warning: {PARAMS} repeats a block with a YAML alias (*name). `dvc exp run -S` "
            "ignores a change to such a block, or makes it in every copy. Write each out in full."
        )


def _try_new_models(study: StudyFolder) -> None:
    """Run each model that is yet to be exported, so that no fault waits behind a long training."""
    for name, config in study.config.models.items():
        stored, inputs = Provenance.of(study.paths.bundles / name), Export.of(study.config, name)
        if stored and stored.fingerprint == fingerprint(study, inputs).sha256:
            continue
        if isinstance(config, ModelConfig):
            _try_trainable(study, name, config)
        elif isinstance(config, Runnable):
            try:
                log.info(f"{name}: {_try_imported(study, config)}")
            except InputError as error:
                raise InputError(f"models.{name}: {error}") from error


def _try_trainable(study: StudyFolder, model: str, config: ModelConfig) -> None:
    # Here, so that a study that trains nothing needs no torch.
    from cxrgate.models.backbones import dropped_outputs
    from cxrgate.models.network_model import try_network

    findings = len(study.config.training_sets[model].findings)
    parameters = try_network(config.within(study.folder), findings, origin=f"models.{model}")
    kind = " on ".join(filter(None, [config.network.architecture, config.network.backbone]))
    log.info(f"{model}: {kind}, {parameters:,} parameters")
    if config.pretrained and (outputs := dropped_outputs(config.network.within(study.folder))):
        log.warning(
            f"Warning: the backbone of {model} has a head with {outputs} outputs, which is "
            "dropped. A new one is trained, so the result is not the model that was saved.\n"
            "To validate that as it is, use `architecture: python` or `onnx`: see "
            "docs/ready-made.md."
        )


def _try_imported(study: StudyFolder, config: Runnable) -> str:
    from pydicom.misc import is_dicom

    source = study.folder / config.source
    files = config.files(source)
    for file, path in files.items():
        if FILM_SUFFIX.search(file.lower()) or file.lower().endswith(SUFFIXES) or is_dicom(path):
            raise InputError(
                f"{config.source / file} may be a film or a table of patients, and all of that "
                "folder would go into the model's bundle.\nGive the model a folder of its own."
            )
    if len(files) > 1 and not config.is_code:
        log.info(f"All of {config.source} will be published to MLflow: {', '.join(files)}.")
    model = config.open(source if source.is_dir() else source.parent)
    ReadyModel(model, study.config.findings)
    return try_model(model, config, study.folder) or "It runs. No `expected` scores are given."
