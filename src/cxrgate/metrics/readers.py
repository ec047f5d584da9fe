"""Radiologists beside the models, each on the films that he or she read."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases
from cxrgate.metrics.figures import AnalysisPlan
from cxrgate.metrics.results import Row
from cxrgate.stats.estimates import BoolArray

READERS = (
    dict.fromkeys(["finding", "reader", "model", "metric"], "str")
    | dict.fromkeys(["estimate", "ci_low", "ci_high"], "float64")
    | {"n": "int64"}
    | dict.fromkeys(["model_estimate", "model_at_reader_specificity"], "float64")
    | dict.fromkeys(["only_model_right", "only_reader_right"], "Int64")
    | {"p_value": "float64", "reason": "str"}
)


def compare_readers(
    reads: pd.DataFrame, images: pd.DataFrame, findings: Sequence[Cases], plan: AnalysisPlan
) -> pd.DataFrame:
    """Give a row per finding, reader, model, and sensitivity or specificity."""
    by_finding = {cases.finding: cases for cases in findings}
    reads = reads[reads["finding"].isin(by_finding)].dropna(subset="label")
    rows = []
    for (finding, reader), own in reads.groupby(["finding", "reader"]):
        said = images["image_id"].map(own.set_index("image_id")["label"])
        labels = said.to_numpy(np.float64, na_value=np.nan)
        cases = by_finding[str(finding)].where(~np.isnan(labels))
        reader_right = labels[cases.labelled.rows] == cases.labelled.labels
        rows += [
            {"finding": finding, "reader": reader} | row
            for row in _against_models(cases, reader_right, plan)
        ]
    return conform(rows, READERS)


def _against_models(cases: Cases, reader_right: BoolArray, plan: AnalysisPlan) -> Iterator[Row]:
    labels, calls = cases.labelled.labels, plan.calls(cases)
    classes = {"sensitivity": (labels, "positive"), "specificity": (~labels, "negative")}
    for model, scores in cases.scores.items():
        for metric, (among, kind) in classes.items():
            row: Row = {"model": model, "metric": metric, "n": among.sum()}
            if not among.any():
                yield row | {"reason": f"the reader saw no {kind} films"}
                continue
            share = stats.proportion(reader_right[among], patients=cases.labelled.patients[among])
            row |= {"estimate": share.value, "ci_low": share.low, "ci_high": share.high}
            if metric == "sensitivity" and not labels.all():
                row["model_at_reader_specificity"] = stats.sensitivity_at_specificity(
                    labels, scores, float(reader_right[~labels].mean())
                )
            if model in calls:
                yield row | _mcnemar((calls[model] == labels)[among], reader_right[among])
            else:
                yield row | {"reason": "the model has no threshold from validation data"}


def _mcnemar(model_right: BoolArray, reader_right: BoolArray) -> Row:
    test = stats.mcnemar(model_right, reader_right)
    return {
        "model_estimate": model_right.mean(),
        "only_model_right": test.only_first,
        "only_reader_right": test.only_second,
        "p_value": test.p_value,
    }
