"""`cxrgate check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

import cxrgate
from cxrgate.cli.options import (
    Headings,
    LabelWords,
    Prevalences,
    headings,
    label_words,
    named_files,
    named_numbers,
    naming_options,
    prevalences,
)
from cxrgate.cli.process import show_all
from cxrgate.errors import InputError

EXIT_CODES = {"pass": 0, "fail": 3, "insufficient evidence": 4}
EACH = "For several cohorts, repeat it as COHORT=FILE."

type Repeated = list[str] | None


def check(
    context: Context,
    policy: Annotated[Path, Option(help="A YAML file of limits, or a whole params.yaml.")],
    truth: Annotated[list[str], Option(metavar="FILE", help=f"The external labels. {EACH}")],
    scores: Annotated[
        list[str],
        Option(
            metavar="NAME=FILE",
            help="candidate=FILE, and optionally champion=FILE. For several cohorts, COHORT=FILE, "
            "and optionally COHORT:champion=FILE.",
        ),
    ],
    out: Annotated[Path, Option(help="The folder for the verdict and the dossier.")],
    images: Annotated[
        list[str] | None, Option(metavar="FILE", help=f"Patient ids, and subgroups. {EACH}")
    ] = None,
    boxes: Annotated[
        list[str] | None, Option(metavar="FILE", help=f"The lesions' boxes. {EACH}")
    ] = None,
    detections: Annotated[
        list[str] | None, Option(metavar="candidate=FILE", help=f"The candidate's boxes. {EACH}")
    ] = None,
    internal_truth: Annotated[Path | None, Option(help="The internal test set's labels.")] = None,
    internal_scores: Annotated[Path | None, Option(help="The candidate's scores on it.")] = None,
    internal_images: Annotated[Path | None, Option(help="Its patient ids.")] = None,
    validation_truth: Annotated[Path | None, Option(help="Labels to fix thresholds on.")] = None,
    validation_scores: Annotated[Path | None, Option(help="The candidate's scores there.")] = None,
    threshold: Annotated[
        list[str] | None, Option(metavar="FINDING=SCORE", help="The maker's own threshold.")
    ] = None,
    column: Headings = None,
    label: LabelWords = None,
    awaiting_labels: Annotated[
        bool, Option("--awaiting-labels", help="Scored films with no label are still to be read.")
    ] = False,
    cohort: Annotated[str, Option(help="The cohort's name, if there is only one.")] = "external",
    candidates: Annotated[int, Option(help="How many models you are trying at this look.")] = 1,
    look: Annotated[int, Option(help="Which time this is that you judge on these films.")] = 1,
    name: Annotated[str, Option(help="What the dossier calls the model.")] = "candidate",
    prevalence: Prevalences = None,
) -> None:
    """Gate a model on its score files. Exits 0 for pass, 3 for fail and 4 for thin evidence."""
    from cxrgate.api import DOSSIER, clear
    from cxrgate.report.summary import every_check

    clear(out)
    read = _of_several_cohorts if len(truth) > 1 else _of_one_cohort
    renamed = {"label_words": "--label", "thresholds": "--threshold", "columns": "--column"}
    with naming_options(context, **renamed):
        verdict = cxrgate.check(
            policy,
            **read({"truth": truth, "images": images, "boxes": boxes}, scores, detections),
            internal_truth=internal_truth,
            internal_scores=internal_scores,
            internal_images=internal_images,
            validation_truth=validation_truth,
            validation_scores=validation_scores,
            thresholds=named_numbers("--threshold", threshold),
            columns=headings("--column", column),
            label_words=label_words("--label", label),
            awaiting_labels=awaiting_labels,
            cohort=cohort,
            candidates=candidates,
            look=look,
            name=name,
            prevalence=prevalences(prevalence),
            out=out,
        )
    *checks, ending = every_check(verdict)
    show_all([*checks, f"The dossier is {out / DOSSIER}.", ending])
    raise Exit(EXIT_CODES[verdict.verdict])


def _of_one_cohort(
    tables: dict[str, Repeated], scores: Repeated, detections: Repeated
) -> dict[str, Any]:
    for kind, given in tables.items():
        if given and len(given) > 1:
            raise InputError(f"--{kind} is given twice, for one cohort. Give it once.")
    return {kind: Path(given[0]) if given else None for kind, given in tables.items()} | {
        "scores": named_files("--scores", scores),
        "detections": named_files("--detections", detections),
    }


def _of_several_cohorts(
    tables: dict[str, Repeated], scores: Repeated, detections: Repeated
) -> dict[str, Any]:
    if not all("=" in given for given in tables["truth"] or ()):
        raise InputError("--truth is given twice. Give it once, or name each as COHORT=FILE.")
    return {kind: named_files(f"--{kind}", given) for kind, given in tables.items()} | {
        "scores": _by_cohort_and_role("--scores", scores),
        "detections": _by_cohort_and_role("--detections", detections),
    }


def _by_cohort_and_role(option: str, given: Sequence[str] | None) -> dict[str, dict[str, Path]]:
    files: dict[str, dict[str, Path]] = {}
    for key, path in named_files(option, given).items():
        cohort, _, role = key.partition(":")
        if files.setdefault(cohort, {}).setdefault(role or "candidate", path) is not path:
            raise InputError(f'{option} names "{cohort}" twice. Give it once.')
    return files
