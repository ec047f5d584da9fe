"""What the gates are shown of one of a study's models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cxrgate.audit.figures import (
    RELIANCE_FILE,
    by_finding,
)
from cxrgate.data.counts import COUNTS_FILE, Flow, IngestCounts
from cxrgate.data.tables import INTERNAL, Cohort, Predictions, load_table
from cxrgate.datasets.partner_file import RAN
from cxrgate.datasets.reader import NO_FILMS, NO_PATIENT_IDS, ONLY_LISTED
from cxrgate.datasets.screening import NOT_LISTED, REPEATED
from cxrgate.gates.evidence import CohortEvidence, ModelEvidence, Provenance
from cxrgate.gates.independence import DECLARED
from cxrgate.models.manifest import Manifest
from cxrgate.study.loading import load_held_out, load_manifest

if TYPE_CHECKING:
    from cxrgate.study.api import Study


def load_evidence(study: "Study", model: str) -> ModelEvidence:
    manifest, gated = load_manifest(study, model), study.config.gates.findings
    tested = {one: cohort_evidence(study, model, one, gated) for one in study.config.test_cohorts}
    unprobed = _why_no_probes(study, manifest)
    return ModelEvidence(
        {cohort: one for cohort, one in tested.items() if cohort != INTERNAL},
        tested.get(INTERNAL),
        manifest.thresholds,
        _provenance(manifest, Flow.load(study.paths.flow)),
        reliance=_reliance(study, model),
        audited=study.config.audited_cohort,
        cannot_be_probed=unprobed,
        caveats=list(_caveats(study, manifest)),
    )


def _why_no_probes(study: "Study", manifest: Manifest) -> str | None:
    if not manifest.can_run:
        return "the model is known only by its scores"
    if not load_held_out(study, study.config.audited_cohort).has_films:
        return "no cohort's films are here"
    return None


def _provenance(manifest: Manifest, flow: Flow) -> Provenance:
    if not manifest.is_trained:
        return Provenance(flow.external, [], [], is_ready_made=True, declared=manifest.trained_on)
    return Provenance(flow.external, manifest.pretrained_on, manifest.trained_on or [])


def _caveats(study: "Study", manifest: Manifest) -> Iterator[str]:
    if not manifest.is_trained:
        if manifest.trained_on is None:
            yield "Nobody has declared what this model was trained on, so it may know these films."
        else:
            yield f"What this model was trained on is {DECLARED}."
        if manifest.can_run and manifest.expected_scores is None:
            yield "Its preprocessing was not checked against scores from its own software."
    for cohort in (*study.config.external_cohorts, *study.config.internal_cohorts):
        notes = IngestCounts.load(study.paths.cohorts / cohort / COUNTS_FILE).policies
        if NO_FILMS in notes:
            yield f"{cohort} has labels alone, so no film was decoded, screened or searched."
        if any(note.startswith(RAN) for note in notes):
            yield (
                f"{cohort} is a partner's file, taken on its word. Its films were not audited, "
                "nor searched for copies of the study's."
            )
        if ONLY_LISTED in notes:
            yield (
                f"{cohort} has only the films that a separate sheet lists. If the hard ones were "
                "left off it, the figures flatter the model."
            )


def cohort_evidence(
    study: "Study", model: str, cohort: str, findings: Sequence[str]
) -> CohortEvidence:
    predictions = Predictions.load(study.paths.predictions / model / cohort)
    films = load_held_out(study, cohort)
    evidence = CohortEvidence.of(films, predictions, findings)
    if not evidence.cases:
        # No gate reads these, but the verdict gives them for a cohort that it could not gate.
        evidence = CohortEvidence.of(films, predictions, load_manifest(study, model).findings)
    sources = [cohort] if cohort != INTERNAL else films.images["cohort"].unique()
    counts = [IngestCounts.load(study.paths.cohorts / one / COUNTS_FILE) for one in sources]
    reasons = counts[0].rejected if cohort != INTERNAL else {}
    refused = sum(films for why, films in reasons.items() if why not in (NOT_LISTED, REPEATED))
    copies = Flow.load(study.paths.flow).copies_in(cohort)
    left_out = {"that ingest set aside": refused, "that were copies of others in it": copies}
    if (aside := study.config.calibration_films) and aside.cohort == cohort:
        left_out["that fixed the thresholds"] = len(Cohort.load(study.paths.calibration).images)
    return replace(
        evidence,
        names_patients=not any(NO_PATIENT_IDS in one.policies for one in counts),
        left_out=left_out,
    )


def _reliance(study: "Study", model: str) -> dict[str, dict[str, Any]]:
    """The first release's audit has no such table."""
    table = study.paths.audits / model / RELIANCE_FILE
    return by_finding(load_table(table)) if table.exists() else {}
