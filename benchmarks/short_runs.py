"""The NIH study's two models, cut down so that a dozen trainings fit in an hour on two cores."""

import os
from dataclasses import dataclass
from pathlib import Path

from cxrgate import layout
from cxrgate.cli.stages.context import load_films, load_study
from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.cohorts.split import as_seen_by
from cxrgate.config.models import ModelConfig
from cxrgate.config.study import INTERNAL
from cxrgate.fingerprints import fingerprint
from cxrgate.io.files import hash_text
from cxrgate.io.tables import Cohort
from cxrgate.models.network import Network
from cxrgate.runtime.hardware import choose_device
from cxrgate.training.anchors import with_fitted_anchors
from cxrgate.training.checkpoints import Checkpoint
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.records import with_recipe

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
        os.chdir(folder)
        self.study = load_study()
        parts = (Cohort.load(one) for one in (layout.DEVELOPMENT, layout.HELD_OUT / INTERNAL))
        self.sample = Sample(*(load_films(self.study, part, SIZE) for part in parts))

    def config(self, model: str, **changes: float) -> ModelConfig:
        config = self.study.models[model].model_copy(update={"size": SIZE, **changes})
        steps = FILMS_SHOWN // config.recipe.batch_size
        return with_recipe(config, epochs=None, steps=steps, validations=1)

    def train(self, title: str, config: ModelConfig, seed: int, sample: Sample) -> Network:
        """A finished training's last checkpoint is kept, so it is never run twice."""
        films, findings = sample.development, self.study.findings
        seen = as_seen_by(config, films.cohort, self.study.cohorts_in_role("internal"))
        config = with_fitted_anchors(config, seen, findings)
        data = Cohort.content_hash(layout.DEVELOPMENT)
        key = hash_text(repr([config, seed, data, sample.alteration, fingerprint("models")]))
        checkpoint = Checkpoint(layout.CHECKPOINTS / f"short {title} {seed}.pt", key, 300)
        run = Run(f"{title}, seed {seed}", device := choose_device(), checkpoint=checkpoint)
        fitted = fit(config, ImageDataset(seen, films.store, SIZE), findings, seed, run)
        return fitted.network.to(device)
