"""The series of like models along which the paper varies the amount of training data."""

from collections.abc import Mapping

from cxrgate.models.config import ModelConfig


def series_of(models: Mapping[str, ModelConfig]) -> dict[str, list[str]]:
    """Group the models that differ in `fraction` alone, or in `box_fraction` alone."""

    def alike(one: ModelConfig, *, but_for: set[str]) -> list[str]:
        rest = one.model_dump(exclude=but_for)
        return [name for name, other in models.items() if other.model_dump(exclude=but_for) == rest]

    series: dict[str, list[str]] = {}
    for name, model in models.items():
        is_sparse = model.box_fraction < model.fraction
        members = alike(model, but_for={"box_fraction" if is_sparse else "fraction"})
        label = " + ".join([model.network.architecture, *model.extra_cohorts])
        label += ", fewer boxes only" if is_sparse else ""
        if members not in series.values():
            series[f"{label}, as {name}" if label in series else label] = members
    return series
