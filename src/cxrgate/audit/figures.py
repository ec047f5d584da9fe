"""The audit's table, from the scores that its probes gave. Reading it needs no torch."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.audit.saliency import Measure, Saliency
from cxrgate.data.tables import (
    SCORES,
    SUBGROUPS,
    Cohort,
    Predictions,
    Schema,
    conform,
    load_metrics,
)
from cxrgate.data.test_set import Cases, JoinedTables, Sample
from cxrgate.metrics.results import Row, cells_of
from cxrgate.metrics.subgroups import nameable, subgroups_of
from cxrgate.stats.estimates import Estimate
from cxrgate.stats.roc import bounded_auc

PROBES_FILE, FIGURES_FILE = "probes.parquet", "audit.csv"
RELIANCE_FILE, EXAMPLES_FILE = "reliance.parquet", "examples.parquet"
LESION_ERASED, PERIPHERY, METADATA = "lesion_erased", "periphery", "metadata"
BLANKING_PROBES = (LESION_ERASED, PERIPHERY)
TRANSPLANT_SHARE, TRANSPLANT_SHIFT = "transplant_share", "transplant_shift"

PROBES: Schema = {"probe": "str", **SCORES}
FIGURES: Schema = {
    **{column: kind for column, kind in SUBGROUPS.items() if column not in ("cohort", "model")},
    "blocks": "bool",
    "shortcut": "str",
    # The first release's name for `blocks`.
    "flagged": "bool",
}
EXAMPLES: Schema = {
    **dict.fromkeys(["finding", "part", "image_id", "donor_id"], "str"),
    **dict.fromkeys(["score", "score_with_part"], "float64"),
}
_SCORER = "model"


def probed_cases(cohort: Cohort, probes: pd.DataFrame, probe: str, finding: str) -> Cases | None:
    """Line up the films that a probe scored for this finding, if it scored any."""
    scores = probes[probes["probe"] == probe]
    if probe != PERIPHERY:
        scores = scores[scores["finding"] == finding]
    if scores.empty:
        return None
    scored = cohort.subset(scores["image_id"])
    return JoinedTables(scored, {_SCORER: Predictions(scores)}).cases(finding)


def auc_of(cases: Cases) -> partial[Estimate]:
    sample = cases.labelled
    return partial(bounded_auc, sample.labels, cases.scores[_SCORER], sample.patients)


def audit_figures(
    saliency: Saliency, probes: pd.DataFrame, findings: Sequence[str]
) -> pd.DataFrame:
    return as_figures(
        {"finding": finding} | row
        for finding in findings
        for row in _figures(saliency, probes, finding)
    )


def as_figures(rows: Iterable[Row]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), columns=list(FIGURES))
    blocks = table["blocks"].eq(True)
    table = conform(table.assign(blocks=blocks, flagged=blocks), FIGURES)
    return table[table["group"].isna() | table.index.isin(nameable(table).index)]


def by_finding(figures: pd.DataFrame, key: str = "metric") -> dict[str, dict[str, Any]]:
    return {
        str(finding): {row[key]: row for row in rows.to_dict("records")}
        for finding, rows in figures.groupby("finding", sort=False)
    }


def load_figures(path: Path) -> pd.DataFrame:
    """Read an audit.csv. The first release's has flags, but no row that blocks."""
    figures = load_metrics(path, FIGURES)
    return conform(figures if "blocks" in figures else figures.assign(blocks=False), FIGURES)


def _figures(saliency: Saliency, probes: pd.DataFrame, finding: str) -> Iterator[Row]:
    cohort = saliency.cohort
    whole = JoinedTables(cohort, {_SCORER: Predictions(saliency.predictions.scores)}).cases(finding)
    yield _row("auc", whole.labelled, auc_of(whole))
    for probe in (*BLANKING_PROBES, METADATA):
        if cases := probed_cases(cohort, probes, probe, finding):
            if probe == LESION_ERASED:
                erased = probes[(probes["probe"] == probe) & (probes["finding"] == finding)]
                intact = whole.where(cohort.images["image_id"].isin(erased["image_id"]).to_numpy())
                yield _row("auc_before_erasure", intact.labelled, auc_of(intact))
            yield _row(f"auc_{probe}", cases.labelled, auc_of(cases))

    for stratum in subgroups_of(cohort.images):
        if not stratum.films.all():
            within = whole.where(stratum.films)
            names: Row = {"variable": stratum.variable, "group": stratum.group}
            yield names | _row("auc_in_stratum", within.labelled, auc_of(within))

    boxed = whole.localisable.where(whole.localisable.labels)
    # Boxes are laid on a film by its size, which a cohort of labels alone may not give.
    if len(boxed.rows) and "width" in cohort.images and cohort.images["width"].notna().all():
        yield from (_row(name, boxed, one) for name, one in saliency.measures(finding, boxed))


def _row(metric: str, sample: Sample, measure: Measure) -> Row:
    return {"metric": metric, **sample.counts(), **cells_of(measure, "estimate")}
