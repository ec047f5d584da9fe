"""Decode whichever of one cohort's films the store lacks at a model's input size."""

import json
import logging

from cxrgate.data.cohort import Cohort
from cxrgate.datasets.pixels import PixelStore, pack_or_refuse, source_files
from cxrgate.study.api import Study

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    paths, sizes = study.paths, study.config.input_sizes
    cohort = Cohort.load(paths.cohorts / name, study.sources[name])
    files = source_files(cohort)
    decoded = pack_or_refuse(PixelStore(paths.cache), files, sizes)
    paths.packing.mkdir(parents=True, exist_ok=True)
    report = json.dumps({"films": len(cohort.images), "sizes": sizes})
    (paths.packing / f"{name}.json").write_text(report + "\n")
    log.info(f"Decoded {decoded:,} films; {len(files) - decoded:,} were packed already.")
