"""A few numbers per model and cohort, for `dvc metrics show` and the verdict table."""

import pandas as pd

HEADLINE_METRICS = ["auc", "sensitivity_at_1fp"]


def headline_means(metrics: pd.DataFrame) -> dict[str, dict[str, dict[str, float]]]:
    """Average each headline figure over the findings that have it: model, cohort, metric."""
    rows = metrics[metrics["metric"].isin(HEADLINE_METRICS)].dropna(subset="estimate")
    means = rows.groupby(["model", "cohort", "metric"], sort=False)["estimate"].mean()
    nested: dict[str, dict[str, dict[str, float]]] = {}
    for (model, cohort, metric), mean in zip(means.index, means, strict=True):
        nested.setdefault(model, {}).setdefault(cohort, {})[f"mean_{metric}"] = round(mean, 4)
    return nested
