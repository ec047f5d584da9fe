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
from cxrgate.data.predictions import ModelCard
from cxrgate.data.tables import INTERNAL
from cxrgate.data.test_set import TestSet
from cxrgate.gates.verdict import Outcome, Verdict
from cxrgate.metrics.figures import Figures
from cxrgate.metrics.results import Results
from cxrgate.metrics.thresholds import Prevalence
from cxrgate.pages import in_words, write_page
from cxrgate.report.dossier import opening, overview, parts, wording
from cxrgate.report.dossier.audit import Example, audit_facts, data_audit_facts, picture_of
from cxrgate.report.dossier.origins import CohortOrigin
from cxrgate.report.dossier.parts import Cell, Forest, Table
from cxrgate.report.dossier.results import CohortResults
from cxrgate.report.tables import outside_the_gate
from cxrgate.report.text import escaped
from cxrgate.stats import NotEstimableError

type Rows = Sequence[tuple[str, str | None]]
"""Terms and their texts. None marks one that the authors have still to supply."""


@dataclass(frozen=True, kw_only=True)
class Dossier:
    """A section is left out where there is nothing for it, as for a model known by its scores."""

    model: str
    """What the page calls it."""
    card: ModelCard
    verdict: Verdict
    day: date
    standing: str
    """What became of the model, as a sentence."""
    choice: str | None = None
    """Why it was chosen among a study's candidates, or was not."""
    is_rolled_back: bool = False
    test_sets: Sequence[TestSet]
    """The templates draw counts and figures from these, and never an id."""
    prevalence: Prevalence | None = None
    study: str | None = None
    version: int | None = None
    description: str | None = None
    notice: str | None = None
    looks: Mapping[str, int] = field(default_factory=dict)
    about: Rows = ()
    lineage: Rows = ()
    sources: Sequence[CohortOrigin] = ()
    splits: Table | None = None
    audit_figures: pd.DataFrame | None = None
    examples: Sequence[Example] = ()
    data_audit: Path | None = None
    gallery: Path | None = None
    """The folder of this model's pictures, with a folder in it for each cohort."""

    @property
    def decision(self) -> str:
        """A rollback outranks a pass."""
        return "Rolled back" if self.is_rolled_back else wording.DECISIONS[self.verdict.verdict]

    @property
    def title(self) -> str:
        return f"{self.model}, version\u00a0{self.version}" if self.version else self.model

    @property
    def is_passing(self) -> bool:
        return self.verdict.passed and not self.is_rolled_back

    @property
    def scope(self) -> str:
        cohorts = self.verdict.cohorts
        where = f" at {opening.few_of(cohorts)}" if cohorts else ""
        return f"Judged for {in_words(', '.join(self.verdict.policy.findings))}{where}."

    @property
    def headline(self) -> str:
        headline = self.verdict.headline
        return (
            f"Its gates' verdict, which no longer counts: {headline}"
            if self.is_rolled_back
            else headline
        )

    @property
    def tone(self) -> str:
        return (Outcome.FAIL if self.is_rolled_back else self.verdict.verdict).name.lower()

    @property
    def on_shortcuts(self) -> str:
        """Add what the audit found where no gate looks: in another finding, or under a waiver."""
        said = opening.on_shortcuts(self.verdict)
        if self.audit_figures is None:
            return said
        figures = outside_the_gate(self.audit_figures, self.verdict)
        if not (ungated := list(figures.loc[figures["blocks"], "finding"].unique())):
            return said
        return f"{said} Outside the gate, one was found for {in_words(', '.join(ungated))}."

    @property
    def what_would_change(self) -> list[str]:
        if self.is_rolled_back:
            return ["Only another model."]
        return opening.what_would_change(self.verdict)

    @cached_property
    def results(self) -> list[CohortResults]:
        """Its figures on each cohort, with the intervals that its gates had. Judged ones lead."""
        judged = self.verdict.cohorts
        tested = sorted(
            self.test_sets, key=lambda own: (own.name not in judged, own.name == INTERNAL)
        )
        measured = Results.measure(
            tested,
            {self.card.name: self.card.thresholds},
            alpha=self.verdict.alpha,
            in_subgroups=["auc", "sensitivity"],
        )
        every = []
        for own in tested:
            checks = [check for check in self.verdict.checks if check.cohort == own.name]
            alpha = self.verdict.alpha
            every.append(CohortResults(own, self.card, measured, self.prevalence, alpha, checks))
        return [results for results in every if results.findings]

    @property
    def judged_at(self) -> list[CohortResults]:
        """Its results at the other hospitals, where a gate looked at them."""
        return [own for own in self.results if own.name in self.verdict.cohorts]

    def pictures_of(self, cohort: str) -> dict[str, Path]:
        gated = (part for own in self.verdict.policy.findings for part in (own, *parts_of(own)))
        paths = {part: self.gallery / cohort / f"{part}.jpg" for part in gated if self.gallery}
        return {finding: path for finding, path in paths.items() if path.exists()}

    def forests(self) -> Iterator[Forest]:
        policy = self.verdict.policy
        pool = [own for own in self.test_sets if own.name in (policy.pool or ())]
        for finding in filter(self.card.scores, policy.findings):
            sites = {
                test_set.name: Figures(test_set[finding], self.card.name, alpha=self.verdict.alpha)
                for test_set in pool
                if finding in test_set.findings
            }
            with suppress(NotEstimableError):
                rows = [(Cell(name), figures.estimate("auc")) for name, figures in sites.items()]
                for figures in list(sites.values())[:1]:
                    pooled = figures.pooled_auc([own.cases for own in sites.values()])
                    yield Forest(finding, policy.auc_floor or 0, [*rows, (Cell("Pooled"), pooled)])


def write_dossier(dossier: Dossier, path: Path) -> None:
    facts: dict[str, object] = {"dossier": dossier, "verdict": dossier.verdict, "audit": None}
    if (figures := dossier.audit_figures) is not None:
        facts["audit"] = audit_facts(figures)
        facts["data_audit"] = dossier.data_audit and data_audit_facts(dossier.data_audit)
    write_template("dossier.html", path, facts)


def in_brief(dossier: Dossier) -> str:
    """Give the first screen as Markdown, for the model's version in MLflow. The verdict leads."""
    verdict, decided = dossier.verdict, f"{dossier.decision}, as of {dossier.day}."
    if dossier.is_rolled_back:
        return escaped(f"{decided} It is approved for nothing. {dossier.standing}")
    paragraphs = [
        " ".join(filter(None, [decided, dossier.scope, dossier.headline, dossier.choice])),
        dossier.notice,
        *(opening.causes_of(verdict) if verdict.verdict != Outcome.PASS else ()),
        f"Shortcuts: {dossier.on_shortcuts}",
        "What was not checked:",
    ]
    listed = "\n".join(f"- {escaped(text)}" for text in opening.left_out(verdict))
    return "\n\n".join([*(escaped(str(text)) for text in paragraphs if text), listed])


def write_template(template: str, path: Path, facts: Mapping[str, object]) -> None:
    helpers = {"wording": wording, "opening": opening, "overview": overview, "parts": parts}
    filters: dict[str, Any] = {
        "plain": wording.plain,
        "sentence": wording.sentence,
        "css_string": wording.css_string,
        "picture": picture_of,
    }
    facts = {**facts, **helpers, "glossary": wording.Glossary()}
    write_page("cxrgate.report.dossier", template, path, facts, filters)
