"""A study's folder as its stages see it, and what they load from it."""

from collections.abc import Iterable
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.cohort import READS_FILE, Cohort
from cxrgate.data.files import hash_files
from cxrgate.data.predictions import Predictions
from cxrgate.data.settings import read_settings
from cxrgate.data.sheets import LABELS
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.datasets.reader import CohortConfig, list_films
from cxrgate.datasets.screening import BURNED_IN
from cxrgate.errors import InputError
from cxrgate.imaging.framing import Framing
from cxrgate.labeller.config import LabellerConfig
from cxrgate.metrics.validation import ValidationFigures
from cxrgate.migrations.study import drop_retired_keys, needs_upgrade
from cxrgate.models.manifest import Manifest, read_manifest
from cxrgate.runtime.compute import Compute
from cxrgate.study.config import StudyConfig
from cxrgate.study.paths import (
    HEAT_MAPS_FILE,
    PARAMS,
    VALIDATION_FILE,
    VALIDATION_FOLDER,
    LabellerPaths,
    StudyPaths,
)
from cxrgate.training.records import RECORD_FILE, TrainingRecord


class StudyFolder:
    """A study's settings and paths: all that a stage needs. `Study` adds the public methods."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.paths = StudyPaths(self.folder)
        if not self.paths.params.is_file():
            raise InputError(
                f"{folder} is no study: it has no {PARAMS}.\n"
                "Name a study's folder, or start one with `cxrgate init`."
            )
        settings = read_settings(self.paths.params)
        self.needs_upgrade = needs_upgrade(self.folder)
        if self.needs_upgrade:
            drop_retired_keys(settings)
        self.config = StudyConfig.parse(settings, origin=str(self.paths.params))
        self.name: str = self.config.name
        self.compute: Compute = self.config.compute
        self.sources = {name: self.folder / own.source for name, own in self.config.cohorts.items()}


class LabellerFolder:
    """A report labeller's settings and paths."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.paths = LabellerPaths(self.folder)
        self.config = LabellerConfig.load(self.paths.params)


def load_held_out(study: StudyFolder, cohort: str) -> Cohort:
    return Cohort.load(study.paths.held_out / cohort, study.sources)


def films_on_show(study: StudyFolder, cohort: Cohort) -> pd.DataFrame:
    """Keep no film of a private cohort unless it opts in, and none with burned-in text."""
    films = cohort.images[cohort.images["cohort"].isin(study.config.cohorts_on_show)]
    if BURNED_IN in films:
        films = films[films[BURNED_IN].str.lower().map(LABELS) != 1]
    return films


def load_development(study: StudyFolder) -> Cohort:
    return Cohort.load(study.paths.development, study.sources)


def load_films(study: StudyFolder, cohort: Cohort, size: Framing | int) -> ImageDataset:
    return ImageDataset.packed(cohort, PixelStore(study.paths.cache), size)


def load_training_films(study: StudyFolder, name: str) -> ImageDataset:
    """Give the train and validation films that this model may see."""
    seen = study.config.training_sets[name].of(load_development(study))
    return load_films(study, seen, study.config.networks[name].size)


def load_validation(study: StudyFolder, model: str) -> ValidationFigures | None:
    path = study.paths.predictions / model / VALIDATION_FOLDER / VALIDATION_FILE
    return ValidationFigures.load(path) if path.is_file() else None


def candidates(study: StudyFolder) -> list[str]:
    """Name the models that go on to held-out films: all but those with no skill in validation."""
    figures = {model: load_validation(study, model) for model in study.config.model_names}
    return [model for model, own in figures.items() if not (own and own.has_no_skill)]


def load_predictions(study: StudyFolder, cohort: str) -> dict[str, Predictions]:
    """Give every candidate's predictions on a held-out cohort."""
    folder = study.paths.predictions
    return {model: Predictions.load(folder / model / cohort) for model in candidates(study)}


def load_heat_maps(study: StudyFolder, model: str, cohort: str) -> NDArray[np.float16] | None:
    maps = study.paths.predictions / model / cohort / HEAT_MAPS_FILE
    return np.load(maps, mmap_mode="r") if maps.exists() else None


def load_output(study: StudyFolder, model: str) -> dict[str, Predictions]:
    """Give a model's predictions on each held-out cohort, with the audit's transplants."""
    folder = study.paths.predictions / model
    return {cohort: Predictions.load(folder / cohort) for cohort in study.config.test_cohorts}


def load_test_sets(study: StudyFolder, models: Iterable[str]) -> list[TestSet]:
    """Join each held-out cohort with these models' output, on every finding that it labels."""
    outputs = {model: load_output(study, model) for model in models}
    test_sets = []
    for name in study.config.test_cohorts:
        cohort = load_held_out(study, name)
        findings = TestSet.join(cohort, {}, study.config.reported_findings).findings
        predictions = {model: output[name] for model, output in outputs.items()}
        test_set = TestSet.join(cohort, predictions, findings, name=name)
        test_sets.append(test_set.at_prevalence(study.config.prevalence))
    return test_sets


def load_training_record(study: StudyFolder, model: str) -> TrainingRecord | None:
    """Give None for an imported model."""
    if not study.config.models[model].is_trained:
        return None
    return TrainingRecord.load(study.paths.bundles / model / RECORD_FILE)


def cohort_id(folder: Path) -> str:
    """Give the `Cohort.id` of the tables in a folder, without reading the same ones twice."""
    return _cohort_id(folder, hash_files([*Cohort.files(folder), *folder.glob(READS_FILE)]))


@lru_cache
def _cohort_id(folder: Path, bytes_sha256: str) -> str:
    return Cohort.load(folder).id


def load_manifest(study: StudyFolder, model: str) -> Manifest:
    return read_manifest(study.paths.bundles / model)


def cohort_to_read(study: StudyFolder, name: str) -> CohortConfig:
    """Go without films where there are none, and no model needs any."""
    config = study.config.cohorts[name].within(study.folder)
    if config.films is None and not study.config.needs_films and not list_films(config.source):
        return config.model_copy(update={"films": False})
    return config
