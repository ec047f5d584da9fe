"""The gate on whether scores can be read as probabilities."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator

from cxrgate.gates.gate import CohortGate, Question
from cxrgate.gates.verdict import Check, worst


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
    caps_films_per_patient = False

    calibration_slope: Span | None = None
    calibration_intercept: Span | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        for metric in self.limits:
            if (span := getattr(self, metric)) is not None:
                yield worst([question.above(span[0], metric), question.below(span[1], metric)])
