"""Write the tables and charts of Luo et al., and the annotation budget, from a study's evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrgate.config.models import ModelConfig
from cxrgate.config.study import INTERNAL, Paper, StudyConfig
from cxrgate.evaluation.evidence import Evidence
from cxrgate.io.sheets import write_sheet
from cxrgate.render.figures.plots import Plotter
from cxrgate.render.metric_tables import MetricTable, metric_tables, title_of
from cxrgate.render.text_tables import escaped, markdown_table

DPI = 150
LEARNING_CURVES = {"figure_2": "auc", "figure_3": "wafroc"}


def series_of(models: Mapping[str, ModelConfig]) -> dict[str, list[str]]:
    """Group the models that differ in `fraction` alone, or in `box_fraction` alone."""

    def alike(one: ModelConfig, *, but_for: set[str]) -> list[str]:
        rest = one.model_dump(exclude=but_for)
        return [name for name, other in models.items() if other.model_dump(exclude=but_for) == rest]

    series: dict[str, list[str]] = {}
    for name, model in models.items():
        is_sparse = model.box_fraction < model.fraction
        members = alike(model, but_for={"box_fraction" if is_sparse else "fraction"})
        label = " + ".join([model.architecture, *model.extra_cohorts])
        label += ", fewer boxes only" if is_sparse else ""
        if members not in series.values():
            series[f"{label}, as {name}" if label in series else label] = members
    return series


@dataclass(frozen=True)
class Manuscript:
    study: StudyConfig
    paper: Paper
    folder: Path

    def write_tables(self, evidence: Evidence) -> None:
        parts = ["# Tables", *map(escaped, filter(None, [self.study.notice]))]
        for number, table in self._tables(evidence):
            title = escaped(f"Table {number}. {table.title}")
            parts += [f"## {title}", markdown_table(table.headings, table.rows)]
        (self.folder / "tables.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")

    def draw_learning_curves(self, metrics: pd.DataFrame) -> None:
        models = self.study.models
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

    def _tables(self, evidence: Evidence) -> Iterator[tuple[str, MetricTable]]:
        order = pd.DataFrame({"model": self.paper.compared})
        wanted = [
            *((cohort, {"": "auc"}) for cohort in self.paper.classification),
            # The paper says wAFROC, but its intervals are wAFROC1's.
            *((cohort, {"a": "wafroc1", "b": "wafroc"}) for cohort in self.paper.localisation),
        ]
        for number, (cohort, parts) in enumerate(wanted, start=1):
            metrics = order.merge(evidence.metrics[evidence.metrics["cohort"] == cohort])
            own = Evidence(metrics, evidence.comparisons, evidence.subgroups)
            tables = {
                one.metric: one for one in metric_tables(own, reference=self.paper.compared[0])
            }
            for letter, metric in parts.items():
                if metric in tables:
                    yield f"{number}{letter}", tables[metric]

    def _plotter(self, series: list[str], films: str = "with 95% intervals") -> Plotter:
        return Plotter(
            series, "\n".join(filter(None, [f"Internal test set, {films}", self.study.notice]))
        )
