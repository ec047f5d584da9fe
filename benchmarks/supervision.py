"""What image labels add to a fifth of the boxes: `python -m benchmarks.supervision pipelines/nih`.

Figures are means over findings and seeds on the internal test set. Intervals take both the patients
and the seeds as random: DBM, with a seed in a reader's place.

Finished runs are kept in the study's .cache/checkpoints. Delete them after a change to the code or
the data.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.planted_runs import AUGMENTATION, shown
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
# So that nine trainings fit in an hour on two cores.
SIZE, FILMS_SHOWN = 128, 2400
MIXED = "fifth of the boxes, all labels"


def detector(*, image_label_weight: float = 0.5, **changes: float) -> ModelConfig:
    """It has no class map, which would learn from every label in each arm."""
    recipe = {"steps": FILMS_SHOWN // 8, "batch_size": 8, "validations": 1, "class_balance": 0.3}
    recipe |= {"head_learning_rate": 0.0005, "weight_averaging": 0.995}
    recipe |= {"fit_anchors": True, "freeze_stem": True, "image_label_weight": image_label_weight}
    heads = {"pyramid_layers": 1, "proposals": 128, "sampled_anchors": 256, "anchor_iou": 0.5}
    return ModelConfig(
        architecture="chexdet",
        backbone="resnet18.a1_in1k",
        size=SIZE,
        film_context=True,
        recipe=recipe | {"augmentation": AUGMENTATION},
        **heads | changes,
    )


class ShortRuns:
    """Short trainings on a study's films. The study must have split its cohorts."""

    def __init__(self, folder: Path) -> None:
        self.study = Study(folder)
        self.findings = self.study.config.findings
        self.development = load_films(self.study, load_development(self.study), SIZE)
        self.test = load_films(self.study, self.study.cohort("internal"), SIZE)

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


def main(folder: Path) -> None:
    runs = ShortRuns(folder)
    test, findings = runs.test, runs.findings
    arms = {
        "fifth of the boxes alone": detector(fraction=0.2, image_label_weight=0),
        MIXED: detector(box_fraction=0.2),
        "all boxes, all labels": detector(),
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
