"""The stage from prediction tables to evidence."""

import json

from cxrgate import layout
from cxrgate.cli.stages.context import load_study, load_test_cohort, load_thresholds


def evaluate() -> None:
    """Measure and compare all models on every held-out cohort, at their sealed thresholds."""
    from cxrgate.dossier.results import Results
    from cxrgate.evaluation.cases import Casebook
    from cxrgate.evaluation.curves import curve_tables
    from cxrgate.evaluation.evidence import HeldOut, gather_evidence
    from cxrgate.evaluation.headlines import headline_means
    from cxrgate.evaluation.metrics import Protocol
    from cxrgate.evaluation.subgroups import subgroups_of

    study = load_study()
    cohorts = []
    for name in study.test_cohorts:
        cohort, predictions = load_test_cohort(study, name)
        casebook = Casebook(cohort, predictions)
        findings = list(map(casebook.cases, casebook.labelled(study.reported_findings)))
        cohorts.append(HeldOut(name, findings, subgroups_of(cohort.images)))
    thresholds = {model: load_thresholds(model) for model in study.models}

    evidence = gather_evidence(cohorts, Protocol(thresholds))
    results = Results(
        evidence, curve_tables(cohorts), next(iter(study.models)), notice=study.notice
    )
    results.save(layout.OUTPUTS)
    layout.HEADLINE_METRICS.write_text(json.dumps(headline_means(evidence.metrics), indent=2))
