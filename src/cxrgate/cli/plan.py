"""`cxrgate plan`."""

import math
from typing import Annotated

from typer import Option

from cxrgate.errors import InputError


def plan(
    auc: Annotated[float, Option(help="The AUC that you expect the model really has.")],
    floor: Annotated[float | None, Option(help="The AUC that its lower bound must clear.")] = None,
    margin: Annotated[float | None, Option(help="The non-inferiority margin.")] = None,
    correlation: Annotated[
        float, Option(help="Between the two models' AUC estimates, for --margin.")
    ] = 0.5,
    negatives_per_positive: Annotated[float, Option(help="The cohort's mix.")] = 1,
    power: Annotated[float, Option(help="The chance of passing that you want.")] = 0.8,
) -> None:
    """Say how many positive patients an AUC floor or a non-inferiority margin needs."""
    from cxrgate import stats

    if floor is None and margin is None:
        raise InputError("Give --floor, --margin or both.")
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
