"""Tune and train one of a study's models. Either takes up work that was cut off."""

import logging

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file, hash_text
from cxrgate.models.backbones import with_backbone_definition
from cxrgate.models.manifest import WEIGHTS_FILE
from cxrgate.models.network_model import save_weights
from cxrgate.registry.runs import LiveRun, RunInfo
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import choose_device
from cxrgate.study.fingerprints import Training, fingerprint, training_folder
from cxrgate.study.loading import StudyFolder, cohort_id, load_training_films
from cxrgate.study.scoring import refuse_unmatched_scores
from cxrgate.training.environment import describe_environment
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run, explaining_divergence
from cxrgate.training.module import Checkpoint
from cxrgate.training.records import RECORD_FILE, Lineage, TrainingRecord, TuningRecord
from cxrgate.training.tuning import open_search, open_storage, tune

log = logging.getLogger(__name__)


def search(study: StudyFolder, name: str) -> TuningRecord:
    """Run tuning trials until all are done. Any number of processes may do so at once."""
    # A vendor's table may have changed since `split` looked at it.
    refuse_unmatched_scores(study)
    record = TuningRecord(trials=[])
    if not study.config.trained_models[name].is_tuned:
        return record
    films = load_training_films(study, name)
    lineage = _lineage(study, name, films.cohort, record)
    title = f"{study.name}-{name}-{training_folder(study, name).name[:16]}"
    trials = open_search(open_storage(study.paths.journals / f"{title}.journal"), title)
    config, run = (
        lineage.config.within(study.folder),
        Run(name, choose_device(study.compute.device)),
    )
    record = tune(trials, config, films, lineage.findings, lineage.seed, run)
    if record.winner:
        log.info(f"Trial {record.winner.number} wins, and its settings replace the recipe's.")
    return record


def train(study: StudyFolder, name: str, tuning: TuningRecord) -> None:
    """Train with the tuned recipe into `training_folder`, streaming the curves to MLflow."""
    films, folder = load_training_films(study, name), training_folder(study, name)
    lineage = _lineage(study, name, films.cohort, tuning)
    key, seconds = hash_text(lineage.key + folder.name), 60 * study.compute.checkpoint_minutes
    checkpoint = Checkpoint(study.paths.checkpoints / f"{name}.pt", key, seconds)
    info = None
    if ranks.is_first():
        info = RunInfo.of(name, lineage, study.config.notice)
        log.info(f"{name}: training on {lineage.hardware}")

    with LiveRun(study.name, study.folder, info) as live, explaining_divergence(f"models.{name}"):
        fitted = fit(
            lineage.config.within(study.folder),
            films,
            lineage.findings,
            lineage.seed,
            Run(name, choose_device(study.compute.device), live.log, checkpoint),
        )
        if ranks.is_first():
            weights = folder / WEIGHTS_FILE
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


def _lineage(study: StudyFolder, name: str, seen: Cohort, tuning: TuningRecord) -> Lineage:
    settings = Training.of(study.config, name)
    findings = settings.films.findings
    written = tuning.applied_to(settings.model)
    config = written.fitted_to(seen, findings)
    network = with_backbone_definition(config.network, study.folder)
    environment = describe_environment(
        config.recipe,
        choose_device(study.compute.device),
        study.folder,
        code=fingerprint(study, settings).code,
        data=cohort_id(study.paths.development),
    )
    return Lineage(
        **dict(environment),
        config=config.model_copy(update={"network": network}),
        findings=findings,
        seed=settings.seed,
        tuning=tuning,
        written=written,
    )
