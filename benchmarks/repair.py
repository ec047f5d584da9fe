"""What repair mends, and what it costs: `python -m benchmarks.repair data/raw/nih short`.

The shortcuts are synthetic, and come from generators that the repair shares no code with. The cost
is the AUC lost on clean films, beside models that never met a shortcut or a repair.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.planted_runs import AUGMENTATION, NOTHING, SIZE, Planted, shown
from benchmarks.planting import HELD_OUT, KINDS
from cxrgate import stats
from cxrgate.metrics.seeds import difference_over_seeds, mean_over_seeds
from cxrgate.models.config import ModelConfig

# The training films, and the steps.
LENGTHS = {"short": (500, 100), "long": (None, 250)}
LEARNING_RATES = {"convnext_atto.d2_in1k": 0.0002, "resnet18.a1_in1k": 0.001}
DESIGNED_FOR = ["corner_marker", "drain", "sharpening", "gamma", "banding", "heel_effect"]


def classifier(backbone: str, steps: int, *, repaired: bool) -> ModelConfig:
    recipe = {"steps": steps, "validations": 1, "class_balance": 0.3, "weight_averaging": 0.98}
    recipe |= {"learning_rate": LEARNING_RATES[backbone], "head_learning_rate": 0.002}
    recipe |= {"augmentation": AUGMENTATION, "repair": {"nuisances": repaired}}
    return ModelConfig(architecture="chexnet", backbone=backbone, size=SIZE, recipe=recipe)


def report(given: argparse.Namespace) -> None:
    films, steps = LENGTHS[given.length]

    def aucs(kind: str, seed: int, *, repaired: bool) -> dict[str, stats.Jackknife]:
        title = f"{given.length} {given.backbone} {'repaired' if repaired else 'plain'}"
        config = classifier(given.backbone, steps, repaired=repaired)
        return Planted.load(given.folder, kind, given.split, films).aucs(title, config, seed)

    plain, repaired = (
        [aucs(NOTHING, seed, repaired=repaired)["clean"] for seed in range(given.seeds)]
        for repaired in (False, True)
    )
    print(f"No shortcut: {shown(mean_over_seeds(plain))} as trained", end=", ")
    print(f"{shown(mean_over_seeds(repaired))} repaired", end=", ")
    print(f"a cost of {shown(difference_over_seeds(plain, repaired))}")
    print("Shortcut | Reversed, repaired | Its cost | Reversed, as trained (short runs only)")
    for kind in given.kinds:
        after = aucs(kind, 0, repaired=True)
        cost = stats.Jackknife(
            np.mean([run.value for run in plain]) - after["clean"].value,
            np.mean([run.left_out for run in plain], axis=0) - after["clean"].left_out,
        )
        figures = [after["reversed"], cost]
        if given.length == "short":
            figures.append(aucs(kind, 0, repaired=False)["reversed"])
        print(" | ".join([kind, *(shown(own.estimate()) for own in figures)]), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("length", choices=LENGTHS)
    parser.add_argument("--backbone", choices=LEARNING_RATES, default=next(iter(LEARNING_RATES)))
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=[*DESIGNED_FOR, *HELD_OUT])
    parser.add_argument("--seeds", type=int, default=3, help="where there is no shortcut")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    report(parser.parse_args())
