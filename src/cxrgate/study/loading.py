"""What several stages load from a study's folder."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.sheets import LABELS
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.datasets.reader import CohortConfig, list_films
from cxrgate.datasets.screening import BURNED_IN
from cxrgate.errors import InputError
from cxrgate.models.manifest import Manifest, read_manifest
from cxrgate.runtime.compute import Compute
from cxrgate.study.config import StudyConfig
from cxrgate.study.paths import HEAT_MAPS_FILE, PARAMS, StudyPaths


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
        self.config = StudyConfig.load(self.paths.params)

        # These say where work is done and recorded. They shape no result, so a stage that reads
        # them here, and not from `config`, is not rerun when they change.
        self.name: str = self.config.name
        self.compute: Compute = self.config.compute
        self.sources = {name: self.folder / one.source for name, one in self.config.cohorts.items()}
        self.run_notice = self.config.notice
        self.cached_sizes = self.config.input_sizes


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


def load_films(study: StudyFolder, cohort: Cohort, size: int) -> ImageDataset:
    return ImageDataset.packed(cohort, PixelStore(study.paths.cache), size)


def load_training_films(study: StudyFolder, name: str) -> ImageDataset:
    """Give the train and validation films that this model may see."""
    seen = study.config.training_sets[name].of(load_development(study))
    return load_films(study, seen, study.config.networks[name].size)


def load_predictions(study: StudyFolder, cohort: str) -> dict[str, Predictions]:
    """Give every model's predictions on a held-out cohort."""
    folder = study.paths.predictions
    return {model: Predictions.load(folder / model / cohort) for model in study.config.model_names}


def load_heat_maps(study: StudyFolder, model: str, cohort: str) -> NDArray[np.float16] | None:
    maps = study.paths.predictions / model / cohort / HEAT_MAPS_FILE
    return np.load(maps, mmap_mode="r") if maps.exists() else None


def bundle_of(study: StudyFolder, name: str) -> Path:
    """Locate a model's bundle, for a stage that will run it."""
    # Reading the architecture here puts its code into that stage's fingerprint.
    wanted = study.config.ready_made[name] or study.config.networks[name]
    sealed = load_manifest(study, name).settings
    # A ready-made model's code may be run, so it must be the very one that params.yaml names.
    is_stale = not sealed.is_trained and sealed != wanted
    if is_stale or sealed.architecture != wanted.architecture:
        raise InputError(f"{name} was sealed with other settings. Run `dvc repro`.")
    return study.paths.bundles / name


def load_manifest(study: StudyFolder, model: str) -> Manifest:
    return read_manifest(study.paths.bundles / model)


def cohort_to_read(study: StudyFolder, name: str) -> CohortConfig:
    """Go without films where there are none, and no model needs any."""
    config = study.config.cohorts[name].within(study.folder)
    if config.films is None and not study.config.needs_films and not list_films(config.source):
        return config.model_copy(update={"films": False})
    return config
