"""The dossier's tables and charts: results on each cohort, and where its films came from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from cxrgate.data.counts import Flow, IngestCounts
from cxrgate.data.predictions import ModelCard
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.data.weights import STRATUM, WEIGHT, numbers_in
from cxrgate.labeller.review import FindingAccuracy, LabelAccuracy
from cxrgate.metrics.case_mix import CaseMix
from cxrgate.metrics.figures import ALPHA, Figures
from cxrgate.metrics.names import LESION_SENSITIVITY
from cxrgate.metrics.readers import Panel
from cxrgate.metrics.results import BASELINE, Results
from cxrgate.metrics.subgroups import (
    MAX_GROUPS,
    MIN_PATIENTS_TO_NAME,
    Subgroup,
    absent_groups,
    subgroups_of,
)
from cxrgate.metrics.thresholds import Prevalence, per_thousand, prevalence_of
from cxrgate.pages import in_words
from cxrgate.report.dossier.parts import Cell, Chart, Table
from cxrgate.stats.estimates import Estimate

FINDINGS_ABREAST = 4
CHARTS = {
    "roc": (
        "Look for a curve that hugs the upper left corner. The dotted line is guessing.",
        ("Negatives called", "Positives called", 1),
    ),
    "froc": (
        "Look for a curve that rises early: lesions found at the cost of few false boxes.",
        ("False boxes a film", "Lesions found", 4),
    ),
    "calibration": (
        "Look for points near the dotted line, where a score is the chance of the finding.",
        ("Mean score", "Share positive", 1),
    ),
}


@dataclass(frozen=True)
class CohortResults:
    """One model's figures on one cohort, as tables and charts."""

    test_set: TestSet
    card: ModelCard
    results: Results
    prevalence: Prevalence | None = None
    alpha: float = ALPHA

    @property
    def name(self) -> str:
        return self.test_set.name

    @property
    def title(self) -> str:
        return "Results at its own hospital" if self.name == INTERNAL else f"Results at {self.name}"

    @property
    def findings(self) -> list[str]:
        return list(filter(self.card.scores, self.test_set.findings))

    @property
    def model_labelled(self) -> list[str]:
        return [finding for finding in self.findings if self.test_set[finding].is_model_labelled]

    @cached_property
    def aucs(self) -> dict[str, Cell]:
        return {finding: self._cell(finding, "auc") for finding in self.findings}

    def tables(self) -> list[Table]:
        tables = [self._discrimination(), self._calls(), self._localisation(), self._calibration()]
        tables += [self._case_mix(), *self._readers()]
        return [table for table in tables if table.rows]

    def design(self) -> Table | None:
        """Show how a sample's films were chosen."""
        images = self.test_set.images
        if not self.test_set.has_design or STRATUM not in images:
            return None
        strata = pd.Series(numbers_in(images, WEIGHT)).groupby(images[STRATUM].to_numpy())
        rows = [
            [
                Cell(in_words(str(name))),
                *_counts(round(own.sum()), len(own)),
                Cell(f"{own.mean():,.1f}"),
            ]
            for name, own in strata
        ]
        caption = "The sample's strata, as its tables give them. Each is taken to be drawn by lot."
        headings = ["Stratum", "Films", "In the sample", "Each stands for"]
        return Table(caption, headings, rows) if len(rows) <= MAX_GROUPS else None

    def curve(self, kind: str, finding: str) -> list[tuple[float, float]]:
        rows = self.results.curves[kind]
        own = rows[(rows["cohort"] == self.name) & (rows["finding"] == finding)]
        return list(own.iloc[:, 3:5].itertuples(index=False, name=None))

    def charts(self) -> Iterator[tuple[str, list[Chart]]]:
        for kind, (caption, (x_label, y_label, x_max)) in CHARTS.items():
            charts = [
                Chart(in_words(finding), x_label, y_label, {"": points}, x_max)
                for finding in self.findings
                if (points := self.curve(kind, finding))
            ]
            if charts:
                yield caption, charts

    def subgroups(self, findings: Sequence[str]) -> Iterator[Table]:
        caption = "AUC in subgroups. Look for a group whose interval lies below the others'."
        groups = list(filter(self._may_name, self._subgroups))
        shown = [finding for finding in self.findings if finding in findings]
        for abreast in batched(shown if groups else (), FINDINGS_ABREAST):
            rows = [
                [Cell(f"{in_words(subgroup.variable)}: {subgroup.group}")]
                + [self._auc_in(subgroup, finding) for finding in abreast]
                for subgroup in groups
            ]
            yield Table(caption, ["Group", *map(in_words, abreast)], rows)

    def absent(self) -> list[str]:
        """Say which kinds of patient the cohort says nothing of."""
        small = sum(not self._may_name(subgroup) for subgroup in self._subgroups)
        unnamed = f"Groups of under ten patients are not shown: {small}." if small else ""
        return [*absent_groups(self.test_set.images), *filter(None, [unnamed])]

    def _discrimination(self) -> Table:
        shares = ("sensitivity", "specificity", "ppv") if self.card.thresholds else ()
        rows = [
            [
                Cell(
                    in_words(finding),
                    self._counted(self._row(finding, "auc")),
                    self._stated(finding) if shares else "",
                ),
                self.aucs[finding],
                *(self._cell(finding, metric, "no threshold") for metric in shares),
            ]
            for finding in self.findings
        ]
        headings = ["Finding", "AUC", "Sensitivity", "Specificity", "Positive predictive value"]
        caption = "How well it tells ill from well. Under each figure is its interval."
        return Table(caption, headings[: 2 + len(shares)], rows)

    def _calls(self) -> Table:
        rows = []
        for finding in filter(self.card.thresholds.__contains__, self.findings):
            found, cleared = (self._row(finding, name) for name in ("sensitivity", "specificity"))
            sample = self.test_set[finding].labelled
            ill, well = (
                round(sample.weights[own].sum()) for own in (sample.labels, ~sample.labels)
            )
            hits = round(np.nan_to_num(found["estimate"]) * ill)
            alarms = round(np.nan_to_num(1 - cleared["estimate"]) * well)
            prevalence, notes = prevalence_of(finding, self.prevalence), ["", "", ""]
            if prevalence and found["n_pos"] and found["n_neg"]:
                rates = per_thousand(found["estimate"], cleared["estimate"], prevalence)
                notes = [f"{rate:.3g} per 1,000" for rate in rates]
            assumed = f"at {100 * prevalence:g}% prevalence" if prevalence and notes[0] else ""
            counts = hits, ill - hits, alarms
            cells = (Cell(f"{n:,}", note) for n, note in zip(counts, notes, strict=True))
            threshold = Cell(f"{self.card.thresholds[finding]:.5g}")
            rows.append([Cell(in_words(finding), assumed), threshold, *cells])
        caption = "Films at the threshold, which was fixed before these films were seen."
        if self.test_set.has_design:
            caption += f" These are estimates for all {self.test_set.stands_for:,} films."
        return Table(caption, ["Finding", "Threshold", "Found", "Missed", "False alarms"], rows)

    def _localisation(self) -> Table:
        rows = []
        for finding in self.findings:
            if fixed := self._row(finding, BASELINE + LESION_SENSITIVITY):
                lesions = len(self.test_set[finding].marks[self.card.name].lesion_films)
                rows.append(
                    [
                        Cell(in_words(finding), f"{lesions:,} lesions"),
                        self._cell(finding, LESION_SENSITIVITY),
                        Cell(f"{fixed['estimate']:.3f}"),
                        self._cell(finding, "wafroc"),
                    ]
                )
        caption = "Whether its boxes find the lesions. Look for a clear lead over the fixed box."
        return Table(caption, ["Finding", "Lesion sensitivity", "A fixed box", "wAFROC"], rows)

    def _case_mix(self) -> Table:
        rows = [
            [
                Cell(in_words(finding), f"{mix.share_with_other:.0%} of negatives have another"),
                *(Cell.of(self._figures(own).estimate("auc")) for own in (mix.healthy, mix.other)),
            ]
            for finding in self.findings
            if (mix := CaseMix.of(self.test_set, finding)) and mix.has_both
        ]
        caption = "AUC by kind of negative. Healthy ones have none of the labelled findings."
        return Table(caption, ["Finding", "Against healthy", "Against other findings"], rows)

    def _readers(self) -> Iterator[Table]:
        for cases in map(self.test_set.__getitem__, self.findings):
            if table := readers_table(cases, {"The model": self._figures(cases)}):
                yield table

    def _figures(self, cases: Cases) -> Figures:
        return Figures(cases, self.card.name, alpha=self.alpha)

    def _calibration(self) -> Table:
        metrics = "calibration_slope", "calibration_intercept"
        rows = [
            [
                Cell(in_words(finding), self._stated(finding)),
                *(self._cell(finding, metric) for metric in metrics),
            ]
            for finding in self.findings
        ]
        caption = "Calibration: whether its scores can be read as probabilities."
        return Table(caption, ["Finding", "Slope", "Intercept"], rows)

    @cached_property
    def _subgroups(self) -> list[Subgroup]:
        return subgroups_of(self.test_set.images)

    @cached_property
    def _rows(self) -> dict[tuple[str, ...], Mapping[Any, Any]]:
        table = self.results.table.fillna({"variable": "", "group": ""})
        return {
            (row["finding"], row["metric"], row["variable"], row["group"]): row
            for row in table[table["cohort"] == self.name].to_dict("records")
        }

    def _row(self, finding: str, metric: str) -> Mapping[Any, Any]:
        return self._rows.get((finding, metric, "", ""), {})

    def _cell(self, finding: str, metric: str, if_absent: str = "") -> Cell:
        return _cell(row) if (row := self._row(finding, metric)) else Cell("", if_absent)

    def _auc_in(self, subgroup: Subgroup, finding: str) -> Cell:
        row = self._rows[finding, "auc", subgroup.variable, subgroup.group]
        return replace(_cell(row), second_note=self._counted(row))

    def _stated(self, finding: str) -> str:
        prevalence = self.test_set[finding].prevalence
        return f"at {100 * prevalence:g}% prevalence" if prevalence else ""

    def _counted(self, row: Mapping[Any, Any]) -> str:
        return (
            f"{row['patients_pos']:,} with, {row['patients_neg']:,} without ({self.test_set.unit})"
        )

    def _may_name(self, subgroup: Subgroup) -> bool:
        patients = self.test_set.images["patient_id"][subgroup.films]
        return patients.nunique() >= MIN_PATIENTS_TO_NAME


def readers_table(cases: Cases, models: Mapping[str, Figures]) -> Table | None:
    """Set each reader and their mean beside each model, which is read at their specificity."""
    if not (panel := Panel.of(cases)).comparable:
        return None

    def row(name: Cell, rates: tuple[float, float], *others: Cell) -> list[Cell]:
        return [name, *(Cell(f"{rate:.3f}") for rate in rates), *others]

    first = next(iter(models))
    rows = [
        row(
            Cell(reader, f"{own.labels.sum():,} films with, {(~own.labels).sum():,} without"),
            panel.rates_of(reader),
            Cell(
                f"{panel.beside(reader, models[first].model):.3f}", first if len(models) > 1 else ""
            ),
            Cell(""),
        )
        for reader, own in panel.comparable.items()
    ]
    rows.append(row(Cell("The readers' mean"), panel.mean_rates, Cell(""), Cell("")))
    for name, figures in models.items() if len(panel.comparable) > 1 else ():
        lead = panel.lead_of(figures.model, alpha=figures.alpha)
        found = Cell(f"{panel.mean_rates[0] + lead.value:.3f}")
        rows.append([Cell(name), Cell(""), Cell(""), found, Cell.of(lead)])
    truth = (
        "the other readers' majority, since they made the truth"
        if panel.made_truth
        else "the truth"
    )
    caption = (
        f"Radiologists on {in_words(cases.finding)}, scored against {truth}. A model is read at "
        "each one's specificity, on their films. The interval covers readers and patients."
    )
    headings = ["Sensitivity", "Specificity", "The model's sensitivity", "Model minus readers"]
    return Table(caption, ["Reader", *headings], rows)


def _cell(row: Mapping[Any, Any]) -> Cell:
    if math.isnan(row["estimate"]):
        return Cell("", row["reason"])
    return Cell.of(Estimate(row["estimate"], row["se"], row["ci_low"], row["ci_high"]))


USES = {
    "train": "fits the weights",
    "validation": "chooses among settings",
    "test": "only measures",
}


@dataclass(frozen=True, kw_only=True)
class CohortOrigin:
    name: str
    role: str
    counts: IngestCounts
    is_mined: bool = False
    model_labelled: Sequence[str] = ()
    accuracy: LabelAccuracy | None = None

    def accuracy_table(self) -> Table:
        checked = self.accuracy.findings if self.accuracy else {}
        unchecked = FindingAccuracy(read=0, positives=0, reason="not checked")
        rows = []
        for finding in self.model_labelled:
            own = checked.get(finding, unchecked)
            shares = [Cell(str(share or "")) for share in (own.precision, own.recall)]
            name = Cell(in_words(finding), own.reason)
            rows.append([name, *_counts(own.read, own.positives), *shares])
        caption = "The model's labels, against a person's reading of the same reports."
        return Table(caption, ["Finding", "Reports read", "Positive", "Precision", "Recall"], rows)

    def table(self) -> Table:
        rows = [
            [Cell(in_words(finding)), *_counts(n.positive, n.negative, n.unknown, n.boxes)]
            for finding, n in self.counts.kept.findings.items()
        ]
        caption = "Films by label. One whose label is unknown counts for nothing, either way."
        return Table(caption, ["Finding", "Positive", "Negative", "Unknown", "Boxes"], rows)


def splits_of(flow: Flow) -> Table:
    rows = [
        [Cell(split, USES[split]), *_counts(own.films, own.patients, flow.removed[split])]
        for split, own in flow.splits.items()
    ]
    caption = "A film is removed if it, or its patient, is also in a later split."
    return Table(caption, ["Split", "Films", "Patients", "Removed"], rows)


def _counts(*counts: int) -> list[Cell]:
    return [Cell(f"{count:,}") for count in counts]
