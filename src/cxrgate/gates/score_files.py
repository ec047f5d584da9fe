"""What the gates are shown of a model of which there are only score tables."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.evaluation import inputs
from cxrgate.evaluation.cut_points import as_thresholds, freeze_thresholds, refuse_two_scales
from cxrgate.evaluation.input_tables import InputTables, join_inputs
from cxrgate.findings import can_supply
from cxrgate.gates import mix_ups
from cxrgate.gates.evidence import CANDIDATE, Baseline, CohortEvidence, ModelEvidence

log = logging.getLogger(__name__)

CHAMPION = "champion"


def evidence_from(
    name: str,
    external: InputTables,
    internal: InputTables | None,
    validation: InputTables | None,
    findings: Sequence[str],
    words: inputs.Words,
) -> ModelEvidence:
    tested = _cohort_evidence(external, findings, words)

    def other_films(role: str, tables: InputTables) -> CohortEvidence:
        other = _cohort_evidence(tables, findings, words)
        for finding in other.cases.keys() & tested.cases.keys():
            first, second = (_scored(one, finding) for one in (tested, other))
            sources = external.scores[CANDIDATE], tables.scores[CANDIDATE]
            mix_ups.refuse_same_scores(first, second, sources, role)
        return other

    at_home = other_films("internal", internal) if internal else None
    evidence = ModelEvidence({name: tested}, at_home)
    if validation:
        cases = list(other_films("validation", validation).cases.values())
        refuse_two_scales(cases, list(tested.cases.values()))
        thresholds = as_thresholds(freeze_thresholds(cases)).get(CANDIDATE, {})
        evidence = replace(evidence, thresholds=thresholds)
    if CHAMPION in external.scores:
        evidence = replace(evidence, baselines=[_champion(name, tested, external)])
    return evidence


def _champion(name: str, tested: CohortEvidence, tables: InputTables) -> Baseline:
    scores = {finding: cases.scores[CHAMPION] for finding, cases in tested.cases.items()}
    # A model may well keep its predecessor's head for some findings, but not for all.
    if scores and all(mix_ups.are_equal(own, scores[key]) for key, own in tested.scores().items()):
        raise InputError(
            f"{tables.scores[CHAMPION]} holds the candidate's own scores, and no model is worse "
            "than itself.\nGive the champion's scores, or none."
        )
    return Baseline("the champion", is_champion=True, scores={name: scores})


def _cohort_evidence(
    tables: InputTables, required: Sequence[str], words: inputs.Words
) -> CohortEvidence:
    """Leave out what the truth doesn't label: that is thin evidence, not a faulty file."""
    offered = inputs.offered_findings(inputs.open_sheet(tables.truth))
    labelled = [finding for finding in required if can_supply(finding, offered)]
    if not labelled:
        offers = ", ".join(offered)
        log.warning(f"{tables.truth.name} labels none of the policy's findings: {offers}.")
        return CohortEvidence(pd.DataFrame(), {})
    joined = join_inputs(tables, labelled, words)
    if tables.images and not joined.names_patients:
        # Whoever gives this table means it to name the patients, perhaps under another heading.
        inputs.open_sheet(tables.images, "patient_id")
    for note in joined.notes:
        log.warning(note)
    evidence = CohortEvidence(
        joined.images,
        {cases.finding: cases for cases in joined.findings if len(cases.labelled.rows)},
        joined.model_labelled,
        names_patients=joined.names_patients,
        left_out={"with no label and no score": joined.unlisted_in_truth},
    )
    for model, table in tables.scores.items():
        for finding in evidence.cases:
            mix_ups.refuse_labels_as_scores(_scored(evidence, finding, model), finding, table)
    return evidence


def _scored(cohort: CohortEvidence, finding: str, model: str = CANDIDATE) -> pd.DataFrame:
    cases = cohort.cases[finding]
    films = pd.Index(cohort.images["image_id"].iloc[cases.labelled.rows])
    return pd.DataFrame({"label": cases.labelled.labels, "score": cases.scores[model]}, films)
