"""The NIH study's two models, cut down so that a dozen trainings fit in an hour on two cores."""

from dataclasses import dataclass
from pathlib import Path

from cxrgate import Study
from cxrgate.data.files import hash_text
from cxrgate.data.tables import INTERNAL, Cohort
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.datasets.split import TrainingSet
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import Network
from cxrgate.study.fingerprints import class_name, hash_code
from cxrgate.study.loading import load_development, load_films
from cxrgate.training.checkpoints import Checkpoint
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run

SIZE = 128
FILMS_SHOWN = 2400


@dataclass(frozen=True)
class Sample:
    development: ImageDataset
    test: ImageDataset
    alteration: str = ""


class ShortRuns:
    def __init__(self, folder: Path) -> None:
        """`folder` is a study in which `dvc repro split` has run."""
        self.study = Study(folder)
        self.findings = self.study.config.findings
        parts = load_development(self.study), self.study.cohort(INTERNAL)
        self.sample = Sample(*(load_films(self.study, part, SIZE) for part in parts))

    def config(self, model: str, **changes: float) -> ModelConfig:
        settings = self.study.config.models[model].model_dump() | {"size": SIZE, **changes}
        config = ModelConfig.parse(settings, origin=model)
        steps = FILMS_SHOWN // config.recipe.batch_size
        return config.with_recipe(epochs=None, steps=steps, validations=1)

    def train(self, title: str, config: ModelConfig, seed: int, sample: Sample) -> Network:
        """A finished training's last checkpoint is kept, so it is never run twice."""
        study, films = self.study, sample.development
        seen = TrainingSet(
            cohorts=study.config.internal_cohorts,
            findings=self.findings,
            fraction=config.fraction,
            box_fraction=config.box_fraction,
        ).of(films.cohort)
        config = config.fitted_to(seen, self.findings).within(study.folder)
        data = Cohort.content_hash(study.paths.development)
        code = hash_code(["cxrgate.training.fit.fit", class_name(type(config.network))])
        key = hash_text(repr([config, seed, data, sample.alteration, code]))
        checkpoint = Checkpoint(study.paths.checkpoints / f"short {title} {seed}.pt", key, 300)
        run = Run(f"{title}, seed {seed}", study.device, checkpoint=checkpoint)
        fitted = fit(config, ImageDataset(seen, films.store, SIZE), self.findings, seed, run)
        return fitted.network.to(study.device)
