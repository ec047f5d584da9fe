"""Radiologists beside the models, each on the films that they read."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.metrics.figures import Row
from cxrgate.metrics.results import Thresholds
from cxrgate.stats.estimates import BoolArray

READERS = (
    dict.fromkeys(["finding", "reader", "model", "metric"], "str")
    | dict.fromkeys(["estimate", "ci_low", "ci_high"], "float64")
    | {"n": "int64"}
    | dict.fromkeys(["model_estimate", "model_at_reader_specificity"], "float64")
    | dict.fromkeys(["only_model_right", "only_reader_right"], "Int64")
    | {"p_value": "float64", "reason": "str"}
)


def compare_readers(reads: pd.DataFrame, test_set: TestSet, thresholds: Thresholds) -> pd.DataFrame:
    """Give a row per finding, reader, model, and sensitivity or specificity."""
    reads = reads[reads["finding"].isin(test_set.cases)].dropna(subset="label")
    rows = []
    for (finding, reader), own in reads.groupby(["finding", "reader"]):
        said = test_set.images["image_id"].map(own.set_index("image_id")["label"])
        labels = said.to_numpy(np.float64, na_value=np.nan)
        cases = test_set[str(finding)].filter(~np.isnan(labels))
        reader_right = labels[cases.labelled.rows] == cases.labelled.labels
        rows += [
            {"finding": finding, "reader": reader} | row
            for row in _against_models(cases, reader_right, thresholds)
        ]
    return conform(rows, READERS)


def _against_models(cases: Cases, reader_right: BoolArray, thresholds: Thresholds) -> Iterator[Row]:
    labels = cases.labelled.labels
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
            if (threshold := thresholds.get(model, {}).get(cases.finding)) is not None:
                yield row | _mcnemar(((scores >= threshold) == labels)[among], reader_right[among])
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
