"""The stage from prediction tables to evidence."""

import json

from cxrgate import layout
from cxrgate.cli.stages.context import load_study, load_test_cohort


def evaluate() -> None:
    """Measure and compare all models on every held-out cohort."""
    from cxrgate.evaluation.cases import Casebook
    from cxrgate.evaluation.curves import froc_table, roc_table
    from cxrgate.evaluation.evidence import gather_evidence
    from cxrgate.evaluation.headlines import headline_means
    from cxrgate.sheets import write_sheet

    study = load_study()
    cases = {}
    for name in study.test_cohorts:
        casebook = Casebook(*load_test_cohort(study, name))
        cases[name] = list(map(casebook.cases, casebook.labelled(study.reported_findings)))

    evidence = gather_evidence(cases)
    write_sheet(evidence.metrics, layout.METRICS)
    write_sheet(evidence.comparisons, layout.COMPARISONS)
    layout.HEADLINE_METRICS.write_text(json.dumps(headline_means(evidence.metrics), indent=2))
    write_sheet(roc_table(cases), layout.CURVES / "roc.csv")
    write_sheet(froc_table(cases), layout.CURVES / "froc.csv")
