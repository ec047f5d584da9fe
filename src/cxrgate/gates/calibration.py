"""The gate on whether scores can be read as probabilities."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from pydantic import AfterValidator

from cxrgate import stats
from cxrgate.gates.bounds import with_normal_bounds
from cxrgate.gates.checks import Check, worst
from cxrgate.gates.gate import CohortGate, GateInput


def _check_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError(f"{list(span)} is no range. Put the lower limit first.")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_check_order)]


class Calibration(CohortGate):
    """It measures no performance: a model that gives every film the prevalence is calibrated."""

    name = "calibration"
    question = "Can its scores be read as probabilities?"
    remedy = "Scores that are calibrated again, on other films from a hospital like this one."
    limits = ("calibration_slope", "calibration_intercept")
    # Cutting patients' films down would change the prevalence that it is judged against.
    can_be_carried = False

    calibration_slope: Span | None = None
    calibration_intercept: Span | None = None

    def checks_on(self, given: GateInput) -> Iterator[Check]:
        builder, sample = given.check, given.cases.labelled
        for figure, span, measure in (
            ("calibration slope", self.calibration_slope, stats.calibration_slope),
            ("calibration intercept", self.calibration_intercept, stats.calibration_intercept),
        ):
            if span is not None:
                fit = with_normal_bounds(
                    partial(measure, sample.labels, given.scores, patients=sample.patients)
                )
                yield worst(
                    [builder.above(span[0], figure, fit), builder.below(span[1], figure, fit)]
                )
