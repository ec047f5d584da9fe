"""Measure and compare all models on every held-out cohort, at their sealed thresholds."""

import json
from dataclasses import replace

import pandas as pd

from cxrgate.metrics.results import Results
from cxrgate.metrics.seeds import over_seeds
from cxrgate.report.results import ResultsReport
from cxrgate.study.api import Study
from cxrgate.study.evidence import load_test_sets
from cxrgate.study.loading import load_manifest

ONE_RUN = (
    "An interval for one model covers the test patients, and not the luck of its training. "
    "To compare architectures or recipes, repeat each over seeds: see docs/models.md."
)


def run(study: Study) -> None:
    models = study.config.model_names
    test_sets = load_test_sets(study, models)
    thresholds = {model: load_manifest(study, model).thresholds for model in models}
    repeated = [over_seeds(test_set, study.config.repeats) for test_set in test_sets]
    results = replace(
        Results.measure(test_sets, thresholds),
        notes=[ONE_RUN],
        extra_tables={"over_seeds": pd.concat(repeated, ignore_index=True)},
    )
    ResultsReport(results, models[0], study.config.notice).save(study.paths.outputs)
    study.paths.headline_metrics.write_text(json.dumps(results.headlines(), indent=2))
