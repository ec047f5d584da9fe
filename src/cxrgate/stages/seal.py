"""Fix one model's thresholds on validation data, and write its bundle."""

from cxrgate.study.api import Study
from cxrgate.study.loading import load_training_films
from cxrgate.training.seal import seal_bundle


def run(study: Study, name: str) -> None:
    seal_bundle(
        study.paths.training / name,
        load_training_films(study, name),
        study.paths.bundles / name,
        merged=study.config.merged_findings,
        notice=study.config.notice,
        device=study.device,
        study=study.folder,
    )
