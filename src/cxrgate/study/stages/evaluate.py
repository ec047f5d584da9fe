"""Measure and compare all models on every held-out cohort, at their sealed thresholds."""

import json
from dataclasses import replace

import pandas as pd

from cxrgate.data.test_set import JoinedTables
from cxrgate.metrics.api import evaluate_cohorts
from cxrgate.metrics.figures import AnalysisPlan
from cxrgate.metrics.fixed_box import with_fixed_box
from cxrgate.metrics.results import HeldOut, headline_means
from cxrgate.metrics.seeds import over_seeds
from cxrgate.metrics.subgroups import subgroups_of
from cxrgate.report.results import Results
from cxrgate.study.api import Study
from cxrgate.study.loading import (
    load_held_out,
    load_manifest,
    load_predictions,
)

ONE_RUN = (
    "An interval for one model covers the test patients, and not the luck of its training. "
    "To compare architectures or recipes, repeat each over seeds: see docs/models.md."
)


def run(study: Study) -> None:
    models = study.config.model_names
    plan = AnalysisPlan({model: load_manifest(study, model).thresholds for model in models})
    cohorts, repeated = zip(
        *(_joined(study, one) for one in study.config.test_cohorts), strict=True
    )
    evaluation = replace(
        evaluate_cohorts(cohorts, plan),
        notes=[ONE_RUN],
        extra_tables={"over_seeds": pd.concat(repeated, ignore_index=True)},
    )
    Results(evaluation, models[0], study.config.notice).save(study.paths.outputs)
    headlines = headline_means(evaluation.metrics)
    study.paths.headline_metrics.write_text(json.dumps(headlines, indent=2))


def _joined(study: Study, cohort: str) -> tuple[HeldOut, pd.DataFrame]:
    """Line a cohort up for evaluation, and give the repeated models' figures on it."""
    tables = load_held_out(study, cohort)
    joined = JoinedTables(tables, load_predictions(study, cohort))
    findings = [
        with_fixed_box(joined.cases(finding), tables.images)
        for finding in joined.labelled(study.config.reported_findings)
    ]
    repeated = over_seeds(cohort, tables.images, findings, study.config.repeats)
    return HeldOut(cohort, findings, subgroups_of(tables.images)), repeated
