"""Remember the scores of a model that cannot be run again from its bundle, in case it is champion.

They name films, so they stay in the study's cache and never reach the registry.
"""

import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cxrgate.data.findings import can_supply
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import KEY, load_table, save_table
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.models.manifest import Manifest
from cxrgate.study.loading import StudyFolder, load_held_out, load_manifest

MODEL, FILMS_FILE = "bundle", "films.parquet"
FILM = ["image_id", "sha256"]


def keep_scores(study: StudyFolder) -> None:
    """Lay each model's out as `outputs` is, with `MODEL` for its name."""
    paths = study.paths
    for model in study.config.model_names:
        if (manifest := load_manifest(study, model)).can_be_served:
            continue
        folder = _folder(study, manifest.weights_sha256)
        for cohort in study.config.test_cohorts:
            kept = _replace(_predictions_in(folder, cohort), paths.predictions / model / cohort)
            save_table(load_held_out(study, cohort).images[FILM], kept / FILMS_FILE)
        _replace(folder / "audits" / MODEL, paths.audits / model)


def scores_kept_for(study: StudyFolder, manifest: Manifest) -> Path | None:
    """Give a folder with its scores on all of today's films.

    When a cohort grows, a vendor's file does too, and so has another hash. A model of the study's
    that agrees with this one on every film that they share is taken for it.
    """
    own = manifest.weights_sha256
    present = [load_manifest(study, model).weights_sha256 for model in study.config.model_names]
    for weights in (own, *present):
        folder = _folder(study, weights)
        if _covers(study, folder, manifest) and (
            weights == own or score_alike(study, own, weights)
        ):
            return folder
    return None


def _covers(study: StudyFolder, folder: Path, manifest: Manifest) -> bool:
    findings = [one for one in study.config.gates.findings if can_supply(one, manifest.findings)]
    with suppress(FileNotFoundError, InputError):
        for cohort in study.config.test_cohorts:
            tables, kept = load_held_out(study, cohort), _predictions_in(folder, cohort)
            if len(tables.images[FILM].merge(load_table(kept / FILMS_FILE))) < len(tables.images):
                return False
            # It raises if a labelled film has no score.
            TestSet.join(tables, {MODEL: Predictions.load(kept)}, findings)
        return True
    return False


def score_alike(study: StudyFolder, *weights: str) -> bool:
    """Whether two models' kept scores are equal on every film that they share."""
    shared = []
    for cohort in study.config.test_cohorts:
        with suppress(FileNotFoundError):
            ours, theirs = (
                Predictions.load(_predictions_in(_folder(study, one), cohort)) for one in weights
            )
            shared.append(ours.scores.merge(theirs.scores, on=KEY))
    if not any(map(len, shared)):
        return False
    both = pd.concat(shared)
    return both["score_x"].equals(both["score_y"])


def _folder(study: StudyFolder, weights: str) -> Path:
    return study.paths.kept_scores / weights[:32]


def _predictions_in(folder: Path, cohort: str) -> Path:
    return folder / "predictions" / MODEL / cohort


def _replace(folder: Path, by: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    # Not with their modes, since DVC may have made them read-only.
    return shutil.copytree(by, folder, copy_function=shutil.copyfile)
