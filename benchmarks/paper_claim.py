"""Do boxes keep a model from a shortcut? `python -m benchmarks.paper_claim data/raw/nih`.

Luo et al. say so. Here a synthetic corner marker is on 90% of the NIH sample's effusions and 10% of
its other films. Each model has the paper's pretrained backbone, and is shown as many films.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.planted_runs import SIZE, Planted, shown
from cxrgate import stats
from cxrgate.metrics.seeds import MOST_GROUPS, difference_over_seeds, mean_over_seeds
from cxrgate.models.config import ModelConfig
from cxrgate.stats.estimates import FloatArray

SEEDS = (0, 1, 2)
RECIPE = {"steps": 200, "batch_size": 8, "validations": 1, "class_balance": 0.5}
RECIPE |= {"learning_rate": 0.0005, "head_learning_rate": 0.001}
DETECTOR = {
    "architecture": "chexdet",
    "backbone": "efficientnet_b2.ra_in1k",
    "pyramid_channels": 32,
    "pyramid_layers": 1,
    "head_width": 128,
    "proposals": 24,
    "sampled_regions": 16,
    "sampled_anchors": 128,
    "anchor_iou": 0.5,
}
BY_BOXES = RECIPE | {"fit_anchors": True, "freeze_stem": True}
MODELS = {
    "classifier": {"architecture": "chexnet", "backbone": "densenet121.ra_in1k", "recipe": RECIPE},
    "plain detector": DETECTOR | {"recipe": BY_BOXES},
    # What pipelines/nih adds: a view of the whole film, and a loss on each film's labels.
    "recommended detector": DETECTOR
    | {"film_context": True, "recipe": BY_BOXES | {"image_label_weight": 0.5}},
}


def scores_of(sample: Planted, model: str, seed: int) -> dict[str, FloatArray]:
    return sample.settings(sample.scores(model, ModelConfig(size=SIZE, **MODELS[model]), seed))


def auc(sample: Planted, scores: FloatArray) -> stats.Jackknife:
    labels, groups = sample.labels, pd.factorize(sample.patients)[0] % MOST_GROUPS
    parts = (groups != group for group in np.unique(groups))
    left_out = [stats.delong(labels[part], scores[part]).value for part in parts]
    return stats.Jackknife(stats.delong(labels, scores).value, left_out)


def main(folder: Path) -> None:
    sample = Planted.load(folder, "corner_marker")
    runs = {model: [scores_of(sample, model, seed) for seed in SEEDS] for model in MODELS}
    for setting in ("at home", "clean", "reversed"):
        print(f"AUC, {setting}")
        aucs = {model: [auc(sample, run[setting]) for run in own] for model, own in runs.items()}
        for model, own in aucs.items():
            line = f"  {model}: {shown(mean_over_seeds(own))}"
            line += f", from {', '.join(f'{run.value:.2f}' for run in own)}"
            if model != "classifier":
                line += f"; its lead is {shown(difference_over_seeds(own, aucs['classifier']))}"
            print(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
