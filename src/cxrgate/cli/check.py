"""`cxrgate check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from cxrgate.cli.options import LabelWords, label_words, named_files
from cxrgate.errors import InputError

if TYPE_CHECKING:
    from cxrgate.evaluation.submission import InputTables

EXIT_CODES = {"pass": 0, "fail": 3, "insufficient evidence": 4}


def check(
    policy: Annotated[Path, Option(help="A YAML file of limits, as under `gates` in params.yaml.")],
    truth: Annotated[Path, Option(help="The external cohort's labels.")],
    scores: Annotated[
        list[str], Option(metavar="NAME=FILE", help="candidate=FILE, and optionally champion=FILE.")
    ],
    out: Annotated[Path, Option(help="The folder for verdict.json.")],
    images: Annotated[Path | None, Option(help="Patient ids, and columns for subgroups.")] = None,
    boxes: Annotated[Path | None, Option(help="The lesions' boxes.")] = None,
    detections: Annotated[
        list[str] | None, Option(metavar="candidate=FILE", help="The candidate's boxes.")
    ] = None,
    internal_truth: Annotated[Path | None, Option(help="The internal test set's labels.")] = None,
    internal_scores: Annotated[Path | None, Option(help="The candidate's scores on it.")] = None,
    internal_images: Annotated[Path | None, Option(help="Its patient ids.")] = None,
    validation_truth: Annotated[Path | None, Option(help="Labels to fix thresholds on.")] = None,
    validation_scores: Annotated[Path | None, Option(help="The candidate's scores there.")] = None,
    label: LabelWords = None,
    cohort: Annotated[str, Option(help="The external cohort's name.")] = "external",
) -> None:
    """Gate a model on its score files. Exits 0 for pass, 3 for fail and 4 for thin evidence."""
    from cxrgate.config.policy import Policy
    from cxrgate.evaluation.submission import InputTables
    from cxrgate.gates.evidence import CANDIDATE
    from cxrgate.gates.judge import judge
    from cxrgate.gates.score_files import CHAMPION, ScoreFiles
    from cxrgate.render.summary import print_checks

    # An earlier pass must not be left lying beside a run that failed.
    (out / "verdict.json").unlink(missing_ok=True)
    scored, marked = named_files("--scores", scores), named_files("--detections", detections)
    if CANDIDATE not in scored or (scored.keys() | marked.keys()) - {CANDIDATE, CHAMPION}:
        raise InputError(f"Name the files {CANDIDATE}=FILE and, if there is one, {CHAMPION}=FILE.")
    if marked and not boxes:
        raise InputError("--detections needs --boxes.")
    limits = Policy.load(policy)
    files = ScoreFiles(
        cohort,
        InputTables(truth, scored, images, boxes, marked),
        _other_set("internal", internal_truth, internal_scores, internal_images),
        _other_set("validation", validation_truth, validation_scores),
        label_words("--label", label),
    )

    evidence = files.evidence(limits)
    verdict = judge(evidence, limits, subject=files.hashes())
    verdict.save(out / "verdict.json")
    for note in evidence.external[cohort].notes:
        print(note)
    print_checks(verdict)
    for option, files_of in {
        "--images": files.external,
        "--internal-images": files.internal,
    }.items():
        if files_of and not files_of.images:
            print(f"Without {option}, each film was counted as its own patient.")
    raise Exit(EXIT_CODES[verdict.verdict])


def _other_set(
    name: str, truth: Path | None, scores: Path | None, images: Path | None = None
) -> "InputTables | None":
    from cxrgate.evaluation.submission import InputTables
    from cxrgate.gates.evidence import CANDIDATE

    if truth and scores:
        return InputTables(truth, {CANDIDATE: scores}, images)
    if truth or scores or images:
        raise InputError(f"Give both --{name}-truth and --{name}-scores, or neither.")
    return None
