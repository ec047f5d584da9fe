"""Check params.yaml and the sources, and write each stage's fingerprint."""

from cxrgate.data.sheets import file_of
from cxrgate.errors import InputError
from cxrgate.study.labeller import LabellerStudy
from cxrgate.study.paths import PARAMS
from cxrgate.study.stages import LABELLER_STAGES
from cxrgate.study.stages.fingerprint_files import (
    fingerprints_of,
    first_release_labeller_groups,
    write_fingerprints,
)


def run(study: LabellerStudy) -> None:
    for path in study.config.input_files:
        if not file_of(study.folder / path).is_file():
            raise InputError(
                f"{PARAMS} names {path}, and there is no such file.\n"
                "Put it there, or fetch it with `dvc pull`. docs/reports.md lists the formats."
            )
    fingerprints = fingerprints_of(study, LABELLER_STAGES)
    write_fingerprints(study.paths, fingerprints, first_release_labeller_groups(fingerprints))
