"""`Results`: every figure and interval of some models on some test sets, as long tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Self

import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import COMPARISONS, METRICS, SUBGROUPS, conform, load_metrics
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.metrics.curves import curve_tables
from cxrgate.metrics.figures import ALPHA, Figures, Row, cells_of
from cxrgate.metrics.fixed_box import FIXED_BOX, with_fixed_box
from cxrgate.metrics.names import LESION_SENSITIVITY, POINTING, all_metrics, is_of_marks
from cxrgate.metrics.pointing import mean_pointing, with_fixed_point
from cxrgate.metrics.seeds import MEAN
from cxrgate.metrics.subgroups import subgroups_of

HOLM_FAMILY = ["cohort", "model_a", "model_b", "metric"]
HEADLINE_METRICS = ["auc", LESION_SENSITIVITY]
BASELINE = f"{FIXED_BOX}_"
"""Before a localisation figure's name, it names the same figure for the fixed box."""

type Thresholds = Mapping[str, Mapping[str, float]]
"""By model, then by finding."""


@dataclass(frozen=True)
class Results:
    """What `evaluate` returns, a study writes and a dossier formats."""

    table: pd.DataFrame
    """A row for each cohort, subgroup, model, finding and metric. A whole cohort has no group."""
    comparisons: pd.DataFrame
    curves: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()
    extra_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    means: pd.DataFrame = field(default_factory=lambda: conform([], METRICS))
    """The pointing figures, averaged over the findings that have boxes if there are several."""

    @classmethod
    def measure(
        cls,
        test_sets: Sequence[TestSet],
        thresholds: Thresholds,
        *,
        alpha: float = ALPHA,
        false_marks: Sequence[float] = (1,),
        by: Sequence[str] = (),
        in_subgroups: Collection[str] | None = None,
    ) -> Self:
        """Measure and compare the models that `thresholds` names, at any thresholds that they have.

        Subgroups are formed `by` these columns, or by the usual ones. They get every figure, or
        those of `in_subgroups`.
        """
        plan = _Plan(thresholds, alpha, false_marks)
        rows: list[Row] = []
        compared: list[Row] = []
        means: list[Row] = []
        for test_set in test_sets:
            subgroups = subgroups_of(test_set.images, by)
            findings = [with_fixed_point(own, test_set.images) for own in test_set.cases.values()]
            means += [{"cohort": test_set.name} | row for row in plan.averaged(findings)]
            for cases in findings:
                cases = with_fixed_box(cases, test_set.images, test_set.iou)
                key: Row = {"cohort": test_set.name, "finding": cases.finding}
                rows += [key | row for row in plan.measured(cases)]
                compared += [key | row for row in plan.compared(cases)]
                for subgroup in subgroups:
                    names: Row = {"variable": subgroup.variable, "group": subgroup.group}
                    within = plan.measured(cases.filter(subgroup.films), in_subgroups)
                    rows += [names | key | row for row in within]
        comparisons = conform(compared, COMPARISONS)
        families = comparisons.groupby(HOLM_FAMILY)["p_value"]
        comparisons["p_holm"] = families.transform(lambda family: stats.holm(family.to_numpy()))
        curves = curve_tables(test_sets, thresholds)
        return cls(conform(rows, SUBGROUPS), comparisons, curves, means=conform(means, METRICS))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the figures and comparisons that were saved in a folder."""
        parts = (
            load_metrics(folder / "metrics.csv"),
            load_metrics(folder / "subgroups.csv", SUBGROUPS),
        )
        table = conform(pd.concat(parts), SUBGROUPS)
        return cls(table, load_metrics(folder / "comparisons.csv", COMPARISONS))

    @property
    def metrics(self) -> pd.DataFrame:
        """The figures on whole cohorts."""
        return conform(self.table[self.table["group"].isna()], METRICS)

    @property
    def subgroups(self) -> pd.DataFrame:
        return self.table.dropna(subset="group").reset_index(drop=True)

    def headlines(self) -> dict[str, dict[str, dict[str, float]]]:
        """Average each headline figure over the findings that have it: model, cohort, metric."""
        rows = self.metrics.query("metric in @HEADLINE_METRICS").dropna(subset="estimate")
        means = rows.groupby(["model", "cohort", "metric"], sort=False)["estimate"].mean()
        nested: dict[str, dict[str, dict[str, float]]] = {}
        for (model, cohort, metric), mean in zip(means.index, means, strict=True):
            nested.setdefault(model, {}).setdefault(cohort, {})[f"mean_{metric}"] = round(mean, 4)
        return nested


@dataclass(frozen=True)
class _Plan:
    """What was fixed before the test films were seen."""

    thresholds: Thresholds
    alpha: float
    false_marks: Sequence[float]

    def measured(self, cases: Cases, wanted: Collection[str] | None = None) -> Iterator[Row]:
        by_metric = self._by_metric(cases, wanted)
        for metric, models in by_metric.items():
            counts = models[0].sample(metric).counts()
            for figures in models:
                cells = cells_of(partial(figures.estimate, metric))
                yield {"model": figures.model, "metric": metric, **counts, **cells}
        for metric, models in by_metric.items() if FIXED_BOX in cases.marks else ():
            if is_of_marks(metric):
                cells = cells_of(partial(models[0].of(FIXED_BOX).estimate, metric))
                # It stands under each model, so that one model's rows are complete on their own.
                row = {"metric": BASELINE + metric, **cases.localisable.counts(), **cells}
                yield from ({"model": figures.model} | row for figures in models)

    def averaged(self, findings: Sequence[Cases]) -> Iterator[Row]:
        for metric, model in product(POINTING, self.thresholds):
            having = [cases for cases in findings if Figures(cases, model).has(metric)]
            if len(having) > 1:
                counts = pd.DataFrame(cases.localisable.counts() for cases in having).sum()
                cells = cells_of(partial(mean_pointing, having, model, metric, alpha=self.alpha))
                yield {"model": model, "finding": MEAN, "metric": metric, **counts, **cells}

    def compared(self, cases: Cases) -> Iterator[Row]:
        for metric, models in self._by_metric(cases).items():
            for first, second in combinations(models, 2):
                if test := first.comparison(metric, second):
                    pair = {"model_a": first.model, "model_b": second.model}
                    yield {**pair, "metric": metric, **cells_of(test, "difference")}

    def _by_metric(
        self, cases: Cases, wanted: Collection[str] | None = None
    ) -> dict[str, list[Figures]]:
        models = [
            Figures(cases, model, own.get(cases.finding), self.alpha)
            for model, own in self.thresholds.items()
            if model in cases.scores
        ]
        having = {
            metric: [own for own in models if own.has(metric)]
            for metric in all_metrics(self.false_marks)
            if wanted is None or metric in wanted
        }
        return {metric: models for metric, models in having.items() if models}
