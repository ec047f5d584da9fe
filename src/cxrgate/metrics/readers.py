"""Radiologists beside the models, each on the films that they read."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.metrics.figures import Row
from cxrgate.metrics.results import Thresholds
from cxrgate.stats.estimates import BoolArray
from cxrgate.stats.roc import read_roc_curve, weighted_roc_curve
from cxrgate.stats.weighted import weighted_share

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
    sample = cases.labelled
    labels, weights = sample.labels, sample.weights
    classes = {"sensitivity": (labels, "positive"), "specificity": (~labels, "negative")}
    for model, scores in cases.scores.items():
        for metric, (among, kind) in classes.items():
            row: Row = {"model": model, "metric": metric, "n": among.sum()}
            if not among.any():
                yield row | {"reason": f"the reader saw no {kind} films"}
                continue
            share = weighted_share(reader_right[among], weights[among], sample.patients[among])
            row |= {"estimate": share.value, "ci_low": share.low, "ci_high": share.high}
            if metric == "sensitivity" and not labels.all():
                specificity = float(np.average(reader_right, weights=weights * ~labels))
                _, *curve = weighted_roc_curve(labels, scores, weights)
                row["model_at_reader_specificity"] = read_roc_curve(curve[0], curve[1], specificity)
            if (threshold := thresholds.get(model, {}).get(cases.finding)) is not None:
                model_right = (scores >= threshold) == labels
                yield row | _paired(model_right[among], reader_right[among], sample.where(among))
            else:
                yield row | {"reason": "the model has no threshold from validation data"}


def _paired(model_right: BoolArray, reader_right: BoolArray, sample: Sample) -> Row:
    test = stats.mcnemar(model_right, reader_right)
    unweighted = "McNemar's test has no form for a weighted sample"
    return {
        "model_estimate": np.average(model_right, weights=sample.weights),
        "only_model_right": test.only_first,
        "only_reader_right": test.only_second,
    } | ({"reason": unweighted} if sample.is_weighted else {"p_value": test.p_value})
