"""The commands that work on score files alone: `check`, `evaluate` and `plan`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

import cxrgate
from cxrgate.cli.options import (
    IMAGES,
    OUT,
    Headings,
    LabelWords,
    Prevalences,
    headings,
    label_words,
    named_files,
    naming_options,
    prevalences,
    thresholds_by_model,
)
from cxrgate.cli.process import show_all
from cxrgate.errors import InputError, refuse_unknown

if TYPE_CHECKING:
    from cxrgate.gates.policy import Policy
    from cxrgate.gates.simulation import Chances
    from cxrgate.gates.verdict import Look

EXIT_CODES = {"pass": 0, "fail": 3, "insufficient evidence": 4}
SAMPLE = "A draw's sample.csv, if the truth has no weights of its own."
POLICY = "A YAML file of limits, or a whole params.yaml."
CANDIDATES = "How many models you try at once."
LOOK = "Which try this is on these films."
MOST_POSITIVES = 20_000
# Without --positives, the policy's minimum is doubled at most this often.
DOUBLINGS = 6

type Repeated = list[str] | None


def check(
    context: Context,
    policy: Annotated[Path, Option(help=POLICY)],
    truth: Annotated[list[str], Option(metavar="FILE", help="The labels.")],
    scores: Annotated[
        list[str],
        Option(
            metavar="NAME=FILE",
            help="A model's scores. The one in use is named champion. Repeatable.",
        ),
    ],
    out: Annotated[Path, Option(help=OUT)],
    images: Annotated[list[str] | None, Option(metavar="FILE", help=IMAGES)] = None,
    boxes: Annotated[list[str] | None, Option(metavar="FILE", help="The lesions' boxes.")] = None,
    detections: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="A model's boxes. Repeatable.")
    ] = None,
    sample: Annotated[list[str] | None, Option(metavar="FILE", help=SAMPLE)] = None,
    internal_truth: Annotated[Path | None, Option(help="The internal test set's labels.")] = None,
    internal_scores: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="A candidate's scores on it.")
    ] = None,
    internal_images: Annotated[Path | None, Option(help="Its patient ids.")] = None,
    validation_truth: Annotated[Path | None, Option(help="Labels to fix thresholds on.")] = None,
    validation_scores: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="Scores to fix thresholds on.")
    ] = None,
    threshold: Annotated[
        list[str] | None, Option(metavar="[NAME:]FINDING=SCORE", help="A maker's own threshold.")
    ] = None,
    readers: Annotated[
        list[str] | None, Option(metavar="FILE", help="Radiologists' own calls.")
    ] = None,
    column: Headings = None,
    label: LabelWords = None,
    awaiting_labels: Annotated[
        bool, Option("--awaiting-labels", help="Scored films with no label are still to be read.")
    ] = False,
    cohort: Annotated[str, Option(help="The cohort's name.")] = "external",
    candidates: Annotated[int, Option(help=CANDIDATES)] = 1,
    look: Annotated[int, Option(help=LOOK)] = 1,
    name: Annotated[str, Option(help="What the dossier calls the model.")] = "candidate",
    prevalence: Prevalences = None,
) -> None:
    """Gate models on their score files. Exits 0 for a pass, 3 for fail and 4 for thin evidence.

    For several cohorts, repeat each table's option as COHORT=FILE. Scores and detections are then
    COHORT:NAME=FILE, or COHORT=FILE if there is one candidate.
    """
    from cxrgate.api.check_outputs import COMPARISON, DOSSIER, clear
    from cxrgate.gates.ranking import Choice
    from cxrgate.report.summary import every_candidate, every_check

    clear(out)
    read = _of_several_cohorts if len(truth) > 1 else _of_one_cohort
    renamed = {"label_words": "--label", "thresholds": "--threshold", "columns": "--column"}
    with naming_options(context, **renamed):
        tables = {"truth": truth, "images": images, "boxes": boxes, "sample": sample}
        given = read(tables | {"readers": readers}, scores, detections)
        by_cohort = given["scores"].values() if len(truth) > 1 else [given["scores"]]
        models = sorted({model for own in by_cohort for model in own} - {"champion"})
        verdict = cxrgate.check(
            policy,
            **given,
            internal_truth=internal_truth,
            internal_scores=_by_model("--internal-scores", internal_scores, models),
            internal_images=internal_images,
            validation_truth=validation_truth,
            validation_scores=_by_model("--validation-scores", validation_scores, models),
            thresholds=thresholds_by_model(threshold, models),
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
    if isinstance(verdict, Choice):
        *said, ending = every_candidate(verdict)
        show_all([*said, f"The page is {out / COMPARISON}.", ending])
    else:
        *said, ending = every_check(verdict)
        show_all([*said, f"The dossier is {out / DOSSIER}.", ending])
    raise Exit(EXIT_CODES[verdict.verdict])


def _by_model(option: str, given: Repeated, models: Sequence[str]) -> dict[str, Path] | Path | None:
    """Parse NAME=FILE for each model. A plain FILE is the only candidate's."""
    if not given or all(text.partition("=")[0] in models and "=" in text for text in given):
        return named_files(option, given) or None
    if len(given) > 1:
        raise InputError(
            f"{option} is given twice. Give it once, or name each candidate's as NAME=FILE."
        )
    return Path(given[0])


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


def evaluate(
    context: Context,
    truth: Annotated[Path, Option(help="The labels.")],
    scores: Annotated[list[str], Option(metavar="NAME=FILE", help="A model's scores. Repeatable.")],
    out: Annotated[Path, Option(help=OUT)],
    images: Annotated[Path | None, Option(help=IMAGES)] = None,
    boxes: Annotated[Path | None, Option(help="The lesions' boxes.")] = None,
    detections: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="A model's boxes. Repeatable.")
    ] = None,
    sample: Annotated[Path | None, Option(help=SAMPLE)] = None,
    finding: Annotated[list[str] | None, Option(help="Only this finding. Repeatable.")] = None,
    by: Annotated[
        list[str] | None,
        Option(
            help="A column of up to 50 values to form subgroups by. Repeatable.",
            show_default="sex, age, view, site, manufacturer",
        ),
    ] = None,
    validation_truth: Annotated[Path | None, Option(help="Labels to fix thresholds on.")] = None,
    validation_scores: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="Scores to fix thresholds on.")
    ] = None,
    target_sensitivity: Annotated[
        float | None, Option(help="Fix thresholds at this sensitivity, not at Youden's point.")
    ] = None,
    confidence: Annotated[
        float | None, Option(help="The chance that it is truly reached.", show_default="0.95")
    ] = None,
    prevalence: Prevalences = None,
    readers: Annotated[Path | None, Option(help="Radiologists' own calls.")] = None,
    column: Headings = None,
    label: LabelWords = None,
    iou: Annotated[float, Option(help="A mark hits a lesion above this overlap.")] = 0.5,
    false_marks: Annotated[
        list[float] | None,
        Option(help="Give lesion sensitivity at this rate per film, as well as at 1."),
    ] = None,
    reference: Annotated[
        str | None, Option(help="The model that p-values are against.", show_default="the first")
    ] = None,
    cohort: Annotated[str, Option(help="The cohort's name.")] = "test",
) -> None:
    """Measure and compare models from their score files."""
    from cxrgate.data.receipts import writing_outputs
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
            sample=sample,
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
    with writing_outputs("evaluate", report.files(out)):
        report.save(out)
    show_all([*report.printout(), f"The results are in {out}."])


def plan(
    auc: Annotated[float, Option(help="The model's true AUC, as you expect it.")],
    floor: Annotated[float | None, Option(help="The AUC that its lower bound must clear.")] = None,
    margin: Annotated[float | None, Option(help="The non-inferiority margin.")] = None,
    policy: Annotated[Path | None, Option(help=POLICY)] = None,
    correlation: Annotated[float, Option(help="Between its AUC and the champion's.")] = 0.5,
    negatives_per_positive: Annotated[float, Option(help="The cohort's mix.")] = 1,
    power: Annotated[float, Option(help="The chance of passing that you want.")] = 0.8,
    positives: Annotated[
        int | None, Option(min=2, max=MOST_POSITIVES, help="The positive patients that you have.")
    ] = None,
    internal_auc: Annotated[
        float | None, Option(help="Its AUC at its own hospital, if that is not --auc.")
    ] = None,
    lesion_sensitivity: Annotated[
        float | None, Option(help="The share of lesions that it finds at one false mark a film.")
    ] = None,
    cohorts: Annotated[int, Option(min=1, help="How many external cohorts there are.")] = 1,
    candidates: Annotated[int, Option(min=1, help=CANDIDATES)] = 1,
    look: Annotated[int, Option(min=1, help=LOOK)] = 1,
    prevalence: Annotated[
        list[str] | None,
        Option(
            metavar="[FINDING=]SHARE", help="How common a finding is, to plan a sample's reads."
        ),
    ] = None,
    films: Annotated[int, Option(min=200, max=200_000, help="The films to draw from.")] = 20_000,
    reports_find: Annotated[
        float, Option(min=0, max=1, help="The share of the positives that their reports name.")
    ] = 0.9,
    reports_flag: Annotated[
        float, Option(min=0, max=1, help="The share of the negatives that they call positive.")
    ] = 0.01,
) -> None:
    """Say how many patients or reads a limit needs, or how likely a model is to pass a policy."""
    if policy is None:
        for_a_policy = (positives, internal_auc, lesion_sensitivity, cohorts * candidates * look)
        if prevalence or for_a_policy != (None, None, None, 1):
            raise InputError("Those options describe a whole study. Give --policy too.")
        _plan_limits(auc, floor, margin, correlation, negatives_per_positive, power)
        return
    if floor is not None or margin is not None:
        raise InputError("--policy holds the limits. Leave out --floor and --margin.")
    from cxrgate.gates.policy import read_policy
    from cxrgate.gates.simulation import Expectation, chances_of_passing
    from cxrgate.gates.verdict import Look

    shares = {"auc": auc, "internal-auc": internal_auc, "lesion-sensitivity": lesion_sensitivity}
    for option, share in (shares | {"power": power}).items():
        if share is not None and not 0 < share < 1:
            raise InputError(f"--{option} is {share:g}. Give a share above 0 and below 1.")
    if not (-1 <= correlation < 1 and 0 < negatives_per_positive <= 100):
        raise InputError("--correlation must be below 1, and --negatives-per-positive at most 100.")
    limits = read_policy(policy)
    if stated := prevalences(prevalence):
        if (positives, internal_auc, lesion_sensitivity, cohorts) != (None, None, None, 1):
            raise InputError("--prevalence plans one hospital's reads. Leave out the other counts.")
        hospital = {
            "films": films,
            "auc": auc,
            "reports_find": reports_find,
            "reports_flag": reports_flag,
        }
        _plan_reads(limits, stated, hospital, Look(number=look, candidates=candidates), power)
        return
    model = Expectation(
        auc=auc,
        internal_auc=internal_auc or auc,
        lesion_sensitivity=lesion_sensitivity,
        correlation=correlation,
    )
    ladder = (max(2, limits.min_positives) * 2**step for step in range(DOUBLINGS + 1))
    rows = {}
    for count in [positives] if positives else ladder:
        negatives = math.ceil(count * negatives_per_positive)
        rows[count, negatives] = chances = chances_of_passing(
            limits,
            model,
            positives=count,
            negatives=negatives,
            cohorts=cohorts,
            look=Look(number=look, candidates=candidates),
        )
        if chances.of_policy >= power or 2 * count > MOST_POSITIVES:
            break
    _show_chances(rows, chances.left_out)


def _plan_reads(
    policy: "Policy",
    stated: float | dict[str, float],
    hospital: dict[str, Any],
    look: "Look",
    power: float,
) -> None:
    from cxrgate.data.settings import parse_as
    from cxrgate.gates import read_plan
    from cxrgate.metrics.thresholds import Prevalence, prevalence_of
    from cxrgate.report.text import TextTable

    parsed = parse_as(Prevalence, stated, origin="--prevalence")
    shares = {finding: prevalence_of(finding, parsed) or 0 for finding in policy.findings}
    if lacking := [finding for finding, share in shares.items() if not share]:
        raise InputError(f"--prevalence has no share for {', '.join(lacking)}. Add it.")
    expected = read_plan.ExpectedHospital(prevalence=shares, **hospital)
    rows = [
        [f"{reads:,}", f"{designed:.0%}", f"{plain:.0%}"]
        for reads, designed, plain in read_plan.chances_by_reads(policy, expected, look, power)
    ]
    left_out = ", ".join([*read_plan.gates_left_out(policy), "any champion"])
    show_all(
        [
            TextTable(["Reads", "Passes, by design", "Passes, at random"], rows),
            f"Each row rests on {read_plan.HOSPITALS * read_plan.DRAWS_EACH} simulated studies of "
            f"{expected.films:,} films. The reports find {expected.reports_find:.0%} of the "
            f"positives, whatever the model does, and flag {expected.reports_flag:.1%} of the "
            "others. The model is calibrated, with thresholds at Youden's point.",
            f"The true chance may be lower, since these were not simulated: {left_out}.",
        ]
    )


def _show_chances(rows: dict[tuple[int, int], "Chances"], left_out: list[str]) -> None:
    from cxrgate.gates.simulation import STUDIES
    from cxrgate.report.text import TextTable

    cells = []
    for (positives, negatives), chances in rows.items():
        gate = min(chances.of_gate, key=chances.of_gate.__getitem__)
        hardest = f"{gate}, {chances.of_gate[gate]:.0%}"
        cells.append([f"{positives:,} / {negatives:,}", f"{chances.of_policy:.0%}", hardest])
    show_all(
        [
            TextTable(["Patients + / -", "Passes the policy", "The hardest gate alone"], cells),
            f"Each row rests on {STUDIES} simulated studies. The counts are for each finding in "
            "each cohort, and for the validation and internal test sets too. Findings and cohorts "
            "are taken to be independent, the model to be calibrated, and any champion to be just "
            "as good. Thresholds are put at Youden's point, whatever the study's own rule.",
            "The true chance may be lower, since these were not simulated: "
            f"{', '.join([*left_out, 'the comparison with a fixed box'])}.",
        ]
    )


def _plan_limits(
    auc: float,
    floor: float | None,
    margin: float | None,
    correlation: float,
    negatives_per_positive: float,
    power: float,
) -> None:
    """Print the patients that a floor and a margin each need."""
    from cxrgate import stats

    if floor is None and margin is None:
        raise InputError("Give --floor, --margin or both, or else --policy.")
    design = {"negatives_per_positive": negatives_per_positive, "power": power}
    needs = {}
    try:
        if floor is not None:
            needs[f"A floor of {floor:g}"] = stats.positives_for_floor(auc, floor, **design)
        if margin is not None:
            needs[f"A margin of {margin:g}"] = stats.positives_for_margin(
                auc, margin, correlation=correlation, **design
            )
    except stats.NotEstimableError as error:
        raise InputError(f"No number of patients would do: {error}.") from error
    for goal, positives in needs.items():
        print(
            f"{goal} needs about {positives:,} positive and "
            f"{math.ceil(positives * negatives_per_positive):,} negative patients, "
            f"for {power:.0%} power at an AUC of {auc:g}."
        )
    print("That is for each check alone. --policy gives the chance of passing them all.")
