"""Train a recipe without each internal hospital in turn, and test it on that hospital's films.

Only development films are used: the training and validation films of the one that is left out.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.identity import hospital_key, hospitals_of
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import load_table, save_table
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.datasets.split import check_trainable
from cxrgate.errors import InputError
from cxrgate.metrics.validation import Interval, has_enough_patients, mean_auc
from cxrgate.models.network_model import NetworkModel
from cxrgate.models.predict import predict_among_ranks
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import choose_device
from cxrgate.study.fingerprints import training_folder
from cxrgate.study.loading import StudyFolder, load_training_films, load_training_record
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run, explaining_divergence
from cxrgate.training.module import Checkpoint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fold:
    hospital: str
    left_out: Cohort
    others: Cohort
    """No film of that hospital's, and none of its patients'."""


def aucs_left_out(study: StudyFolder, name: str) -> dict[str, Interval]:
    """Give the mean AUC at each of the largest internal hospitals, trained without it."""
    config, films = study.config, load_training_films(study, name)
    aucs: dict[str, Interval] = {}
    for fold in folds_of(films.cohort, config.internal_cohorts, config.findings):
        if len(aucs) == config.hospitals_left_out:
            break
        try:
            scores = _scores_without(study, name, films, fold)
        except InputError as error:
            why = str(error).partition("\n")[0]
            log.warning(f"Warning: {name} cannot be trained without {fold.hospital}. {why}")
            continue
        test_set = TestSet.join(fold.left_out, {name: scores}, config.findings)
        aucs[fold.hospital] = Interval.of(mean_auc(test_set, name))
    return aucs


def folds_of(development: Cohort, internal: list[str], findings: list[str]) -> Iterator[Fold]:
    """Leave out each internal hospital that has enough patients, from the largest down.

    A cohort that names no hospital counts as one.
    """
    images = development.images
    names = hospitals_of(images)
    names = names.mask(names == "", images["cohort"])
    keys = names.map({own: hospital_key(own) for own in names.unique()})
    is_internal = images["cohort"].isin(internal)
    sizes = keys[is_internal].value_counts().sort_index()
    for key in sizes.sort_values(ascending=False, kind="stable").index if len(sizes) > 1 else ():
        is_own = keys == key
        left_out = development.subset(images["image_id"][is_own & is_internal])
        if has_enough_patients(TestSet.join(left_out, {}, findings)):
            is_seen = images["patient_id"].isin(images["patient_id"][is_own])
            others = development.subset(images["image_id"][~is_seen])
            yield Fold(names[is_own].iloc[0], left_out, others)


def _scores_without(study: StudyFolder, name: str, films: ImageDataset, fold: Fold) -> Predictions:
    """Train with the settings that the model's own tuning chose, unless that has been done."""
    folder = training_folder(study, name)
    key = hash_text(folder.name + fold.others.id + fold.left_out.id)
    if (kept := folder / "left_out" / f"{key[:32]}.parquet").is_file():
        return Predictions(load_table(kept))
    seen, record = study.config.training_sets[name], load_training_record(study, name)
    assert record is not None
    check_trainable(
        fold.others, study.config.findings, needs_boxes=seen.needs_boxes, learned=seen.findings
    )
    config = record.lineage.tuning.applied_to(study.config.trained_models[name])
    seconds = 60 * study.compute.checkpoint_minutes
    checkpoint = Checkpoint(study.paths.checkpoints / f"{name}.left_out.pt", key, seconds)
    device = choose_device(study.compute.device)
    with explaining_divergence(f"models.{name}"):
        fitted = fit(
            config.fitted_to(fold.others, seen.findings).within(study.folder),
            replace(films, cohort=fold.others),
            seen.findings,
            study.config.seeds[name],
            Run(f"{name} without {fold.hospital}", device, checkpoint=checkpoint),
        )
    model = NetworkModel(fitted.network, seen.findings, localise=False)
    scores = predict_among_ranks(model, replace(films, cohort=fold.left_out)).predictions.scores
    if ranks.is_first():
        save_table(scores, kept)
        checkpoint.discard()
    return Predictions(scores)
