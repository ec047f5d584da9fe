"""Check params.yaml and the cohorts' folders, and write each stage's fingerprint."""

import logging

from cxrgate.data.settings import uses_aliases
from cxrgate.errors import InputError
from cxrgate.labeller.records import refuse_unless_labeller
from cxrgate.study.api import Study
from cxrgate.study.paths import PARAMS
from cxrgate.study.stages import STAGES
from cxrgate.study.stages.fingerprint_files import (
    fingerprints_of,
    first_release_groups,
    write_fingerprints,
)

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    _refuse_missing_sources(study)
    _refuse_missing_models(study)
    study.compute.check_batches(study.config.batch_sizes)
    _warn_of_settings_that_do_nothing(study)
    fingerprints = fingerprints_of(study, STAGES)
    write_fingerprints(study.paths, fingerprints, first_release_groups(fingerprints))


def _refuse_missing_sources(study: Study) -> None:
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


def _refuse_missing_models(study: Study) -> None:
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


def _warn_of_settings_that_do_nothing(study: Study) -> None:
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
