"""Train one model with its tuned recipe, streaming curves to MLflow, or resume doing so."""

import logging

from cxrgate.data.files import hash_file
from cxrgate.models.manifest import WEIGHTS_FILE
from cxrgate.models.network_model import save_weights
from cxrgate.registry.runs import LiveRun, RunInfo
from cxrgate.runtime import ranks
from cxrgate.study.api import Study
from cxrgate.study.lineage import trace_lineage
from cxrgate.study.loading import (
    load_training_films,
)
from cxrgate.study.paths import write_none
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run, explaining_divergence
from cxrgate.training.module import Checkpoint
from cxrgate.training.records import RECORD_FILE, TrainingRecord, TuningRecord

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    if study.config.ready_made[name]:
        write_none(study.paths.training / name, "This model is ready-made, and is not trained.")
        return
    paths, films = study.paths, load_training_films(study, name)
    tuning = TuningRecord.load(paths.tuning / f"{name}.json")
    lineage, key = trace_lineage(study, name, __name__, films.cohort, tuning)
    seconds = 60 * study.compute.checkpoint_minutes
    checkpoint = Checkpoint(paths.checkpoints / f"{name}.pt", key, seconds)
    info = None
    if ranks.is_first():
        info = RunInfo.of(name, lineage, study.run_notice)
        log.info(f"{name}: training on {lineage.hardware}")

    with LiveRun(study.name, study.folder, info) as live, explaining_divergence(f"models.{name}"):
        fitted = fit(
            lineage.config.within(study.folder),
            films,
            lineage.findings,
            lineage.seed,
            Run(name, study.device, live.log, checkpoint),
        )
        if ranks.is_first():
            weights = paths.training / name / WEIGHTS_FILE
            save_weights(fitted.network, weights)
            record = TrainingRecord(
                lineage=lineage,
                curves=fitted.curves,
                best_step=fitted.step,
                weights_sha256=hash_file(weights),
            )
            record.save(weights.with_name(RECORD_FILE))
            live.finish(record)
            checkpoint.discard()
