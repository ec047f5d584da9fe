"""ROC, FROC, calibration and forest plots, and maps of where a finding can be told."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cxrgate.imaging.surround import chest_mask
from cxrgate.metrics.results import Results
from cxrgate.metrics.subgroups import nameable
from cxrgate.stats.estimates import FloatArray

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# Models differ in these too, for a page that is printed in grey.
PATTERNS = (("-", "o"), ("--", "^"), (":", "s"), ("-.", "D"), ((0, (8, 2)), "v"))
PANEL_INCHES = 3.1
PANELS_PER_ROW = 4
MAP_INCHES, MAP_PIXELS = 2, 256
MAP_KINDS = ("brightness", "thin bright things")


@dataclass(frozen=True)
class Plotter:
    """Draws figures that share a caption and each model's colour."""

    models: Sequence[str]
    caption: str

    def roc(self, curves: pd.DataFrame, readers: pd.DataFrame | None = None) -> Figure:
        figure = self._figure("ROC", curves, with_readers=readers is not None)
        for finding, panel in self._panels(figure, curves, "1 - specificity", "Sensitivity"):
            self._lines(panel, curves, finding, "false_positive_rate", "sensitivity")
            _diagonal(panel)
            if readers is not None:
                own = readers[readers["finding"] == finding]
                points = own.pivot_table("estimate", "reader", "metric")
                points = points.reindex(columns=["sensitivity", "specificity"])
                panel.scatter(1 - points["specificity"], points["sensitivity"], 22, "k", marker="x")
        return figure

    def froc(self, curves: pd.DataFrame) -> Figure:
        figure = self._figure("FROC", curves)
        axes = "False marks per film", "Lesion sensitivity"
        for finding, panel in self._panels(figure, curves, *axes):
            self._lines(panel, curves, finding, "false_marks_per_film", "lesion_sensitivity")
        return figure

    def calibration(self, curves: pd.DataFrame) -> Figure:
        figure = self._figure("Calibration, by tenths of the films", curves)
        for finding, panel in self._panels(figure, curves, "Mean score", "Share positive"):
            self._lines(panel, curves, finding, "mean_score", "observed", dotted=True)
            for style, bins in self._by_model(curves[curves["finding"] == finding]):
                ends = bins["ci_low"], bins["ci_high"]
                panel.vlines(bins["mean_score"], *ends, color=style["color"], linewidth=0.8)
            _diagonal(panel)
        return figure

    def trends(self, points: pd.DataFrame, title: str, x_label: str, y_label: str) -> Figure:
        """Join each model's estimates along the column `x`, with their intervals."""
        figure = self._figure(title, points)
        nudges = np.linspace(-0.02, 0.02, len(self.models) + 2)[1:-1] * points["x"].max()
        for finding, panel in self._panels(figure, points, x_label, y_label):
            own = self._by_model(points[points["finding"] == finding].sort_values("x"))
            for nudge, (style, rows) in zip(nudges, own, strict=True):
                x = rows["x"] + nudge
                panel.plot(x, rows["estimate"], **style, markersize=4, linewidth=1.4)
                panel.vlines(
                    x, rows["ci_low"], rows["ci_high"], color=style["color"], linewidth=0.8
                )
            panel.set_xlim(0, 1.08 * points["x"].max())
        return figure

    def forest(self, aucs: pd.DataFrame) -> Figure:
        """Draw a line per value of `group` in each finding's panel."""
        groups = list(aucs["group"].unique())
        height = 0.9 + 0.16 * len(groups) * (len(self.models) + 0.5)
        figure = self._figure("AUC with 95% intervals", aucs, panel_height=height)
        for finding, panel in self._panels(figure, aucs, "AUC", ""):
            own = aucs[aucs["finding"] == finding]
            shifts = np.linspace(-0.4, 0.4, len(self.models) + 2)[1:-1]
            for shift, (style, rows) in zip(shifts, self._by_model(own), strict=True):
                y = np.array([groups.index(group) for group in rows["group"]]) + shift
                panel.hlines(y, rows["ci_low"], rows["ci_high"], color=style["color"])
                style["linestyle"] = ""
                panel.plot(rows["estimate"], y, **style, markersize=4)
            panel.axvline(0.5, color="0.7", linewidth=0.8, linestyle=":")
            panel.set_yticks(range(len(groups)), map(_literal, groups))
            panel.set(ylim=(len(groups) - 0.5, -0.5), xlim=(min(0.45, aucs["ci_low"].min()), 1.02))
            panel.tick_params(labelleft=panel.get_subplotspec().is_first_col())  # type: ignore[union-attr]
        return figure

    def _figure(
        self,
        title: str,
        table: pd.DataFrame,
        *,
        panel_height: float = PANEL_INCHES,
        with_readers: bool = False,
    ) -> Figure:
        rows, columns = grid_for(table["finding"].nunique())
        size = max(columns, 2) * PANEL_INCHES, rows * panel_height + 0.9
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(_literal(f"{title}\n{self.caption}"), fontsize=10)
        keys = [Line2D([], [], **style, markersize=4) for style, _ in self._by_model(table)]
        names = list(map(_literal, self.models))
        if with_readers:
            keys.append(Line2D([], [], color="k", marker="x", linestyle=""))
            names.append("readers, each on the films they read")
        figure.legend(keys, names, loc="outside lower center", ncols=4, frameon=False)
        return figure

    def _panels(
        self, figure: Figure, table: pd.DataFrame, x_label: str, y_label: str
    ) -> Iterator[tuple[str, Axes]]:
        findings = table["finding"].unique()
        for number, finding in enumerate(findings, start=1):
            panel = figure.add_subplot(*grid_for(len(findings)), number)
            panel.set_title(_literal(finding), fontsize=10)
            panel.set(xlabel=x_label, ylabel=y_label, ylim=(-0.02, 1.02))
            panel.spines[["top", "right"]].set_visible(False)
            yield finding, panel

    def _lines(
        self,
        panel: Axes,
        curves: pd.DataFrame,
        finding: str,
        x: str,
        y: str,
        *,
        dotted: bool = False,
    ) -> None:
        for style, curve in self._by_model(curves[curves["finding"] == finding]):
            panel.plot(curve[x], curve[y], **style, markersize=3 * dotted, linewidth=1.4)

    def _by_model(self, table: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        for index, model in enumerate(self.models):
            line, marker = PATTERNS[index % len(PATTERNS)]
            style = {"color": COLOURS[index % len(COLOURS)], "linestyle": line, "marker": marker}
            yield style, table[table["model"] == model]


def result_plots(results: Results, cohort: str, notice: str | None) -> Iterator[tuple[str, Figure]]:
    """Yield the name and figure of each plot for which a cohort has results."""
    metrics, subgroups = results.metrics, nameable(results.subgroups)
    caption = ". ".join(filter(None, [f"Cohort: {cohort}", notice]))
    plotter = Plotter(list(metrics["model"].unique()), caption)
    curves = {name: table[table["cohort"] == cohort] for name, table in results.curves.items()}
    if not curves["roc"].empty:
        yield "roc", plotter.roc(curves["roc"], results.extra_tables.get("reader_comparisons"))
        named = subgroups.assign(group=subgroups["variable"] + ": " + subgroups["group"])
        rows = pd.concat([metrics.assign(group="all films"), named])
        rows = rows[(rows["cohort"] == cohort) & (rows["metric"] == "auc")]
        yield "forest", plotter.forest(rows.dropna(subset="estimate"))
    if not curves["calibration"].empty:
        yield "calibration", plotter.calibration(curves["calibration"])
    if not curves["froc"].empty:
        yield "froc", plotter.froc(curves["froc"])


def grid_for(panels: int) -> tuple[int, int]:
    """Choose the rows and columns that hold this many panels."""
    rows = math.ceil(panels / PANELS_PER_ROW)
    return rows, math.ceil(panels / rows)


def _diagonal(panel: Axes) -> None:
    panel.plot([0, 1], [0, 1], color="0.7", linewidth=0.8, linestyle=":", zorder=0)


def _literal(text: str) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")


def signal_maps(maps: Mapping[str, FloatArray]) -> Figure:
    """Draw, for each finding, how well each patch of the films predicts it."""
    rows = len(MAP_KINDS) * math.ceil(len(maps) / PANELS_PER_ROW)
    size = (PANELS_PER_ROW * MAP_INCHES + 1.2, rows * (MAP_INCHES + 0.3))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(
        rows, PANELS_PER_ROW, subplot_kw={"xticks": [], "yticks": [], "visible": False}
    )
    for place, (finding, views) in enumerate(maps.items()):
        band, column = divmod(place, PANELS_PER_ROW)
        for row, (view, aucs) in enumerate(
            zip(MAP_KINDS, views, strict=True), len(MAP_KINDS) * band
        ):
            panel = panels[row, column]
            shown = panel.imshow(
                aucs, "RdBu_r", vmin=0.2, vmax=0.8, extent=(0, MAP_PIXELS, MAP_PIXELS, 0)
            )
            panel.contour(
                chest_mask(MAP_PIXELS), [0.5], colors="0.2", linewidths=0.8, linestyles="--"
            )
            panel.set_title(f"{finding.replace('_', ' ')}:\n{view}", fontsize=9)
            panel.set_visible(True)
    figure.colorbar(shown, ax=panels, extend="both", aspect=12 * rows, label="AUC of one patch")
    return figure
