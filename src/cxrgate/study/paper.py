"""The tables and figures of Luo et al., and the annotation budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import pandas as pd

from cxrgate import stats
from cxrgate.data.sheets import write_sheet
from cxrgate.data.tables import INTERNAL, Schema, conform
from cxrgate.data.test_set import Cases
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.metrics.results import Results
from cxrgate.metrics.seeds import FIGURES, mean_over_findings
from cxrgate.models.config import ModelConfig
from cxrgate.report.plots import Plotter
from cxrgate.report.tables import MetricTable, metric_tables, title_of
from cxrgate.report.text import escaped, markdown_table
from cxrgate.study.sections import Paper


def series_of(models: Mapping[str, ModelConfig]) -> dict[str, list[str]]:
    """Group the models that differ in `fraction` alone, or in `box_fraction` alone."""

    def alike(one: ModelConfig, *, but_for: set[str]) -> list[str]:
        rest = one.model_dump(exclude=but_for)
        return [name for name, other in models.items() if other.model_dump(exclude=but_for) == rest]

    series: dict[str, list[str]] = {}
    for name, model in models.items():
        is_sparse = model.box_fraction < model.fraction
        members = alike(model, but_for={"box_fraction" if is_sparse else "fraction"})
        label = " + ".join([model.network.architecture, *model.extra_cohorts])
        label += ", fewer boxes only" if is_sparse else ""
        if members not in series.values():
            series[f"{label}, as {name}" if label in series else label] = members
    return series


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


def tables_in_markdown(paper: Paper, results: Results, notice: str | None) -> str:
    parts = ["# Tables", *map(escaped, filter(None, [notice]))]
    for number, table in _tables(paper, results):
        title = escaped(f"Table {number}. {table.title}")
        parts += [f"## {title}", markdown_table(table.headings, table.rows)]
    return "\n\n".join(parts) + "\n"


def _tables(paper: Paper, results: Results) -> Iterator[tuple[str, MetricTable]]:
    order = pd.DataFrame({"model": paper.compared})
    wanted = [
        *((cohort, {"": "auc"}) for cohort in paper.classification),
        # The paper says wAFROC, but its intervals are wAFROC1's.
        *((cohort, {"a": "wafroc1", "b": "wafroc"}) for cohort in paper.localisation),
    ]
    for number, (cohort, parts) in enumerate(wanted, start=1):
        own = replace(results, table=order.merge(results.table[results.table["cohort"] == cohort]))
        tables = {one.metric: one for one in metric_tables(own, reference=paper.compared[0])}
        for letter, metric in parts.items():
            if metric in tables:
                yield f"{number}{letter}", tables[metric]


DPI = 150
LEARNING_CURVES = {"figure_2": "auc", "figure_3": "wafroc"}


@dataclass(frozen=True)
class PaperFigures:
    models: Mapping[str, ModelConfig]
    paper: Paper
    notice: str | None
    folder: Path

    def draw_learning_curves(self, metrics: pd.DataFrame) -> None:
        models = self.models
        internal = metrics[metrics["cohort"] == INTERNAL].dropna(subset="estimate")
        places = [
            (name, series, 100 * min(models[name].fraction, models[name].box_fraction))
            for series, names in series_of(models).items()
            for name in names
        ]
        points = pd.DataFrame(places, columns=["model", "series", "x"]).merge(internal)
        points["model"] = points["series"]
        plotter = self._plotter(list(points["model"].unique()))
        for name, metric in LEARNING_CURVES.items():
            if not (own := points[points["metric"] == metric]).empty:
                figure = plotter.trends(own, title_of(metric), "Training data, %", title_of(metric))
                figure.savefig(self.folder / f"{name}.png", dpi=DPI)

    def draw_readers(self, curves: pd.DataFrame, readers: pd.DataFrame) -> None:
        write_sheet(readers, self.folder / "reader_comparisons.csv")
        if not curves.empty:
            figure = self._plotter(self.paper.compared, "the films that were read").roc(
                curves, readers
            )
            figure.savefig(self.folder / "figure_4.png", dpi=DPI)

    def draw_budget(self, budget: pd.DataFrame) -> None:
        write_sheet(budget, self.folder / "annotation_budget.csv")
        points = budget.dropna(subset="estimate").rename(columns={"boxes": "x"})
        if not points.empty:
            names = {"auc": "AUC", "sensitivity_at_1fp": "Lesion sensitivity at 1 false mark"}
            points = points.assign(model=points["series"], finding=points["metric"].map(names))
            figure = self._plotter(list(points["model"].unique())).trends(
                points, "What boxes buy", "Training boxes", "Mean over findings"
            )
            figure.savefig(self.folder / "annotation_budget.png", dpi=DPI)

    def _plotter(self, series: list[str], films: str = "with 95% intervals") -> Plotter:
        return Plotter(
            series, "\n".join(filter(None, [f"Internal test set, {films}", self.notice]))
        )
