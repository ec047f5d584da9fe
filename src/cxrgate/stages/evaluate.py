"""Measure and compare all models on every held-out cohort, at their sealed thresholds."""

import json

from cxrgate.evaluation.api import evaluate_cohorts
from cxrgate.evaluation.cases import JoinedTables
from cxrgate.evaluation.evidence import HeldOut, headline_means
from cxrgate.evaluation.metrics import AnalysisPlan
from cxrgate.evaluation.subgroups import subgroups_of
from cxrgate.render.results import Results
from cxrgate.study.api import Study
from cxrgate.study.loading import (
    load_held_out,
    load_manifest,
    load_predictions,
)


def run(study: Study) -> None:
    models = study.config.model_names
    plan = AnalysisPlan({model: load_manifest(study, model).thresholds for model in models})
    evaluation = evaluate_cohorts([_joined(study, one) for one in study.config.test_cohorts], plan)
    Results(evaluation, models[0], study.config.notice).save(study.paths.outputs)
    headlines = headline_means(evaluation.metrics)
    study.paths.headline_metrics.write_text(json.dumps(headlines, indent=2))


def _joined(study: Study, cohort: str) -> HeldOut:
    tables = load_held_out(study, cohort)
    joined = JoinedTables(tables, load_predictions(study, cohort))
    findings = list(map(joined.cases, joined.labelled(study.config.reported_findings)))
    return HeldOut(cohort, findings, subgroups_of(tables.images))
