"""`cxrgate plan`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cxrgate.cli.process import show_all
from cxrgate.errors import InputError

if TYPE_CHECKING:
    from cxrgate.gates.simulation import Chances

MOST_POSITIVES = 20_000
# Without --positives, the policy's minimum is doubled at most this often.
DOUBLINGS = 6


def plan(
    auc: Annotated[float, Option(help="The AUC that you expect the model really has.")],
    floor: Annotated[float | None, Option(help="The AUC that its lower bound must clear.")] = None,
    margin: Annotated[float | None, Option(help="The non-inferiority margin.")] = None,
    policy: Annotated[
        Path | None, Option(help="A policy or a params.yaml, for the chance of passing all of it.")
    ] = None,
    correlation: Annotated[float, Option(help="Between the model and the champion.")] = 0.5,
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
    candidates: Annotated[int, Option(min=1, help="How many models you will try at once.")] = 1,
    look: Annotated[int, Option(min=1, help="Which time it will be that you judge there.")] = 1,
) -> None:
    """Say how many patients a limit needs, or how likely a model is to pass a whole policy."""
    if policy is None:
        for_a_policy = (positives, internal_auc, lesion_sensitivity, cohorts * candidates * look)
        if for_a_policy != (None, None, None, 1):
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
    _show(rows, chances.left_out)


def _show(rows: dict[tuple[int, int], "Chances"], left_out: list[str]) -> None:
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
