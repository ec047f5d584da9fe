"""What image labels add to a fifth of the boxes: `python -m benchmarks.supervision pipelines/nih`.

Figures are means over findings and seeds on the internal test set. Intervals take both the patients
and the seeds as random: DBM, with a seed in a reader's place.

Finished runs are kept in the study's .cache/checkpoints. Delete them after a change to the code or
the data.
"""

import sys
from pathlib import Path

import numpy as np

from cxrgate import Study, stats
from cxrgate.data.files import hash_text
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.datasets.split import TrainingSet
from cxrgate.metrics.seeds import FIGURES, mean_over_findings
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import Network
from cxrgate.models.network_model import NetworkModel
from cxrgate.models.predict import predict_dataset
from cxrgate.study.loading import load_development, load_films
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.module import Checkpoint

SEEDS = (0, 1, 2)
# So that a dozen trainings fit in an hour on two cores.
SIZE, FILMS_SHOWN = 128, 2400
MIXED = "fifth of the boxes, all labels"


class ShortRuns:
    """A study's models, cut down in size and length. The study must have split its cohorts."""

    def __init__(self, folder: Path) -> None:
        self.study = Study(folder)
        self.findings = self.study.config.findings
        self.development = load_films(self.study, load_development(self.study), SIZE)
        self.test = load_films(self.study, self.study.cohort("internal"), SIZE)

    def config(self, model: str, **changes: float) -> ModelConfig:
        settings = self.study.config.models[model].model_dump() | {"size": SIZE, **changes}
        config = ModelConfig.parse(settings, origin=model)
        steps = FILMS_SHOWN // config.recipe.batch_size
        return config.with_recipe(epochs=None, steps=steps, validations=1)

    def train(self, title: str, config: ModelConfig, seed: int) -> Network:
        study = self.study
        seen = TrainingSet(
            cohorts=study.config.internal_cohorts,
            findings=self.findings,
            fraction=config.fraction,
            box_fraction=config.box_fraction,
        ).of(self.development.cohort)
        config = config.fitted_to(seen, self.findings).within(study.folder)
        key = hash_text(repr([config, seed]))
        checkpoint = Checkpoint(study.paths.checkpoints / f"short {title} {seed}.pt", key, 300)
        run = Run(f"{title}, seed {seed}", study.device, checkpoint=checkpoint)
        films = ImageDataset(seen, self.development.store, SIZE)
        return fit(config, films, self.findings, seed, run).network


def shown(figure: stats.Estimate) -> str:
    return f"{figure.value:.3f} [{figure.low:.3f}, {figure.high:.3f}]"


def main(folder: Path) -> None:
    runs = ShortRuns(folder)
    test, findings = runs.test, runs.findings
    arms = {
        "classifier": runs.config("chexnet"),
        "fifth of the boxes alone": runs.config("chexdet", fraction=0.2).with_recipe(
            image_label_weight=0
        ),
        MIXED: runs.config("chexdet", box_fraction=0.2),
        "all boxes, all labels": runs.config("chexdet"),
    }
    pseudovalues = {metric: {arm: [] for arm in arms} for metric in FIGURES}
    for seed in SEEDS:
        for arm, config in arms.items():
            network = runs.train(arm, config, seed)
            output = predict_dataset(NetworkModel(network, findings), test)
            cases = TestSet.join(test.cohort, {arm: output.predictions}, findings).labelled
            for metric in FIGURES:
                mean = mean_over_findings(test.cohort.images, cases, arm, metric)
                pseudovalues[metric][arm].append(mean.pseudovalues)
                print(f"{arm}, seed {seed}: {metric} {mean.value:.3f}", flush=True)

    for metric, by_arm in pseudovalues.items():
        print(metric)
        for arm, own in by_arm.items():
            anova = stats.dbm(np.array([by_arm[MIXED], own]), "RRRC")
            gap = "" if arm == MIXED else f"; mixed minus this {shown(anova.pairs[0, 1])}"
            print(f"  {arm}: {shown(anova.each[1])}{gap}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
