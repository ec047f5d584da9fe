"""Check params.yaml and the cohorts' folders, and write each stage's fingerprint."""

import logging

from cxrgate.config.section import read_settings, uses_aliases
from cxrgate.errors import InputError
from cxrgate.labeller.model.manifest import refuse_unless_labeller
from cxrgate.stages import STAGES
from cxrgate.stages.fingerprint_files import (
    fingerprints_of,
    first_release_groups,
    write_fingerprints,
)
from cxrgate.study.api import Study
from cxrgate.study.paths import PARAMS

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    _refuse_missing_sources(study)
    _warn_of_settings_that_do_nothing(study)
    fingerprints = fingerprints_of(study, STAGES)
    write_fingerprints(study.paths, fingerprints, first_release_groups(fingerprints))


def _refuse_missing_sources(study: Study) -> None:
    for cohort, config in study.config.cohorts.items():
        if cohort not in study.config.synthetic_cohorts and not study.sources[cohort].is_dir():
            raise InputError(
                f"{PARAMS}, cohorts.{cohort}.source: there is no folder {config.source}.\n"
                "Put the cohort's films and tables in that folder, or fetch them with `dvc pull`. "
                "docs/datasets.md says where the public data sets come from."
            )
        if (reports := config.report_source) and reports.labeller:
            refuse_unless_labeller(study.folder / reports.labeller)


def _warn_of_settings_that_do_nothing(study: Study) -> None:
    written = read_settings(study.paths.params)["models"]
    for (model, config), own in zip(study.config.models.items(), written.values(), strict=True):
        used = config.model_dump()
        unused = sorted(own.keys() - used.keys())
        unused += [f"recipe.{key}" for key in own["recipe"] if key not in used["recipe"]]
        if unused:
            log.warning(
                f"Warning: {config.network.architecture} does not use {', '.join(unused)}. "
                f"They are left out; remove them from models.{model} in {PARAMS}."
            )
    if uses_aliases(study.paths.params):
        log.warning(
            f"Warning: {PARAMS} repeats a block with a YAML alias (*name). `dvc exp run -S` "
            "ignores a change to such a block, or makes it in every copy. Write each out in full."
        )
