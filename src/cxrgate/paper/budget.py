"""The annotation budget: what a detector gains from another thousand boxes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import pandas as pd

from cxrgate import stats
from cxrgate.evaluation.cases import Cases
from cxrgate.evaluation.evidence import Row, cells_of
from cxrgate.evaluation.pooled import FIGURES, mean_over_findings
from cxrgate.io.tables import Schema, conform

GAIN = {"gain": "gain_per_1000_boxes", "ci_low": "gain_ci_low", "ci_high": "gain_ci_high"}
BUDGET: Schema = (
    dict.fromkeys(["series", "model", "metric"], "str")
    | {"boxes": "int64"}
    | dict.fromkeys(["estimate", "ci_low", "ci_high", *GAIN.values()], "float64")
    | {"reason": "str"}
)


def annotation_budget(
    images: pd.DataFrame, findings: Sequence[Cases], series: Mapping[str, Mapping[str, int]]
) -> pd.DataFrame:
    """Each series maps like detectors to their counts of training boxes.

    A gain is over the next smaller budget. Its interval covers the test patients, not the seed.
    """
    rows = [
        {"series": name, "metric": metric} | row
        for name, boxes in series.items()
        for metric in FIGURES
        for row in _steps(images, findings, boxes, metric)
    ]
    return conform(rows, BUDGET)


def _steps(
    images: pd.DataFrame, findings: Sequence[Cases], boxes: Mapping[str, int], metric: str
) -> Iterator[Row]:
    @cache
    def mean(model: str) -> stats.Jackknife:
        return mean_over_findings(images, findings, model, metric)

    def level(model: str) -> stats.Estimate:
        return mean(model).estimate()

    def gain(larger: str, smaller: str) -> stats.Estimate:
        thousands = (boxes[larger] - boxes[smaller]) / 1000
        gap = stats.paired_jackknife(mean(larger), mean(smaller))
        return stats.Estimate(*(n / thousands for n in (gap.value, gap.se, gap.low, gap.high)))

    models = sorted(boxes, key=boxes.__getitem__)
    for smaller, model in zip([models[0], *models], models, strict=False):
        row = {"model": model, "boxes": boxes[model]} | cells_of(partial(level, model), "estimate")
        if boxes[model] > boxes[smaller]:
            cells = cells_of(partial(gain, model, smaller), "gain")
            row |= {column: cells.get(cell) for cell, column in GAIN.items()}
        yield row
