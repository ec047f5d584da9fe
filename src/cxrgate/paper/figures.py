"""Draw the charts of Luo et al., and the annotation budget, from a study's evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrgate.config.reporting import Paper
from cxrgate.io.sheets import write_sheet
from cxrgate.io.tables import INTERNAL
from cxrgate.models.config import ModelConfig
from cxrgate.paper.series import series_of
from cxrgate.render.figures.plots import Plotter
from cxrgate.render.metric_tables import title_of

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
