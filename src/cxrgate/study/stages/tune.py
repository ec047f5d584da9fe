"""Search one model's settings. Any number of processes may run this at once."""

import logging

from cxrgate.study.api import Study
from cxrgate.study.lineage import trace_lineage
from cxrgate.study.loading import (
    load_training_films,
)
from cxrgate.training.loop import Run
from cxrgate.training.records import TuningRecord
from cxrgate.training.tuning import open_search, open_storage, tune

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    record = TuningRecord(trials=[])
    if not study.config.ready_made[name] and study.config.trained_models[name].is_tuned:
        films = load_training_films(study, name)
        lineage, key = trace_lineage(study, name, __name__, films.cohort, record)
        title = f"{study.name}-{name}-{key[:16]}"
        search = open_search(open_storage(study.paths.journals / f"{title}.journal"), title)
        config = lineage.config.within(study.folder)
        record = tune(
            search, config, films, lineage.findings, lineage.seed, Run(name, study.device)
        )
    record.save(study.paths.tuning / f"{name}.json")
    if record.winner:
        log.info(f"Trial {record.winner.number} wins, and its settings replace the recipe's.")
