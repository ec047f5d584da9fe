"""Draw one synthetic hospital, which stands in for an export."""

from cxrgate.datasets.phantoms import write_hospital
from cxrgate.study.api import Study


def run(study: Study, name: str) -> None:
    folder = study.paths.raw / name
    write_hospital(folder, name, study.config.phantoms[name], seed=study.config.seed)
