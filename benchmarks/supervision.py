"""What image labels add to a fifth of the boxes: `python -m benchmarks.supervision pipelines/nih`.

Figures are means over findings and seeds on the internal test set. Intervals take both the patients
and the seeds as random: DBM, with a seed in a reader's place.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.short_runs import ShortRuns
from cxrgate import stats
from cxrgate.data.test_set import JoinedTables
from cxrgate.metrics.seeds import FIGURES, mean_over_findings
from cxrgate.models.network_model import NetworkModel
from cxrgate.models.predict import predict_dataset

SEEDS = (0, 1, 2)
MIXED = "fifth of the boxes, all labels"


def shown(figure: stats.Estimate) -> str:
    return f"{figure.value:.3f} [{figure.low:.3f}, {figure.high:.3f}]"


def main(folder: Path) -> None:
    runs = ShortRuns(folder)
    test, findings = runs.sample.test, runs.findings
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
            network = runs.train(arm, config, seed, runs.sample)
            output = predict_dataset(NetworkModel(network, findings), test)
            cases = list(map(JoinedTables(test.cohort, {arm: output.predictions}).cases, findings))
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
