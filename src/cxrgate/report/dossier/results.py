"""The dossier's tables and charts: one model's results on one cohort."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Any

import pandas as pd

from cxrgate.data.predictions import ModelCard
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases, TestSet
from cxrgate.data.weights import STRATUM, WEIGHT, numbers_in
from cxrgate.gates.localisation import OVERLAPS
from cxrgate.gates.pointing import Pointing
from cxrgate.gates.verdict import Check
from cxrgate.gates.wording import Say
from cxrgate.metrics.case_mix import CaseMix
from cxrgate.metrics.figures import ALPHA, Figures
from cxrgate.metrics.names import FIXED_POINT, LESION_SENSITIVITY, POINTING_GAME, POINTING_LEAD
from cxrgate.metrics.readers import Panel
from cxrgate.metrics.results import BASELINE, Results
from cxrgate.metrics.subgroups import (
    MAX_GROUPS,
    MIN_PATIENTS_TO_NAME,
    USUAL_GROUPS,
    Subgroup,
    absent_groups,
    subgroups_of,
)
from cxrgate.metrics.thresholds import Prevalence, prevalence_of
from cxrgate.pages import in_words
from cxrgate.report.dossier.calls import Rate, cells_per_thousand
from cxrgate.report.dossier.parts import Cell, Chart, Table, counts
from cxrgate.stats.estimates import Estimate

FINDINGS_ABREAST = 4
MARKED = (
    "A group is marked if its whole range is worse than the cohort's figure, as a few will be by "
    "chance."
)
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
    checks: Sequence[Check] = ()
    """Those that were made on this cohort."""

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

    @property
    def called(self) -> list[str]:
        """The findings that it has a threshold for."""
        return [finding for finding in self.findings if finding in self.card.thresholds]

    @property
    def answer(self) -> str:
        """Give its weakest figure here, as a sentence."""
        missed = {finding: self.missed(finding) for finding in self.called}
        if rates := {finding: own for finding, own in missed.items() if own.is_known}:
            finding = max(rates, key=lambda own: (rates[own].share.value, rates[own].share.high))
            cell = rates[finding].counted()
            most = " It missed no greater share of any other finding." * (len(rates) > 1)
            return f"It missed {cell.text} with {in_words(finding)}: {cell.note}.{most}"
        aucs = {finding: self.auc(finding) for finding in self.findings}
        if known := {finding: auc for finding, auc in aucs.items() if not math.isnan(auc)}:
            finding = min(known, key=known.__getitem__)
            least = ", the lowest of any finding" * (len(known) > 1)
            return f"Its AUC for {in_words(finding)} is {known[finding]:.3f}{least}."
        return "These films give no AUC."

    def tables(self) -> list[Table]:
        tables = [self._calls(), self._discrimination(), self._localisation()]
        tables += [self._pointing()] * self._is_judged_on_pointing + [*self._readers()]
        return [table for table in tables if table.rows]

    def further_tables(self) -> list[Table]:
        tables = [self._pointing()] * (not self._is_judged_on_pointing)
        return [table for table in (*tables, self._calibration(), self._case_mix()) if table.rows]

    def judges(self, finding: str) -> bool:
        return finding in self.findings and any(own.finding == finding for own in self.checks)

    def auc(self, finding: str) -> float:
        return float(self._row(finding, "auc")["estimate"])

    def missed(self, finding: str, subgroup: Subgroup | None = None) -> Rate:
        return self._rate(finding, "sensitivity", subgroup).rest

    def false_alarms(self, finding: str) -> Rate:
        return self._rate(finding, "specificity").rest

    def in_a_thousand(self, finding: str) -> tuple[Cell, Cell, Cell] | None:
        """Give the cases found and missed, and the false alarms, if a prevalence is stated."""
        if not (prevalence := prevalence_of(finding, self.prevalence)):
            return None
        found, cleared = (self._rate(finding, own) for own in ("sensitivity", "specificity"))
        return cells_per_thousand(found.share, cleared.share, prevalence)

    def assumed(self, finding: str) -> str:
        return _at(prevalence_of(finding, self.prevalence))

    def design(self) -> Table | None:
        """Show how a sample's films were chosen."""
        images = self.test_set.images
        if not self.test_set.has_design or STRATUM not in images:
            return None
        strata = pd.Series(numbers_in(images, WEIGHT)).groupby(images[STRATUM].to_numpy())
        rows = [
            [
                Cell(in_words(str(name))),
                *counts(round(own.sum()), len(own)),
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

    def subgroup_misses(self, findings: Sequence[str]) -> Iterator[Table]:
        caption = f"Cases missed in subgroups. {MARKED}"
        shown = [finding for finding in self.called if finding in findings]
        return self._by_subgroup(caption, shown, self._missed_in)

    def subgroup_aucs(self, findings: Sequence[str]) -> Iterator[Table]:
        shown = [finding for finding in self.findings if finding in findings]
        return self._by_subgroup(f"AUC in subgroups. {MARKED}", shown, self._auc_in)

    def size(self) -> str:
        images = self.test_set.images
        size = f"{len(images):,} films"
        if self.test_set.facts.names_patients:
            size += f" of {images['patient_id'].nunique():,} patients"
        if self.test_set.has_design:
            size += f", a sample of {self.test_set.stands_for:,} films"
        return size

    def groups(self) -> str:
        """Name, in brackets, the usual groups that have ten patients or more."""
        named = {(own.variable, own.group) for own in filter(self._may_name, self._subgroups)}
        present = [
            f"{variable} {', '.join(groups)}"
            for variable, usual in USUAL_GROUPS.items()
            if (groups := [group for group in usual if (variable, group) in named])
        ]
        return f" ({'; '.join(present)})" if present else ""

    def absent(self) -> list[str]:
        """Say which kinds of patient the cohort says nothing of."""
        small = sum(not self._may_name(subgroup) for subgroup in self._subgroups)
        unnamed = f"Groups of under ten patients are not shown: {small}." if small else ""
        return [*absent_groups(self.test_set.images), *filter(None, [unnamed])]

    def _by_subgroup(
        self, caption: str, findings: Sequence[str], cell: Callable[[Subgroup, str], Cell]
    ) -> Iterator[Table]:
        groups = list(filter(self._may_name, self._subgroups))
        for abreast in batched(findings if groups else (), FINDINGS_ABREAST):
            rows = [
                [Cell(f"{in_words(subgroup.variable)}: {subgroup.group}")]
                + [cell(subgroup, finding) for finding in abreast]
                for subgroup in groups
            ]
            yield Table(caption, ["Group", *map(in_words, abreast)], rows)

    def _rate(self, finding: str, metric: str, subgroup: Subgroup | None = None) -> Rate:
        cases = self.test_set[finding]
        sample = (cases.filter(subgroup.films) if subgroup else cases).labelled
        group = (subgroup.variable, subgroup.group) if subgroup else ("", "")
        films = sample.weights[sample.labels == (metric == "sensitivity")].sum()
        row = self._rows[finding, metric, *group]
        return Rate.of(row, films, is_estimated=bool((sample.weights != 1).any()))

    def _missed_in(self, subgroup: Subgroup, finding: str) -> Cell:
        missed = self.missed(finding, subgroup)
        is_worse = missed.share.low > self.missed(finding).share.value
        return replace(missed.counted(), is_worrying=is_worse)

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
        for finding in self.called:
            missed = self.missed(finding)
            cells = [own.counted() for own in (missed.rest, missed, self.false_alarms(finding))]
            for place, own in enumerate(self.in_a_thousand(finding) or ()):
                note = own.text and f"{own.text} per 1,000 ({own.note})"
                cells[place] = replace(cells[place], second_note=note)
            threshold = Cell(f"{self.card.thresholds[finding]:.5g}")
            rows.append([Cell(in_words(finding), self.assumed(finding)), threshold, *cells])
        caption = "Films at the threshold, which came with the model or was fixed on other films."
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
                        self._against(finding, LESION_SENSITIVITY, fixed["estimate"]),
                        Cell(f"{fixed['estimate']:.3f}"),
                        self._lead(finding),
                        self._cell(finding, "wafroc"),
                    ]
                )
        caption = (
            f"Whether its boxes find the lesions, at an overlap of {self.test_set.iou:g}. Where a "
            "fixed box finds most of them, the lead may be judged at a closer overlap."
        )
        headings = ["Lesion sensitivity", "A fixed box", "The lead that was judged", "wAFROC"]
        return Table(caption, ["Finding", *headings], rows)

    @property
    def _is_judged_on_pointing(self) -> bool:
        return any(check.gate == Pointing.name for check in self.checks)

    def _pointing(self) -> Table:
        rows = [
            [
                Cell(in_words(finding)),
                self._against(finding, POINTING_GAME, fixed["estimate"]),
                Cell(f"{fixed['estimate']:.3f}"),
                self._cell(finding, POINTING_LEAD),
            ]
            for finding in self.findings
            if (fixed := self._row(finding, FIXED_POINT)) and not math.isnan(fixed["estimate"])
        ]
        caption = "How often its hottest point, or its top box's centre, is within the lesion."
        return Table(caption, ["Finding", "The model", "A fixed point", "Its lead"], rows)

    def _lead(self, finding: str) -> Cell:
        """Give the gate's own comparison, which may not be that of the columns beside it."""
        for check in self.checks:
            if (check.finding, check.site) != (finding, None) or not check.quantity:
                continue
            if check.quantity.is_a(Say.WITH_FEWER_MARKS):
                return Cell("", "none: judged instead on making fewer false marks")
            if check.quantity.is_a(Say.LEAD, Say.CLOSER_LEAD) and check.estimate is not None:
                values = check.quantity.values
                overlap = f"at an overlap of {values.get('iou', OVERLAPS[0])}"
                fixed = f"where the fixed box finds {values['hits']:.0%}"
                return Cell(f"{check.estimate:.3f}", overlap, fixed, is_worrying=not check.passed)
        return Cell("", "not judged")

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

    def _against(self, finding: str, metric: str, baseline: float) -> Cell:
        """Mark a figure whose whole interval is below that of a baseline that reads nothing."""
        row = self._row(finding, metric)
        return replace(_cell(row), is_worrying=row["ci_high"] < baseline)

    def _auc_in(self, subgroup: Subgroup, finding: str) -> Cell:
        row = self._rows[finding, "auc", subgroup.variable, subgroup.group]
        is_worse = row["ci_high"] < self.auc(finding)
        return replace(_cell(row), second_note=self._counted(row), is_worrying=is_worse)

    def _stated(self, finding: str) -> str:
        return _at(self.test_set[finding].prevalence)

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


def _at(prevalence: float | None) -> str:
    return f"at {100 * prevalence:g}% prevalence" if prevalence else ""


def _cell(row: Mapping[Any, Any]) -> Cell:
    if math.isnan(row["estimate"]):
        return Cell("", row["reason"])
    return Cell.of(Estimate(row["estimate"], row["se"], row["ci_low"], row["ci_high"]))
