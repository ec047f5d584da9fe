"""Write Tables 1 to 3 and Figures 2 to 5 of Luo et al., if params.yaml has a `paper` section."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cxrgate.data.inputs import Layout, read_reads
from cxrgate.data.sheets import file_of
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.metrics.curves import curve_tables
from cxrgate.metrics.readers import compare_readers
from cxrgate.metrics.results import Results
from cxrgate.report.gallery import Pseudonyms, side_by_side
from cxrgate.study.api import Study
from cxrgate.study.loading import (
    load_development,
    load_held_out,
    load_manifest,
    load_predictions,
)
from cxrgate.study.paper import DPI, PaperFigures, annotation_budget, series_of, tables_in_markdown
from cxrgate.study.paths import PARAMS
from cxrgate.study.stages.gallery import gallery_title, load_overlays, load_viewer

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    paths, paper = study.paths, study.config.paper
    paths.paper.mkdir(parents=True, exist_ok=True)
    if paper is None:
        # DVC warns of an empty output.
        (paths.paper / "none").write_text("params.yaml has no paper section.\n")
        return

    results = Results.load(paths.outputs)
    tables = tables_in_markdown(paper, results, study.config.notice)
    (paths.paper / "tables.md").write_text(tables, encoding="utf-8")
    figures = PaperFigures(study.config.trained_models, paper, study.config.notice, paths.paper)
    figures.draw_learning_curves(results.metrics)
    test_set = _internal(study, study.config.trained_models, study.config.findings)
    figures.draw_budget(annotation_budget(test_set.images, test_set.labelled, _budgets(study)))
    if paper.reads:
        _draw_readers(study, figures, paper.reads)
    _draw_films(study, paper.compared, next(iter(paper.localisation), INTERNAL))
    log.info(f"The tables and figures are in {paths.relative(paths.paper)}.")


def _internal(study: Study, models: Iterable[str], findings: list[str]) -> TestSet:
    cohort, predictions = load_held_out(study, INTERNAL), load_predictions(study, INTERNAL)
    labelled = TestSet.join(cohort, {}, findings).findings
    own = {model: predictions[model] for model in models}
    return TestSet.join(cohort, own, labelled, name=INTERNAL)


def _budgets(study: Study) -> dict[str, dict[str, int]]:
    """Count the training boxes of each model, in each series that learns from boxes."""
    training, seen = load_development(study).in_splits("train"), study.config.training_sets

    def boxes_of(model: str) -> int:
        return int(seen[model].of(training).boxes["finding"].isin(study.config.findings).sum())

    return {
        series: {model: boxes_of(model) for model in models}
        for series, models in series_of(study.config.trained_models).items()
        if seen[models[0]].needs_boxes
    }


def _draw_readers(study: Study, figures: PaperFigures, sheet: Path) -> None:
    if not file_of(study.folder / sheet).is_file():
        raise InputError(
            f"{PARAMS}, paper.reads: there is no file {sheet}.\n"
            "Put the radiologists' calls there, or remove that line."
        )
    compared, reported = figures.paper.compared, study.config.reported_findings
    test_set, internal = _internal(study, compared, reported), study.config.internal_cohorts
    ids = test_set.images["image_id"]
    if len(internal) == 1 and len(study.config.development_cohorts) > 1:
        # Pooling with an extra cohort has prefixed the ids that the readers knew the films by.
        ids = ids.str.removeprefix(f"{internal[0]}/")
    test_set = replace(test_set, images=test_set.images.assign(image_id=ids))
    reads = read_reads(study.folder / sheet, reported, ids, Layout(), among="the internal test set")
    thresholds = {model: load_manifest(study, model).thresholds for model in compared}
    read = test_set.filter(ids.isin(reads["image_id"]).to_numpy())
    curves = curve_tables([read], compared)["roc"]
    asked = curves[curves["finding"].isin(reads["finding"].unique())]
    figures.draw_readers(asked, compare_readers(reads, test_set, thresholds))


def _draw_films(study: Study, models: Sequence[str], cohort: str) -> None:
    viewer = load_viewer(study, cohort, Pseudonyms(study.paths.pseudonym_key))
    overlays = load_overlays(study, cohort)
    compared = {model: overlays[model] for model in models}
    if figure := side_by_side(viewer, compared, gallery_title(study, cohort)):
        figure.savefig(study.paths.paper / "figure_5.png", dpi=DPI)
    else:
        log.info(f"There is no Figure 5: {cohort} has no positive film that may be shown.")
