"""The dossier's tables and charts: results on each cohort, and where its films came from.

Each figure has the interval that a gate would give it, so that the page holds no second one.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from cxrgate import stats
from cxrgate.data.counts import Flow, IngestCounts
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import Cases
from cxrgate.datasets.reader import MINED
from cxrgate.gates.bounds import with_normal_bounds
from cxrgate.gates.evidence import CANDIDATE, CohortEvidence, candidate_auc
from cxrgate.labeller.review import FindingAccuracy, LabelAccuracy
from cxrgate.metrics.curves import calibration_points, froc_points, roc_points
from cxrgate.metrics.fixed_box import with_fixed_box
from cxrgate.metrics.subgroups import MIN_PATIENTS_TO_NAME, absent_groups, subgroups_of
from cxrgate.metrics.thresholds import Prevalence, per_thousand, prevalence_of
from cxrgate.pages import in_words
from cxrgate.report.dossier.parts import Cell, Chart, Table
from cxrgate.stats.estimates import TAIL, BoolArray, Estimate
from cxrgate.stats.roc import logit_interval

FINDINGS_ABREAST = 4
CHARTS = {
    roc_points: (
        "Look for a curve that hugs the upper left corner. The dotted line is guessing.",
        ("Negatives called", "Positives called", 1),
    ),
    froc_points: (
        "Look for a curve that rises early: lesions found at the cost of few false boxes.",
        ("False boxes a film", "Lesions found", 4),
    ),
    calibration_points: (
        "Look for points near the dotted line, where a score is the chance of the finding.",
        ("Mean score", "Share positive", 1),
    ),
}


@dataclass(frozen=True)
class CohortResults:
    name: str
    evidence: CohortEvidence
    thresholds: Mapping[str, float]
    tail: float = TAIL
    prevalence: Prevalence | None = None

    @property
    def title(self) -> str:
        return "Results at its own hospital" if self.name == INTERNAL else f"Results at {self.name}"

    @cached_property
    def aucs(self) -> dict[str, Cell]:
        return {finding: self._auc(cases) for finding, cases in self.evidence.cases.items()}

    def tables(self) -> list[Table]:
        tables = [self._discrimination(), self._calls(), self._localisation(), self._calibration()]
        return [table for table in tables if table.rows]

    def charts(self) -> Iterator[tuple[str, list[Chart]]]:
        for trace, (caption, (x_label, y_label, x_max)) in CHARTS.items():
            charts = []
            for finding, cases in self.evidence.cases.items():
                with suppress(stats.NotEstimableError):
                    if points := [point[:2] for point in trace(cases, CANDIDATE)]:
                        charts.append(
                            Chart(in_words(finding), x_label, y_label, {"": points}, x_max)
                        )
            if charts:
                yield caption, charts

    def subgroups(self, findings: Sequence[str]) -> Iterator[Table]:
        shown = [cases for name, cases in self.evidence.cases.items() if name in findings]
        caption = "AUC in subgroups. Look for a group whose interval lies below the others'."
        groups = [one for one in subgroups_of(self.evidence.images) if self._may_name(one.films)]
        for start in range(0, len(shown) if groups else 0, FINDINGS_ABREAST):
            own = shown[start : start + FINDINGS_ABREAST]
            rows = [
                [Cell(f"{in_words(group.variable)}: {group.group}")]
                + [self._auc(cases.where(group.films), counted=True) for cases in own]
                for group in groups
            ]
            yield Table(caption, ["Group", *(in_words(cases.finding) for cases in own)], rows)

    def absent(self) -> list[str]:
        """Say which kinds of patient the cohort says nothing of."""
        images = self.evidence.images
        small = sum(not self._may_name(one.films) for one in subgroups_of(images))
        unnamed = f"Groups of under ten patients are not shown: {small}." if small else ""
        return [*absent_groups(images), *filter(None, [unnamed])]

    def _discrimination(self) -> Table:
        rows = [
            [
                Cell(in_words(finding), self._counted(cases)),
                self.aucs[finding],
                *self._shares(cases),
            ]
            for finding, cases in self.evidence.cases.items()
        ]
        headings = ["Finding", "AUC", "Sensitivity", "Specificity", "Positive predictive value"]
        caption = "How well it tells ill from well. Under each figure is its interval."
        return Table(caption, headings if self.thresholds else headings[:2], rows)

    def _shares(self, cases: Cases) -> list[Cell]:
        if cases.finding not in self.thresholds:
            return [Cell("", "no threshold")] * 3 * bool(self.thresholds)
        sample, called = cases.labelled, self._called(cases)

        def share(among: BoolArray) -> Cell:
            right, patients = (called == sample.labels)[among], sample.patients[among]
            measure = partial(stats.proportion, right, patients=patients, tail=self.tail)
            return _cell(measure) if among.any() else Cell("", "no such films")

        has_both = sample.labels.any() and not sample.labels.all()
        return [share(sample.labels), share(~sample.labels), share(called & has_both)]

    def _calls(self) -> Table:
        rows = []
        for finding, cases in self.evidence.cases.items():
            if finding in self.thresholds:
                ill, called = cases.labelled.labels, self._called(cases)
                counts = (ill & called).sum(), (ill & ~called).sum(), (~ill & called).sum()
                prevalence = prevalence_of(finding, self.prevalence)
                notes = ["", "", ""]
                if prevalence and ill.any() and not ill.all():
                    rates = per_thousand(called[ill].mean(), 1 - called[~ill].mean(), prevalence)
                    notes = [f"{rate:.3g} per 1,000" for rate in rates]
                assumed = f"at {100 * prevalence:g}% prevalence" if prevalence and notes[0] else ""
                cells = (Cell(f"{n:,}", note) for n, note in zip(counts, notes, strict=True))
                threshold = Cell(f"{self.thresholds[finding]:.5g}")
                rows.append([Cell(in_words(finding), assumed), threshold, *cells])
        caption = "Films at the threshold, which was fixed before these films were seen."
        return Table(caption, ["Finding", "Threshold", "Found", "Missed", "False alarms"], rows)

    def _localisation(self) -> Table:
        rows = []
        for finding, cases in self.evidence.cases.items():
            sample, marks = cases.localisable, cases.marks.get(CANDIDATE)
            fixed = with_fixed_box(cases, self.evidence.images).fixed_box
            if marks is not None and fixed is not None:
                found = partial(stats.sensitivity_at, rate=1, patients=sample.patients)
                rows.append(
                    [
                        Cell(in_words(finding), f"{len(marks.lesion_films):,} lesions"),
                        _cell(partial(found, marks, tail=self.tail)),
                        Cell(f"{found(fixed).value:.3f}"),
                        _cell(partial(self._wafroc, cases)),
                    ]
                )
        caption = "Whether its boxes find the lesions. Look for a clear lead over the fixed box."
        return Table(caption, ["Finding", "Lesion sensitivity", "A fixed box", "wAFROC"], rows)

    def _wafroc(self, cases: Cases) -> Estimate:
        sample = cases.localisable
        figure = stats.afroc(cases.marks[CANDIDATE], patients=sample.patients).estimate()
        if math.isnan(figure.se):
            return figure
        pairs = min(sample.counts()["patients_pos"], sample.counts()["patients_neg"])
        return logit_interval(figure.value, figure.se, pairs=pairs, tail=self.tail)

    def _calibration(self) -> Table:
        def fitted(measure: Callable[..., Estimate], cases: Cases) -> Cell:
            sample = cases.labelled
            fit = partial(measure, sample.labels, cases.scores[CANDIDATE], patients=sample.patients)
            return _cell(partial(with_normal_bounds(fit), tail=self.tail))

        measures = stats.calibration_slope, stats.calibration_intercept
        rows = [
            [Cell(in_words(finding)), *(fitted(measure, cases) for measure in measures)]
            for finding, cases in self.evidence.cases.items()
        ]
        caption = "Calibration: whether its scores can be read as probabilities."
        return Table(caption, ["Finding", "Slope", "Intercept"], rows)

    def _auc(self, cases: Cases, *, counted: bool = False) -> Cell:
        cell = _cell(partial(candidate_auc, cases, tail=self.tail))
        return Cell(cell.text, cell.note, self._counted(cases)) if counted else cell

    def _counted(self, cases: Cases) -> str:
        counts, unit = cases.labelled.counts(), self.evidence.unit
        return f"{counts['patients_pos']:,} with, {counts['patients_neg']:,} without ({unit})"

    def _called(self, cases: Cases) -> BoolArray:
        return cases.scores[CANDIDATE] >= self.thresholds[cases.finding]

    def _may_name(self, films: BoolArray) -> bool:
        return self.evidence.images["patient_id"][films].nunique() >= MIN_PATIENTS_TO_NAME


def _cell(measure: Callable[[], Estimate]) -> Cell:
    try:
        return Cell.of(measure())
    except stats.NotEstimableError as error:
        return Cell("", str(error))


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
    model_labelled: Sequence[str] = ()
    accuracy: LabelAccuracy | None = None

    @property
    def is_mined(self) -> bool:
        return MINED in self.counts.policies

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
