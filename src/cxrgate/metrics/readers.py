"""Radiologists beside the models, each on the films that they read.

No reader is scored against a truth that their own read helped to make. Such a reader, and the model
beside them, is scored on the films where the panel's other members would have been a majority.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from cxrgate import stats
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Cases, Sample, TestSet
from cxrgate.metrics.figures import ALPHA, Row, cells_of
from cxrgate.metrics.results import Thresholds
from cxrgate.stats.estimates import BoolArray, Estimate
from cxrgate.stats.readers import Reading, lead_over_reader, lead_over_readers
from cxrgate.stats.roc import read_roc_curve, weighted_roc_curve
from cxrgate.stats.weighted import weighted_share

# A panel that discusses its films now and then overrules what all its members first said.
MOST_OVERRULED = 0.005
FEWEST_FILMS_OF_A_CLASS = 5
READERS_MEAN = (
    {"finding": "str", "model": "str", "readers": "int64"}
    | dict.fromkeys(["sensitivity", "specificity", "lead", "se", "ci_low", "ci_high"], "float64")
    | {"reason": "str"}
)
READERS = (
    dict.fromkeys(["finding", "reader", "model", "metric"], "str")
    | dict.fromkeys(["estimate", "ci_low", "ci_high"], "float64")
    | {"n": "int64"}
    | dict.fromkeys(["model_estimate", "model_at_reader_specificity"], "float64")
    | dict.fromkeys(["only_model_right", "only_reader_right"], "Int64")
    | {"p_value": "float64", "reason": "str"}
)


@dataclass(frozen=True)
class Panel:
    """Everyone who read one finding on a test set."""

    cases: Cases
    readings: Mapping[str, Reading]
    """By reader. Their `films` are positions among the labelled ones."""
    made_truth: bool

    @classmethod
    def of(cls, cases: Cases) -> Self:
        if cases.reads is None:
            return cls(cases, {}, made_truth=False)
        films = pd.Index(cases.labelled.rows).get_indexer(pd.Index(cases.reads["row"]))
        reads = cases.reads.assign(film=films, truth=cases.labelled.labels[films])[films >= 0]
        reads = reads[~_are_an_arbiters(reads)]
        in_panel = reads["in_panel"].fillna(int(_follows_the_reads(reads))).astype(bool)
        by_film = reads["label"].where(in_panel).groupby(reads["film"])
        members, ayes = by_film.transform("count"), by_film.transform("sum") - reads["label"]
        is_settled = 2 * np.maximum(ayes, members - 1 - ayes) > members
        reads = reads.assign(truth=reads["truth"].mask(in_panel, 2 * ayes > members))
        readings = {
            str(reader): Reading(
                own["film"].to_numpy(), own["label"].to_numpy(bool), own["truth"].to_numpy(bool)
            )
            for reader, own in reads[is_settled | ~in_panel].groupby("reader")
        }
        return cls(cases, readings, bool(in_panel.any()))

    @cached_property
    def comparable(self) -> dict[str, Reading]:
        """The readers who have enough films of both classes to count towards the mean."""
        return {
            reader: own
            for reader, own in self.readings.items()
            if min(own.labels.sum(), (~own.labels).sum()) >= FEWEST_FILMS_OF_A_CLASS
        }

    def rates_of(self, reader: str) -> tuple[float, float]:
        """Give a reader's sensitivity and specificity."""
        reading = self.readings[reader]
        weights, right = self.cases.labelled.weights[reading.films], reading.calls == reading.labels
        found, cleared = (
            np.average(right, weights=weights * own) for own in (reading.labels, ~reading.labels)
        )
        return float(found), float(cleared)

    @property
    def mean_rates(self) -> tuple[float, float]:
        found, cleared = np.mean(list(map(self.rates_of, self.comparable)), axis=0)
        return found, cleared

    def beside(self, reader: str, model: str) -> float:
        """Give a model's sensitivity on a reader's films, at that reader's specificity."""
        scores, weights = self.cases.scores[model], self.cases.labelled.weights
        lead = lead_over_reader(self.readings[reader], scores, weights)
        return self.rates_of(reader)[0] + lead.value

    def lead_of(self, model: str, *, alpha: float = ALPHA) -> Estimate:
        """Estimate how much more of the finding a model finds than a reader, on average."""
        readings, sample = list(self.comparable.values()), self.cases.labelled
        scores = self.cases.scores[model]
        return lead_over_readers(readings, scores, sample.weights, sample.patients, tail=alpha)


def _are_an_arbiters(reads: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the reads of anyone who saw only films on which the others were evenly split.

    To count those as votes would keep a reader's errors only where the arbiter saw them too.
    """
    by_film = reads["label"].groupby(reads["film"])
    others, ayes = by_film.transform("count") - 1, by_film.transform("sum") - reads["label"]
    return ((others > 0) & (2 * ayes == others)).groupby(reads["reader"]).transform("all")


def _follows_the_reads(reads: pd.DataFrame) -> bool:
    """Tell whether the truth all but never goes against readers who agree, as their own would."""
    films = reads.groupby("film").agg(share=("label", "mean"), truth=("truth", "first"))
    agreed = films[films["share"].isin([0, 1])]
    can_discuss = len(reads) > 2 * len(films)
    return bool((agreed["share"] != agreed["truth"]).mean() <= MOST_OVERRULED * can_discuss)


def compare_readers(test_set: TestSet, thresholds: Thresholds) -> pd.DataFrame:
    """Give a row per finding, reader, model, and sensitivity or specificity."""
    rows = []
    for finding, cases in sorted(test_set.cases.items()):
        for reader, reading in Panel.of(cases).readings.items():
            sample = replace(cases.labelled.where(reading.films), labels=reading.labels)
            scores = {model: own[reading.films] for model, own in cases.scores.items()}
            read = replace(cases, labelled=sample, scores=scores)
            rows += [
                {"finding": finding, "reader": reader} | row
                for row in _against_models(read, reading.calls == reading.labels, thresholds)
            ]
    return conform(rows, READERS)


def compare_with_their_mean(test_set: TestSet) -> pd.DataFrame:
    """Give a row per finding and model, with the readers' mean figures and the model's lead."""
    rows = [
        {"finding": panel.cases.finding, "model": model, "readers": len(panel.comparable)}
        | dict(zip(["sensitivity", "specificity"], panel.mean_rates, strict=True))
        | cells_of(partial(panel.lead_of, model), "lead")
        for panel in map(Panel.of, test_set.labelled)
        for model in (panel.cases.scores if panel.comparable else ())
    ]
    return conform(rows, READERS_MEAN)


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
