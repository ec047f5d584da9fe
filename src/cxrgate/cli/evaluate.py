"""`cxrgate evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import cxrgate
from cxrgate.cli.options import (
    Headings,
    LabelWords,
    Prevalences,
    headings,
    label_words,
    named_files,
    naming_options,
    prevalences,
)
from cxrgate.cli.process import show_all
from cxrgate.errors import refuse_unknown


def evaluate(
    context: Context,
    truth: Annotated[Path, Option(help="Labels: long, or with a column per finding.")],
    scores: Annotated[list[str], Option(metavar="NAME=FILE", help="A model's scores. Repeatable.")],
    out: Annotated[Path, Option(help="The folder for tables and plots.")],
    images: Annotated[Path | None, Option(help="Patient ids, and columns for subgroups.")] = None,
    boxes: Annotated[Path | None, Option(help="The lesions' boxes.")] = None,
    detections: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="A model's boxes. Repeatable.")
    ] = None,
    finding: Annotated[
        list[str] | None, Option(help="Evaluate only this, merged or plain. Repeatable.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(help="A column of --images to form subgroups by. Repeatable.")
    ] = None,
    validation_truth: Annotated[Path | None, Option(help="Labels to fix thresholds on.")] = None,
    validation_scores: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="Scores to fix thresholds on.")
    ] = None,
    target_sensitivity: Annotated[
        float | None, Option(help="Fix thresholds at this sensitivity, not at Youden's point.")
    ] = None,
    confidence: Annotated[
        float | None, Option(help="The chance that the target sensitivity is truly reached.")
    ] = None,
    prevalence: Prevalences = None,
    readers: Annotated[Path | None, Option(help="Radiologists' calls on the same films.")] = None,
    column: Headings = None,
    label: LabelWords = None,
    iou: Annotated[float, Option(help="A mark hits a lesion above this overlap.")] = 0.5,
    false_marks: Annotated[
        list[float] | None, Option(help="Also give lesion sensitivity at this rate per film.")
    ] = None,
    reference: Annotated[
        str | None, Option(help="The model that p-values are against.", show_default="the first")
    ] = None,
    cohort: Annotated[str, Option(help="The cohort's name in the results.")] = "test",
) -> None:
    """Measure and compare models from their score files."""
    from cxrgate.report.results import ResultsReport

    scored = named_files("--scores", scores)
    reference = reference or next(iter(scored))
    with naming_options(context, findings="--finding", label_words="--label", columns="--column"):
        refuse_unknown("`reference`", [reference], "has no `scores`", scored)
        results = cxrgate.evaluate(
            truth,
            scored,
            images=images,
            boxes=boxes,
            detections=named_files("--detections", detections),
            findings=finding,
            by=by,
            validation_truth=validation_truth,
            validation_scores=named_files("--validation-scores", validation_scores),
            target_sensitivity=target_sensitivity,
            confidence=confidence,
            prevalence=prevalences(prevalence),
            readers=readers,
            columns=headings("--column", column),
            label_words=label_words("--label", label),
            iou=iou,
            false_marks=false_marks or (),
            cohort=cohort,
        )
    report = ResultsReport(results, reference)
    report.save(out)
    show_all([*report.printout(), f"Every table and plot is in {out}."])
