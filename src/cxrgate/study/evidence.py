"""What the gates are shown of one of a study's models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cxrgate.audit.figures import (
    BLANKING_PROBES,
    PROBES_FILE,
    RELIANCE_FILE,
    by_finding,
    probed_cases,
)
from cxrgate.cohorts.counts import COUNTS_FILE, Flow, IngestCounts
from cxrgate.cohorts.listing import NO_PATIENT_IDS
from cxrgate.cohorts.screening import NOT_LISTED, REPEATED
from cxrgate.evaluation.cases import Cases
from cxrgate.gates.evidence import CohortEvidence, ModelEvidence, Provenance
from cxrgate.io.tables import INTERNAL, Predictions, load_table
from cxrgate.study.loading import load_held_out, load_manifest

if TYPE_CHECKING:
    from cxrgate.study.api import Study


def load_evidence(study: "Study", model: str) -> ModelEvidence:
    manifest, exposures = load_manifest(study, model), Flow.load(study.paths.flow).external
    gated = study.config.gates.findings
    return ModelEvidence(
        {one: cohort_evidence(study, model, one, gated) for one in study.config.external_cohorts},
        cohort_evidence(study, model, INTERNAL, gated),
        manifest.thresholds,
        Provenance(exposures, manifest.pretrained_on, manifest.training_cohorts),
        probed={} if study.config.gates.shortcut_auc_ceiling is None else _probed(study, model),
        reliance=_reliance(study, model),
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
    counts = [IngestCounts.load(study.paths.cohorts / name / COUNTS_FILE) for name in sources]
    reasons = counts[0].rejected if cohort != INTERNAL else {}
    refused = sum(films for why, films in reasons.items() if why not in (NOT_LISTED, REPEATED))
    copies = Flow.load(study.paths.flow).copies_in(cohort)
    return replace(
        evidence,
        names_patients=not any(NO_PATIENT_IDS in one.policies for one in counts),
        left_out={"that ingest set aside": refused, "that were copies of others in it": copies},
    )


def _probed(study: "Study", model: str) -> dict[str, dict[str, Cases]]:
    test = load_held_out(study, INTERNAL)
    probes = load_table(study.paths.audits / model / PROBES_FILE)
    return {
        finding: {
            probe: cases
            for probe in BLANKING_PROBES
            if (cases := probed_cases(test, probes, probe, finding))
        }
        for finding in study.config.gates.findings
    }


def _reliance(study: "Study", model: str) -> dict[str, dict[str, Any]]:
    """The first release's audit has no such table."""
    table = study.paths.audits / model / RELIANCE_FILE
    return by_finding(load_table(table)) if table.exists() else {}
