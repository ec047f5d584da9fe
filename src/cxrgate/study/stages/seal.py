"""Fix one model's thresholds before any test film is seen, and write its bundle."""

import shutil

from cxrgate.models.manifest import FILES
from cxrgate.study.api import Study
from cxrgate.study.loading import load_training_films
from cxrgate.study.ready_made import seal_ready_made
from cxrgate.study.thresholds import fix_thresholds
from cxrgate.training.export import export_bundle


def run(study: Study, name: str) -> None:
    if ready_made := study.config.ready_made[name]:
        seal_ready_made(study, name, ready_made)
    else:
        _seal_trained(study, name)
    if rule := study.config.thresholds:
        fix_thresholds(study, name, rule)


def _seal_trained(study: Study, name: str) -> None:
    # Left by a ready-made model of the same name, it would count as part of this bundle.
    shutil.rmtree(study.paths.bundles / name / FILES, ignore_errors=True)
    export_bundle(
        study.paths.training / name,
        load_training_films(study, name),
        study.paths.bundles / name,
        merged=study.config.merged_findings,
        notice=study.config.notice,
        device=study.device,
        study=study.folder,
    )
