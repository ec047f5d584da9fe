"""The audit's tables, and the figures in them that need only a model's output."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.audit.saliency import Measure, Saliency
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import SUBGROUPS, Schema, conform, load_metrics
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.metrics.figures import Figures, Row, cells_of
from cxrgate.metrics.subgroups import nameable, subgroups_of
from cxrgate.migrations.audit import migrate_figures

FIGURES_FILE = "audit.csv"
RELIANCE_FILE, EXAMPLES_FILE = "reliance.parquet", "examples.parquet"
TRANSPLANT_SHARE, TRANSPLANT_SHIFT = "transplant_share", "transplant_shift"

FIGURES: Schema = {
    **{column: kind for column, kind in SUBGROUPS.items() if column not in ("cohort", "model")},
    "blocks": "bool",
    "shortcut": "str",
}
EXAMPLES: Schema = {
    **dict.fromkeys(["finding", "part", "image_id", "donor_id"], "str"),
    **dict.fromkeys(["score", "score_with_part"], "float64"),
}
_SCORER = "model"


def audit_figures(saliency: Saliency, findings: Sequence[str]) -> pd.DataFrame:
    """Measure the AUC, whole and in each stratum, and how well the model points to lesions."""
    return as_figures(
        {"finding": finding} | row for finding in findings for row in _figures(saliency, finding)
    )


def as_figures(rows: Iterable[Row]) -> pd.DataFrame:
    """Lay rows out as audit.csv, without the groups that are too small to name."""
    table = pd.DataFrame(list(rows), columns=list(FIGURES))
    table = conform(table.assign(blocks=table["blocks"].eq(True)), FIGURES)
    return table[table["group"].isna() | table.index.isin(nameable(table).index)]


def by_finding(figures: pd.DataFrame, key: str = "metric") -> dict[str, dict[str, Any]]:
    """Index the rows by finding, and then by the column `key`."""
    return {
        str(finding): {row[key]: row for row in rows.to_dict("records")}
        for finding, rows in figures.groupby("finding", sort=False)
    }


def load_figures(path: Path) -> pd.DataFrame:
    """Read an audit.csv of any release."""
    return conform(migrate_figures(load_metrics(path, FIGURES)), FIGURES)


def _figures(saliency: Saliency, finding: str) -> Iterator[Row]:
    cohort = saliency.cohort
    scores = {_SCORER: Predictions(saliency.predictions.scores)}
    whole = TestSet.join(cohort, scores, [finding])[finding]
    yield _row("auc", whole.labelled, _auc_of(whole))
    for stratum in subgroups_of(cohort.images):
        if not stratum.films.all():
            within = whole.filter(stratum.films)
            names: Row = {"variable": stratum.variable, "group": stratum.group}
            yield names | _row("auc_in_stratum", within.labelled, _auc_of(within))

    boxed = whole.localisable.where(whole.localisable.labels)
    # Boxes are laid on a film by its size, which a cohort of labels alone may not give.
    if len(boxed.rows) and "width" in cohort.images and cohort.images["width"].notna().all():
        yield from (
            _row(name, boxed, measure) for name, measure in saliency.measures(finding, boxed)
        )


def _auc_of(cases: Cases) -> Measure:
    return partial(Figures(cases, _SCORER).estimate, "auc")


def _row(metric: str, sample: Sample, measure: Measure) -> Row:
    return {"metric": metric, **sample.counts(), **cells_of(measure, "estimate")}
