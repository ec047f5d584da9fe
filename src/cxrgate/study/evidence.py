"""A study's held-out cohorts and its models' output on them, as the core's inputs."""

from collections.abc import Iterable
from dataclasses import replace

from cxrgate.audit.figures import RELIANCE_FILE
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import load_table
from cxrgate.data.test_set import TestSet
from cxrgate.study.loading import StudyFolder, load_held_out


def load_output(study: StudyFolder, model: str) -> dict[str, Predictions]:
    """Give a model's predictions on each held-out cohort, with the audit's transplants."""
    folder, audit = study.paths.predictions / model, study.paths.audits / model / RELIANCE_FILE
    output = {cohort: Predictions.load(folder / cohort) for cohort in study.config.test_cohorts}
    if audit.exists() and len(reliance := load_table(audit)):
        audited = study.config.audited_cohort
        output[audited] = replace(output[audited], reliance=reliance)
    return output


def load_test_sets(study: StudyFolder, models: Iterable[str]) -> list[TestSet]:
    """Join each held-out cohort with these models' output, on every finding that it labels."""
    outputs = {model: load_output(study, model) for model in models}
    test_sets = []
    for name in study.config.test_cohorts:
        cohort = load_held_out(study, name)
        findings = TestSet.join(cohort, {}, study.config.reported_findings).findings
        predictions = {model: output[name] for model, output in outputs.items()}
        test_sets.append(TestSet.join(cohort, predictions, findings, name=name))
    return test_sets
