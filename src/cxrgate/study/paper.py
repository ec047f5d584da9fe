"""The tables and figures of Luo et al., and the annotation budget."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import pandas as pd

from cxrgate import stats
from cxrgate.data.cohort import Cohort
from cxrgate.data.inputs import Layout, read_reads
from cxrgate.data.sheets import file_of, write_sheet
from cxrgate.data.tables import INTERNAL, Schema, conform
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.errors import InputError
from cxrgate.metrics.curves import curve_tables
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.metrics.readers import compare_readers
from cxrgate.metrics.results import Results
from cxrgate.metrics.seeds import FIGURES, mean_over_findings
from cxrgate.models.config import ModelConfig
from cxrgate.report.gallery import Pseudonyms, side_by_side
from cxrgate.report.plots import Plotter
from cxrgate.report.tables import MetricTable, metric_tables, title_of
from cxrgate.report.text import escaped, markdown_table
from cxrgate.study.config import Paper
from cxrgate.study.loading import (
    StudyFolder,
    candidates,
    load_development,
    load_held_out,
    load_manifest,
    load_predictions,
)
from cxrgate.study.paths import PARAMS
from cxrgate.study.stages.evaluate import gallery_title, load_overlays, load_viewer

log = logging.getLogger(__name__)


def series_of(models: Mapping[str, ModelConfig]) -> dict[str, list[str]]:
    """Group the models that differ in `fraction` alone, or in `box_fraction` alone."""

    def alike(first: ModelConfig, *, but_for: set[str]) -> list[str]:
        rest = first.model_dump(exclude=but_for)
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
        tables = {table.metric: table for table in metric_tables(own, reference=paper.compared[0])}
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


def write_paper(study: StudyFolder, paper: Paper) -> None:
    """Write Tables 1 to 3 and Figures 2 to 5, from what `evaluate` measured."""
    paths, tested = study.paths, candidates(study)
    if not (compared := [name for name in paper.compared if name in tested]):
        log.warning("Warning: no model of paper.compared was tested, so no table is drawn.")
        return
    paper = paper.model_copy(update={"compared": compared})
    models = {name: own for name, own in study.config.trained_models.items() if name in tested}
    paths.paper.mkdir(parents=True)
    results = Results.load(paths.outputs)
    tables = tables_in_markdown(paper, results, study.config.notice)
    (paths.paper / "tables.md").write_text(tables, encoding="utf-8")
    figures = PaperFigures(models, paper, study.config.notice, paths.paper)
    figures.draw_learning_curves(results.metrics)
    test_set = _internal(study, load_held_out(study, INTERNAL), models, study.config.findings)
    budgets = _budgets(study, models)
    figures.draw_budget(annotation_budget(test_set.images, test_set.labelled, budgets))
    if paper.reads:
        _draw_readers(study, figures, paper.reads)
    _draw_films(study, paper.compared, next(iter(paper.localisation), INTERNAL))
    log.info(f"The tables and figures are in {paths.relative(paths.paper)}.")


def _internal(
    study: StudyFolder, cohort: Cohort, models: Iterable[str], findings: list[str]
) -> TestSet:
    predictions = load_predictions(study, INTERNAL)
    labelled = TestSet.join(cohort, {}, findings).findings
    own = {model: predictions[model] for model in models}
    return TestSet.join(cohort, own, labelled, name=INTERNAL)


def _budgets(study: StudyFolder, trained: Mapping[str, ModelConfig]) -> dict[str, dict[str, int]]:
    """Count the training boxes of each model, in each series that learns from boxes."""
    training, seen = load_development(study).in_splits("train"), study.config.training_sets

    def boxes_of(model: str) -> int:
        return int(seen[model].of(training).boxes["finding"].isin(study.config.findings).sum())

    return {
        series: {model: boxes_of(model) for model in models}
        for series, models in series_of(trained).items()
        if seen[models[0]].needs_boxes
    }


def _draw_readers(study: StudyFolder, figures: PaperFigures, sheet: Path) -> None:
    if not file_of(study.folder / sheet).is_file():
        raise InputError(
            f"{PARAMS}, paper.reads: there is no file {sheet}.\n"
            "Put the radiologists' calls there, or remove that line."
        )
    compared, reported = figures.paper.compared, study.config.reported_findings
    cohort, internal = load_held_out(study, INTERNAL), study.config.internal_cohorts
    ids, prefix = cohort.images["image_id"], ""
    if len(internal) == 1 and len(study.config.development_cohorts) > 1:
        # Pooling with an extra cohort has prefixed the ids that the readers knew the films by.
        ids = ids.str.removeprefix(prefix := f"{internal[0]}/")
    reads = read_reads(study.folder / sheet, reported, ids, Layout(), among="the internal test set")
    cohort = replace(cohort, reads=reads.assign(image_id=prefix + reads["image_id"]))
    test_set = _internal(study, cohort, compared, reported)
    thresholds = {model: load_manifest(study, model).thresholds for model in compared}
    read = test_set.filter(ids.isin(reads["image_id"]).to_numpy())
    curves = curve_tables([read], compared)["roc"]
    asked = curves[curves["finding"].isin(reads["finding"].unique())]
    figures.draw_readers(asked, compare_readers(test_set, thresholds))


def _draw_films(study: StudyFolder, models: Sequence[str], cohort: str) -> None:
    viewer = load_viewer(study, cohort, Pseudonyms(study.paths.pseudonym_key))
    overlays = load_overlays(study, cohort)
    compared = {model: overlays[model] for model in models}
    if figure := side_by_side(viewer, compared, gallery_title(study, cohort)):
        figure.savefig(study.paths.paper / "figure_5.png", dpi=DPI)
    else:
        log.info(f"There is no Figure 5: {cohort} has no positive film that may be shown.")
