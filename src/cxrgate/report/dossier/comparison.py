"""The page that ranks several candidates, and says what each would miss and falsely call."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cxrgate.data.test_set import Cases, TestSet
from cxrgate.gates.ranking import Ranking
from cxrgate.gates.verdict import Outcome
from cxrgate.gates.wording import Say
from cxrgate.metrics.figures import Figures
from cxrgate.pages import in_words
from cxrgate.report.dossier import opening, wording
from cxrgate.report.dossier.calls import cells_per_thousand
from cxrgate.report.dossier.page import Dossier, write_template
from cxrgate.report.dossier.parts import Cell, Chart, Table
from cxrgate.report.dossier.results import readers_table
from cxrgate.stats.estimates import Estimate

COMMON_SENSITIVITY = 0.9
MOST_CURVES = 4


@dataclass(frozen=True)
class ComparisonPage:
    ranking: Ranking
    dossiers: Mapping[str, Dossier]
    """By what the ranking calls each model."""
    folder: str = ""
    """The start of each link to a dossier."""

    @property
    def ranked(self) -> list[Dossier]:
        """A model that was rolled back comes last, whatever its figures."""
        dossiers = (self.dossiers[model] for model in self.ranking.models)
        return sorted(dossiers, key=lambda dossier: dossier.is_rolled_back)

    @property
    def passed(self) -> list[Dossier]:
        return [own for own in self.ranked if own.is_passing]

    @property
    def has_several_trained(self) -> bool:
        sources = (dossier.card.training for dossier in self.passed)
        return sum(bool(own and not own.is_imported) for own in sources) > 1

    @property
    def allows_for_luck(self) -> bool:
        notes = (note for dossier in self.ranked for note in dossier.verdict.notes)
        return not any(note.is_a(Say.LOOK_UNCORRECTED) for note in notes)

    def mean_auc(self, dossier: Dossier) -> str:
        auc = self.ranking.mean_auc(dossier.card.name)
        return "" if math.isnan(auc) else f"{auc:.3f}"

    def level_with(self, dossier: Dossier) -> list[str]:
        return [self.dossiers[model].model for model in self.ranking.level_with(dossier.card.name)]

    def questions(self) -> Table:
        """Show only the questions on which the candidates differ."""
        answers = [
            {
                answer.gate: answer.outcome
                for answer in opening.answers_of(dossier.verdict)
                if not answer.tests_nothing
            }
            for dossier in self.ranked
        ]
        rows = []
        for gate, question in wording.QUESTIONS.items():
            models: dict[Outcome | None, list[str]] = {}
            for dossier, own in zip(self.ranked, answers, strict=True):
                models.setdefault(own.get(gate), []).append(dossier.model)
            if len(models) > 1:
                cells = (Cell(", ".join(models.get(key, ()))) for key in (*Outcome, None))
                rows.append([Cell(question), *cells])
        headings = ["Question", *wording.ANSWERS.values(), "Not asked"]
        return Table("They got the same answer to every other question.", headings, rows)

    def sections(self) -> Iterator[tuple[str, list[Table], Chart]]:
        """Yield a title, tables and ROC curves for each gated finding at each cohort."""
        for test_set, cases in self.ranking.gated:
            figures = {
                own.model: Figures(
                    cases, own.card.name, own.card.thresholds.get(cases.finding), own.verdict.alpha
                )
                for own in self.ranked
                if own.card.name in cases.scores
            }
            if figures:
                tables = [_per_thousand(test_set, cases, figures), readers_table(cases, figures)]
                title = f"{in_words(cases.finding).capitalize()} at {test_set.name}"
                yield title, list(filter(None, tables)), self._curves(test_set, cases, [*figures])

    def _curves(self, test_set: TestSet, cases: Cases, models: Sequence[str]) -> Chart:
        lines = {
            dossier.model: results.curve("roc", cases.finding)
            for dossier in self.ranked
            for results in (dossier.results if dossier.model in models[:MOST_CURVES] else ())
            if results.name == test_set.name
        }
        return Chart(in_words(cases.finding), "Negatives called", "Positives called", lines)


def write_comparison(comparison: ComparisonPage, path: Path) -> None:
    write_template("comparison.html", path, {"comparison": comparison})


def _per_thousand(test_set: TestSet, cases: Cases, figures: Mapping[str, Figures]) -> Table:
    sample = cases.labelled
    prevalence = cases.prevalence or float(np.average(sample.labels, weights=sample.weights))

    def errors(found: Estimate, cleared: Estimate) -> list[Cell]:
        return list(cells_per_thousand(found, cleared, prevalence)[1:])

    has_thresholds = any(own.threshold is not None for own in figures.values())
    rows = []
    for model, own in figures.items():
        cells = [Cell("", "no threshold")] * 2 * has_thresholds
        if own.threshold is not None:
            cells = errors(own.estimate("sensitivity"), own.estimate("specificity"))
        found, cleared = own.at_sensitivity(COMMON_SENSITIVITY)
        missed, alarms = errors(found, cleared)
        auc = Cell.of(own.estimate("auc"))
        rows.append([Cell(model), auc, *cells, replace(missed, note=""), alarms])
    counts, common = sample.counts(), f"when it finds {COMMON_SENSITIVITY:.0%}"
    headings = ["Missed at its threshold", "False alarms at its threshold"] * has_thresholds
    caption = (
        f"Per 1,000 films, of which {1000 * prevalence:.3g} have the finding "
        f"({'as stated' if cases.prevalence else 'as in this cohort'}). It rests on "
        f"{counts['patients_pos']:,} {test_set.unit} with it and {counts['patients_neg']:,} "
        "without. Under each figure is its interval."
    )
    headings = ["Model", "AUC", *headings, f"Missed {common}", f"False alarms {common}"]
    return Table(caption, headings, rows)
