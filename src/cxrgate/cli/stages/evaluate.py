"""The stage from prediction tables to evidence."""

import json

from cxrgate import layout
from cxrgate.cli.stages.context import load_study, load_test_cohort, load_thresholds


def evaluate() -> None:
    """Measure and compare all models on every held-out cohort, at their sealed thresholds."""
    from cxrgate.evaluation.cases import JoinedTables
    from cxrgate.evaluation.curves import curve_tables
    from cxrgate.evaluation.evidence import HeldOut, gather_evidence
    from cxrgate.evaluation.headlines import headline_means
    from cxrgate.evaluation.metrics import AnalysisPlan
    from cxrgate.evaluation.subgroups import subgroups_of
    from cxrgate.render.results import Results

    study = load_study()
    cohorts = []
    for name in study.test_cohorts:
        cohort, predictions = load_test_cohort(study, name)
        joined = JoinedTables(cohort, predictions)
        findings = list(map(joined.cases, joined.labelled(study.reported_findings)))
        cohorts.append(HeldOut(name, findings, subgroups_of(cohort.images)))
    thresholds = {model: load_thresholds(model) for model in study.models}

    evidence = gather_evidence(cohorts, AnalysisPlan(thresholds))
    results = Results(
        evidence, curve_tables(cohorts), next(iter(study.models)), notice=study.notice
    )
    results.save(layout.OUTPUTS)
    layout.HEADLINE_METRICS.write_text(json.dumps(headline_means(evidence.metrics), indent=2))
