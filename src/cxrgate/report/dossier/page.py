"""One candidate's dossier: a single HTML file, with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.data.findings import parts_of
from cxrgate.gates.checks import Outcome
from cxrgate.gates.evidence import CANDIDATE, CohortEvidence, candidate_auc
from cxrgate.gates.pooling import pooled_auc
from cxrgate.gates.verdict import Verdict
from cxrgate.metrics.curves import roc_points
from cxrgate.metrics.thresholds import Prevalence
from cxrgate.pages import in_words, write_page
from cxrgate.report.dossier import opening, parts, wording
from cxrgate.report.dossier.audit import Example, audit_facts, data_audit_facts, picture_of
from cxrgate.report.dossier.parts import Cell, Chart, Forest, Table
from cxrgate.report.dossier.results import CohortOrigin, CohortResults
from cxrgate.report.tables import outside_the_gate
from cxrgate.report.text import escaped
from cxrgate.stats import NotEstimableError

type Rows = Sequence[tuple[str, str | None]]
"""Terms and their texts. None marks one that the authors have still to supply."""


@dataclass(frozen=True, kw_only=True)
class Dossier:
    """A section is left out where there is nothing for it, as for a model known by its scores."""

    model: str
    verdict: Verdict
    day: date
    standing: str
    """What became of the model, as a sentence."""
    is_rolled_back: bool = False
    tested: Mapping[str, CohortEvidence]
    """The templates draw counts and figures from these, and never an id."""
    thresholds: Mapping[str, float]
    prevalence: Prevalence | None = None
    study: str | None = None
    version: int | None = None
    description: str | None = None
    notice: str | None = None
    looks: Mapping[str, int] = field(default_factory=dict)
    card: Rows = ()
    lineage: Rows = ()
    sources: Sequence[CohortOrigin] = ()
    splits: Table | None = None
    audit_figures: pd.DataFrame | None = None
    examples: Sequence[Example] = ()
    data_audit: Path | None = None
    """That stage's folder, which a study with the first release's dvc.yaml never fills."""
    gallery: Path | None = None
    """The folder of this model's pictures, with a folder in it for each cohort."""

    @property
    def decision(self) -> str:
        """A rollback outranks a pass."""
        return "Rolled back" if self.is_rolled_back else wording.DECISIONS[self.verdict.verdict]

    @property
    def tone(self) -> str:
        return (Outcome.FAIL if self.is_rolled_back else self.verdict.verdict).name.lower()

    @property
    def on_shortcuts(self) -> str:
        """Add what the audit found where no gate looks: in another finding, or under a waiver."""
        said = opening.on_shortcuts(self.verdict)
        if self.audit_figures is None:
            return said
        figures = outside_the_gate(self.audit_figures, self.verdict.policy)
        if not (ungated := list(figures.loc[figures["blocks"], "finding"].unique())):
            return said
        return f"{said} Outside the gate, one was found for {in_words(', '.join(ungated))}."

    @property
    def what_would_change(self) -> list[str]:
        if self.is_rolled_back:
            return ["Only another model."]
        return opening.what_would_change(self.verdict)

    @property
    def tail(self) -> float:
        return self.verdict.policy.tail_at(self.verdict.look)

    @cached_property
    def results(self) -> list[CohortResults]:
        return [
            CohortResults(name, cohort, self.thresholds, self.tail, self.prevalence)
            for name, cohort in self.tested.items()
            if cohort.cases
        ]

    def pictures_of(self, cohort: str) -> dict[str, Path]:
        gated = (part for one in self.verdict.policy.findings for part in (one, *parts_of(one)))
        paths = {part: self.gallery / cohort / f"{part}.jpg" for part in gated if self.gallery}
        return {finding: path for finding, path in paths.items() if path.exists()}

    def forests(self) -> Iterator[Forest]:
        policy = self.verdict.policy
        for finding in policy.findings:
            sites = {
                name: self.tested[name].cases[finding]
                for name in policy.pool or ()
                if name in self.tested and finding in self.tested[name].cases
            }
            with suppress(NotEstimableError):
                rows = [
                    (Cell(name), candidate_auc(cases, tail=self.tail))
                    for name, cases in sites.items()
                ]
                pooled = pooled_auc(list(sites.values()), tail=self.tail)
                yield Forest(finding, policy.auc_floor, [*rows, (Cell("Pooled"), pooled)])


def write_dossier(dossier: Dossier, path: Path) -> None:
    facts: dict[str, object] = {"dossier": dossier, "verdict": dossier.verdict, "audit": None}
    if (figures := dossier.audit_figures) is not None:
        facts["audit"] = audit_facts(figures)
        facts["data_audit"] = dossier.data_audit and data_audit_facts(dossier.data_audit)
    _write("dossier.html", path, facts)


def in_brief(dossier: Dossier) -> str:
    """Give the first screen as Markdown, for the model's version in MLflow."""
    verdict = dossier.verdict
    unasked = [wording.QUESTIONS.get(gate, gate) for gate in verdict.not_applied]
    paragraphs = [
        dossier.notice,
        f"{dossier.decision}, as of {dossier.day}. {verdict.headline}.",
        dossier.is_rolled_back and dossier.standing,
        *(opening.causes_of(verdict) if verdict.verdict != Outcome.PASS else ()),
        f"Shortcuts: {dossier.on_shortcuts}",
        unasked and f"Not asked: {' '.join(unasked)}",
        *map(wording.plain, verdict.caveats),
    ]
    return "\n\n".join(escaped(str(one)) for one in paragraphs if one)


def write_comparison(dossiers: Sequence[Dossier], path: Path) -> None:
    """Set one study's candidates side by side, the best outcomes first."""
    ranked = sorted(dossiers, key=lambda one: one.verdict.verdict.severity)
    cohorts = dict.fromkeys(one.name for dossier in ranked for one in dossier.results)
    facts = {"dossiers": ranked, "cohorts": [_compared_on(name, ranked) for name in cohorts]}
    _write("comparison.html", path, facts)


def _compared_on(cohort: str, dossiers: Sequence[Dossier]) -> dict[str, object]:
    results = {
        dossier.model: one for dossier in dossiers for one in dossier.results if one.name == cohort
    }
    findings = dossiers[0].verdict.policy.findings
    rows = [
        [Cell(model), *(one.aucs.get(finding, Cell("", "no figure")) for finding in findings)]
        for model, one in results.items()
    ]
    headings = ["Model", *map(in_words, findings)]
    charts = []
    for finding, title in zip(findings, headings[1:], strict=True):
        with suppress(NotEstimableError, KeyError):
            cases = {model: one.evidence.cases[finding] for model, one in results.items()}
            lines = {model: list(roc_points(own, CANDIDATE)) for model, own in cases.items()}
            charts.append(Chart(title, "Negatives called", "Positives called", lines))
    caption = "AUC, with its interval. The study's comparisons test each difference."
    title = next(iter(results.values())).title
    return {"title": title, "aucs": Table(caption, headings, rows), "charts": charts}


def _write(template: str, path: Path, facts: Mapping[str, object]) -> None:
    helpers = {"wording": wording, "opening": opening, "parts": parts}
    filters: dict[str, Any] = {
        "plain": wording.plain,
        "sentence": wording.sentence,
        "picture": picture_of,
    }
    facts = {**facts, **helpers, "glossary": wording.Glossary()}
    write_page("cxrgate.report.dossier", template, path, facts, filters)
