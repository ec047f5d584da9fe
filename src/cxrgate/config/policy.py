"""The `gates` section: what a model must show on external cohorts."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from cxrgate.config.section import Finding, Name, Section, Share

PERFORMANCE_LIMITS = (
    "auc_floor",
    "max_auc_drop",
    "noninferiority_margin",
    "localisation_floor",
    "sensitivity_floor",
    "specificity_floor",
    "subgroup_auc_floor",
)


def _check_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError(f"{list(span)} is no range. Put the lower limit first.")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_check_order)]
Text = Annotated[str, Field(min_length=1)]


class Policy(Section):
    """A limit that is left out switches its gate off, and the verdict says so."""

    findings: list[Finding] = Field(min_length=1)
    cohorts: dict[Finding, Annotated[list[Name], Field(min_length=1)]] = Field(default_factory=dict)
    min_positives: PositiveInt = 50
    min_negatives: PositiveInt | None = None
    accept_model_labels: bool = False

    auc_floor: Share | None = None
    max_auc_drop: Share | None = None
    noninferiority_margin: Share | None = None
    localisation_floor: Share | None = None
    localisation_waiver: Text | None = None
    sensitivity_floor: Share | None = None
    specificity_floor: Share | None = None
    subgroup_auc_floor: Share | None = None
    subgroups: dict[Finding, Literal["all"] | Annotated[list[Text], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    calibration_slope: Span | None = None
    calibration_intercept: Span | None = None
    shortcut_auc_ceiling: Share | None = None

    approvers: list[Text] = Field(default_factory=list)

    @model_validator(mode="after")
    def _demand_a_performance_gate(self) -> Self:
        # Calibration is none: a model that gives every film the prevalence is well calibrated.
        if all(getattr(self, key) is None for key in PERFORMANCE_LIMITS):
            raise ValueError(
                "no performance gate is set, so any model would pass. "
                f"Set one of: {', '.join(PERFORMANCE_LIMITS)}."
            )
        return self

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.localisation_floor is not None and self.localisation_waiver:
            raise ValueError("localisation has both a floor and a waiver. Remove one.")
        if (self.subgroup_auc_floor is None) == bool(self.subgroups):
            raise ValueError("subgroups and subgroup_auc_floor need each other. Set both.")
        if len(set(self.findings)) < len(self.findings):
            raise ValueError("findings lists one of them twice. Remove it.")
        for finding in self.cohorts.keys() - self.findings:
            raise ValueError(f'cohorts names "{finding}", which is not under findings. Add it.')
        return self
