"""The stage that writes a paper's tables and figures, if params.yaml has a `paper` section."""

from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_study, load_test_cohort, load_thresholds
from cxrgate.cli.stages.gallery import load_exhibit, load_lightbox
from cxrgate.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    import pandas as pd

    from cxrgate.config.study import StudyConfig
    from cxrgate.evaluation.cases import Cases
    from cxrgate.paper.figures import Manuscript


def paper() -> None:
    """Write Tables 1 to 3 and Figures 2 to 5 of Luo et al., and the annotation budget."""
    study = load_study()
    layout.PAPER.mkdir(parents=True, exist_ok=True)
    if study.paper is None:
        # DVC warns of an empty output.
        (layout.PAPER / "none").write_text("params.yaml has no paper section.\n")
        return

    from cxrgate.config.study import INTERNAL
    from cxrgate.evaluation.evidence import Evidence
    from cxrgate.io.tables import COMPARISONS, SUBGROUPS, load_metrics
    from cxrgate.paper.budget import annotation_budget
    from cxrgate.paper.figures import Manuscript

    manuscript = Manuscript(study, study.paper, layout.PAPER)
    evidence = Evidence(
        load_metrics(layout.METRICS),
        load_metrics(layout.COMPARISONS, COMPARISONS),
        load_metrics(layout.SUBGROUPS, SUBGROUPS),
    )
    manuscript.write_tables(evidence)
    manuscript.draw_learning_curves(evidence.metrics)
    manuscript.draw_budget(
        annotation_budget(*_internal(study, study.models, study.findings), _budgets(study))
    )
    if study.paper.reads:
        _draw_readers(manuscript, study.paper.reads)
    _draw_films(manuscript, next(iter(study.paper.localisation), INTERNAL))
    print(f"The tables and figures are in {layout.PAPER}.")


def _internal(
    study: "StudyConfig", models: "Iterable[str]", findings: list[str]
) -> tuple["pd.DataFrame", list["Cases"]]:
    from cxrgate.config.study import INTERNAL
    from cxrgate.evaluation.cases import JoinedTables

    cohort, predictions = load_test_cohort(study, INTERNAL)
    joined = JoinedTables(cohort, {model: predictions[model] for model in models})
    return cohort.images, list(map(joined.cases, joined.labelled(findings)))


def _budgets(study: "StudyConfig") -> dict[str, dict[str, int]]:
    from cxrgate.cohorts.split import as_seen_by
    from cxrgate.io.tables import Cohort
    from cxrgate.paper.figures import series_of

    training = Cohort.load(layout.DEVELOPMENT).in_splits("train")

    def boxes_of(name: str) -> int:
        seen = as_seen_by(study.models[name], training, study.training_cohorts(name))
        return int(seen.boxes["finding"].isin(study.findings).sum())

    return {
        series: {name: boxes_of(name) for name in names}
        for series, names in series_of(study.models).items()
        if study.models[names[0]].architecture == "chexdet"
    }


def _draw_readers(manuscript: "Manuscript", sheet: "Path") -> None:
    from cxrgate.config.study import INTERNAL
    from cxrgate.evaluation.curves import curve_tables
    from cxrgate.evaluation.evidence import HeldOut
    from cxrgate.evaluation.inputs import read_reads
    from cxrgate.evaluation.metrics import AnalysisPlan
    from cxrgate.evaluation.readers import compare_readers

    if not sheet.is_file():
        raise InputError(
            f"{layout.PARAMS}, paper.reads: there is no file {sheet}.\n"
            "Put the radiologists' calls there, or remove that line."
        )
    study, compared = manuscript.study, manuscript.paper.compared
    images, findings = _internal(study, compared, study.reported_findings)
    if len(internal := study.cohorts_in_role("internal")) == 1 and study.cohorts_in_role("extra"):
        # Pooling with an extra cohort has prefixed the ids that the readers knew the films by.
        images = images.assign(image_id=images["image_id"].str.removeprefix(f"{internal[0]}/"))
    reads = read_reads(
        sheet, study.reported_findings, images["image_id"], {}, among="the internal test set"
    )
    plan = AnalysisPlan({model: load_thresholds(model) for model in compared})
    read = images["image_id"].isin(reads["image_id"]).to_numpy()
    asked = [cases.where(read) for cases in findings if cases.finding in set(reads["finding"])]
    curves = curve_tables([HeldOut(INTERNAL, asked)])["roc"]
    manuscript.draw_readers(curves, compare_readers(reads, images, findings, plan))


def _draw_films(manuscript: "Manuscript", name: str) -> None:
    from cxrgate.paper.figures import DPI
    from cxrgate.render.figures.gallery import side_by_side
    from cxrgate.render.figures.pseudonyms import Pseudonyms

    study = manuscript.study
    cohort, predictions = load_test_cohort(study, name)
    viewer = load_lightbox(study, cohort, Pseudonyms(layout.PSEUDONYM_KEY))
    overlays = {one: load_exhibit(one, name, predictions[one]) for one in manuscript.paper.compared}
    title = "\n".join(filter(None, [f"Test cohort: {name}", study.notice]))
    if figure := side_by_side(viewer, overlays, title):
        figure.savefig(layout.PAPER / "figure_5.png", dpi=DPI)
    else:
        print(f"There is no Figure 5: {name} has no positive film that may be shown.")
