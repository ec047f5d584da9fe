"""Short trainings on the NIH sample, with a shortcut planted on most of one finding's films."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.planting import Films, Nih, carriers, load_nih, planted
from cxrgate import stats
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.metrics.seeds import MOST_GROUPS
from cxrgate.models.config import ModelConfig
from cxrgate.models.network_model import NetworkModel, load_network, save_weights
from cxrgate.models.predict import predict_dataset
from cxrgate.runtime.hardware import choose_device
from cxrgate.stats.estimates import BoolArray, FloatArray
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run

CACHE = Path(__file__).parents[1] / ".cache/planted_runs"
SIZE, FINDING, AGREEMENT = 96, "effusion", 0.9
NOTHING = "nothing"
AUGMENTATION = {"rotation_degrees": 5, "shift": 0.06, "zoom": 0.12, "intensity": 0.25}

logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)


def shown(figure: stats.Estimate) -> str:
    return f"{figure.value:.3f} [{figure.low:.3f}, {figure.high:.3f}]"


def cached(name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """Delete the cache's folder after a change to the code."""
    if not (path := CACHE / f"{name}.npy").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


class InMemory(dict[str, Films]):
    """Stands in for a pixel store."""

    def read(self, key: str, size: int) -> Films:
        return self[key]


@dataclass(frozen=True)
class Planted:
    """The sample with one kind of shortcut, at full strength, and the split to judge a model on."""

    nih: Nih
    kind: str
    split: str
    training_films: int | None = None
    """So many of the train split's, drawn by lot. By default, all."""

    @classmethod
    def load(cls, folder: Path, kind: str, split: str = "test", films: int | None = None) -> Self:
        return cls(load_nih(folder, SIZE), kind, split, films)

    @property
    def judged(self) -> BoolArray:
        return self.nih.in_splits(self.split)

    @property
    def labels(self) -> BoolArray:
        return self.nih.labels(FINDING)[self.judged]

    @property
    def at_home(self) -> BoolArray:
        """Mark the films that carry the shortcut at the hospital that a model learns from."""
        return carriers(self.nih.labels(FINDING), AGREEMENT)

    def films(self, chosen: BoolArray) -> Films:
        if self.kind == NOTHING:
            return self.nih.films
        return planted(self.nih.films, chosen, self.kind, strength=1)

    def dataset(self, chosen: BoolArray) -> ImageDataset:
        images = self.nih.cohort.images
        # Two of the sample's files are one picture, and only one of them may be chosen.
        cohort = replace(self.nih.cohort, images=images.assign(sha256=images["image_id"]))
        store = InMemory(zip(images["image_id"], self.films(chosen), strict=True))
        return ImageDataset(cohort, store, SIZE)

    def trained(self, title: str, config: ModelConfig, seed: int) -> NetworkModel:
        development = self.dataset(self.at_home).in_splits("train", "validation")
        images = development.cohort.images
        training = images["image_id"][images["split"] == "train"].sample(frac=1, random_state=0)
        kept = ~images["image_id"].isin(training.iloc[self.training_films or len(training) :])
        development = replace(
            development, cohort=development.cohort.subset(images["image_id"][kept])
        )
        config, device = config.fitted_to(development.cohort, [FINDING]), choose_device()
        if not (weights := CACHE / f"{title} {self.kind} {seed}.safetensors").exists():
            fitted = fit(config, development, [FINDING], seed, Run(title, device))
            save_weights(fitted.network, weights)
        network = load_network(config.network, 1, weights).to(device)
        return NetworkModel(network, [FINDING], localise=False)

    def scores(self, title: str, config: ModelConfig, seed: int) -> FloatArray:
        """Score each judged film without the shortcut, and with it: (2, films)."""

        def compute() -> FloatArray:
            model, everyone = self.trained(title, config, seed), self.judged
            versions = [~everyone] if self.kind == NOTHING else [~everyone, everyone]
            films = (self.dataset(chosen).in_splits(self.split) for chosen in versions)
            scores = [
                predict_dataset(model, version).predictions.scores["score"] for version in films
            ]
            return np.array([scores[0], scores[-1]])

        return cached(f"{title} {self.kind} {seed} {self.split}", compute)

    def settings(self, scores: FloatArray) -> dict[str, FloatArray]:
        """Put together the scores of three hospitals. Reversed, only the negatives carry it."""
        without, carrying = scores
        return {
            "at home": np.where(self.at_home[self.judged], carrying, without),
            "clean": without,
            "reversed": np.where(self.labels, without, carrying),
        }

    def aucs(self, title: str, config: ModelConfig, seed: int) -> dict[str, stats.Jackknife]:
        """Give a model's AUC at each of those hospitals, with a jackknife over patients."""
        labels, patients = self.labels, self.nih.cohort.images["patient_id"][self.judged]
        groups = pd.factorize(patients)[0] % MOST_GROUPS
        parts = [groups != group for group in np.unique(groups)]
        return {
            setting: stats.Jackknife(
                stats.delong(labels, scores).value,
                [stats.delong(labels[part], scores[part]).value for part in parts],
            )
            for setting, scores in self.settings(self.scores(title, config, seed)).items()
        }
