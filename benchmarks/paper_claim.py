"""How hard is each model to fool? `python -m benchmarks.paper_claim data/raw/nih corner_marker`.

Luo et al. say that boxes keep a model from shortcuts. Here a synthetic one is on 90% of the NIH
sample's effusions and 10% of its other films. The recommended detector is that of pipelines/nih,
cut down to the others' size and length.
"""

import argparse
from pathlib import Path

from benchmarks.planted_runs import SIZE, Planted, shown
from benchmarks.planting import KINDS
from cxrgate.metrics.seeds import mean_over_seeds
from cxrgate.models.config import ModelConfig
from cxrgate.models.recipe import Repair
from cxrgate.study.config import StudyConfig

LENGTH = {"steps": 200, "batch_size": 8, "validations": 1}
RECIPE = LENGTH | {"class_balance": 0.5, "learning_rate": 0.0005, "head_learning_rate": 0.001}
NIH = StudyConfig.load(Path(__file__).parents[1] / "pipelines/nih/params.yaml")
RECOMMENDED = ModelConfig(
    **NIH.models["chexdet"].model_dump() | {"size": SIZE, "proposals": 24, "sampled_regions": 16}
).with_recipe(**LENGTH)
MODELS = {
    "classifier": ModelConfig(
        architecture="chexnet", backbone="efficientnet_b2.ra_in1k", size=SIZE, recipe=RECIPE
    ),
    "plain": ModelConfig(
        architecture="chexdet",
        backbone="efficientnet_b2.ra_in1k",
        size=SIZE,
        pyramid_channels=32,
        pyramid_layers=1,
        head_width=128,
        proposals=24,
        sampled_regions=16,
        sampled_anchors=128,
        anchor_iou=0.5,
        recipe=RECIPE | {"fit_anchors": True, "freeze_stem": True},
    ),
    "recommended": RECOMMENDED,
    "repaired": RECOMMENDED.with_recipe(repair=Repair(nuisances=True)),
}


def report(given: argparse.Namespace) -> None:
    sample = Planted.load(given.folder, given.kind)
    print("Model | AUC at home | Clean | Reversed")
    for model in given.models:
        runs = [sample.aucs(model, MODELS[model], seed) for seed in range(given.seeds)]
        settings = zip(*(run.values() for run in runs), strict=True)
        means = (mean_over_seeds(own) if len(own) > 1 else own[0].estimate() for own in settings)
        print(" | ".join([model, *map(shown, means)]), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", choices=KINDS, nargs="?", default="corner_marker")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    report(parser.parse_args())
