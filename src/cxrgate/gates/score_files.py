"""What the gates are shown of a model of which there are only score tables."""

import logging
from collections.abc import Mapping, Sequence

import pandas as pd

from cxrgate.data.findings import can_supply
from cxrgate.errors import InputError
from cxrgate.gates import mix_ups
from cxrgate.gates.evidence import CANDIDATE, Baseline, CohortEvidence, ModelEvidence
from cxrgate.metrics import inputs
from cxrgate.metrics.input_tables import InputTables, join_inputs
from cxrgate.metrics.thresholds import as_thresholds, freeze_thresholds, refuse_two_scales

log = logging.getLogger(__name__)

CHAMPION = "champion"
NO_LABEL_YET = "with a score and no label yet"
AWAITING = (
    "Labels that come early may be those of the plainer or more urgent cases, so the figures may "
    "change when the rest arrive."
)


def evidence_from(
    external: Mapping[str, InputTables],
    internal: InputTables | None,
    thresholds: InputTables | Mapping[str, float],
    findings: Sequence[str],
    words: inputs.Words,
) -> ModelEvidence:
    """`thresholds` are the maker's own, or validation films to fix them on."""
    tested: dict[str, CohortEvidence] = {}

    def other_films(role: str, tables: InputTables) -> CohortEvidence:
        other = _cohort_evidence(tables, findings, words)
        for name, cohort in tested.items():
            for finding in other.cases.keys() & cohort.cases.keys():
                first, second = (_scored(one, finding) for one in (cohort, other))
                sources = external[name].scores[CANDIDATE], tables.scores[CANDIDATE]
                mix_ups.refuse_same_scores(first, second, sources, role)
        return other

    for name, tables in external.items():
        tested[name] = other_films("another cohort's", tables)
    at_home = other_films("internal", internal) if internal else None
    every = [cases for cohort in tested.values() for cases in cohort.cases.values()]
    if isinstance(thresholds, InputTables):
        validation = list(other_films("validation", thresholds).cases.values())
        for cases in every:
            refuse_two_scales(validation, [cases])
        thresholds = as_thresholds(freeze_thresholds(validation)).get(CANDIDATE, {})
    else:
        for cases in (one for one in every if one.finding in thresholds):
            mix_ups.refuse_a_threshold_off_the_scale(cases, CANDIDATE, thresholds[cases.finding])
    is_awaiting = any(cohort.left_out.get(NO_LABEL_YET) for cohort in tested.values())
    return ModelEvidence(
        tested,
        at_home,
        thresholds,
        baselines=_champion(tested, external),
        caveats=[AWAITING] * is_awaiting,
    )


def _champion(
    tested: Mapping[str, CohortEvidence], external: Mapping[str, InputTables]
) -> list[Baseline]:
    if not any(CHAMPION in tables.scores for tables in external.values()):
        return []
    scores = {}
    for name, cohort in tested.items():
        if CHAMPION not in external[name].scores:
            raise InputError(f"The champion has no `scores` for {name}. Give them for each cohort.")
        theirs = {finding: cases.scores[CHAMPION] for finding, cases in cohort.cases.items()}
        ours = cohort.scores()
        # A model may well keep its predecessor's head for some findings, but not for all.
        if ours and all(mix_ups.are_the_same(own, theirs[key]) for key, own in ours.items()):
            raise InputError(
                f"{external[name].scores[CHAMPION]} holds the candidate's own scores, and no model "
                "is worse than itself.\nGive the champion's scores, or none."
            )
        scores[name] = theirs
    return [Baseline("the champion", is_champion=True, scores=scores)]


def _cohort_evidence(
    tables: InputTables, required: Sequence[str], words: inputs.Words
) -> CohortEvidence:
    """Leave out what the truth doesn't label: that is thin evidence, not a faulty file."""
    offered = inputs.offered_findings(tables.reading.open(tables.truth))
    labelled = [finding for finding in required if can_supply(finding, offered)]
    if not labelled:
        offers = ", ".join(offered)
        log.warning(f"{tables.truth.name} labels none of the policy's findings: {offers}.")
        return CohortEvidence(pd.DataFrame(), {})
    joined = join_inputs(tables, labelled, words)
    if tables.images and not joined.names_patients:
        # Whoever gives this table means it to name the patients, perhaps under another heading.
        tables.reading.open(tables.images, "patient_id")
    for note in joined.notes:
        log.warning(note)
    evidence = CohortEvidence(
        joined.images,
        {cases.finding: cases for cases in joined.findings if len(cases.labelled.rows)},
        joined.model_labelled,
        names_patients=joined.names_patients,
        left_out={
            "with no label and no score": joined.unlisted_in_truth,
            NO_LABEL_YET: joined.awaiting_labels,
        },
    )
    for model, table in tables.scores.items():
        for finding in evidence.cases:
            films = _scored(evidence, finding, model)
            mix_ups.refuse_labels_as_scores(films, finding, table, tables.reading)
    return evidence


def _scored(cohort: CohortEvidence, finding: str, model: str = CANDIDATE) -> pd.DataFrame:
    return mix_ups.scored_films(cohort.cases[finding], cohort.images, model)
