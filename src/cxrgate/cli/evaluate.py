"""`cxrgate evaluate`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from cxrgate.cli.options import LabelWords, label_words, named_files
from cxrgate.errors import InputError, suggest
from cxrgate.findings import canonical_name

# Written only when asked for, and so removed when not: a folder never mixes two evaluations.
OPTIONAL_FILES = ("frozen_thresholds.csv", "validation_minus_test.csv", "reader_comparisons.csv")
PLOTS = ("roc", "froc", "forest", "calibration")


def evaluate(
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
    readers: Annotated[Path | None, Option(help="Radiologists' calls on the same films.")] = None,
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
    from cxrgate.config.section import check_name
    from cxrgate.evaluation.appraisal import Appraisal, appraise
    from cxrgate.evaluation.submission import InputTables
    from cxrgate.io.sheets import write_sheet
    from cxrgate.render.results import Results

    test = InputTables(
        truth,
        named_files("--scores", scores),
        images,
        boxes,
        named_files("--detections", detections),
    )
    frozen_on = named_files("--validation-scores", validation_scores)
    reference = reference or next(iter(test.scores))
    rates = tuple(sorted({1, *(false_marks or ())}))

    for option, names in [
        ("--detections", test.detections),
        ("--validation-scores", frozen_on),
        ("--reference", [reference]),
    ]:
        for name in set(names) - test.scores.keys():
            raise InputError(f'{option}: "{name}" has no --scores. {suggest(name, test.scores)}')
    _refuse(
        {
            "--detections needs --boxes.": bool(detections and not boxes),
            "--by needs --images.": bool(by and not images),
            "Give both --validation-truth and --validation-scores, or neither.": (
                bool(validation_truth) != bool(frozen_on)
            ),
            "--target-sensitivity needs validation files, and a value above 0 and up to 1.": (
                target_sensitivity is not None and not (frozen_on and 0 < target_sensitivity <= 1)
            ),
            "--iou must be at least 0 and below 1.": not 0 <= iou < 1,
            "--false-marks must be above 0.": not all(0 < rate < math.inf for rate in rates),
        }
    )
    try:
        check_name(cohort)
    except ValueError as error:
        raise InputError(f"--cohort: {error}") from error

    outcome = appraise(
        Appraisal(
            cohort=cohort,
            test=test,
            validation=InputTables(validation_truth, frozen_on) if validation_truth else None,
            readers=readers,
            findings=list(dict.fromkeys(map(canonical_name, finding or ()))),
            subgroup_variables=list(dict.fromkeys(map(canonical_name, by or ()))),
            words=label_words("--label", label),
            iou=iou,
            false_marks_per_film=rates,
            target_sensitivity=target_sensitivity,
        )
    )
    for name in (*OPTIONAL_FILES, *(f"plots/{cohort}_{plot}.png" for plot in PLOTS)):
        (out / name).unlink(missing_ok=True)
    results = Results(
        outcome.evidence,
        outcome.curves,
        reference,
        outcome.notes,
        readers=outcome.extra_tables.get("reader_comparisons"),
    )
    results.save(out)
    for name, table in outcome.extra_tables.items():
        write_sheet(table, out / f"{name}.csv")
    results.print()
    print(f"Every table and plot is in {out}.")


def _refuse(problems: Mapping[str, bool]) -> None:
    for message, applies in problems.items():
        if applies:
            raise InputError(message)
