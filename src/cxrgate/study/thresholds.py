"""Fix a sealed model's thresholds by the study's own rule, in place of Youden's point."""

import logging

from cxrgate.data.cohort import Cohort
from cxrgate.data.test_set import TestSet
from cxrgate.metrics.thresholds import ThresholdRule, as_thresholds, freeze_thresholds
from cxrgate.migrations.cohort import parquet_hash
from cxrgate.models.manifest import MANIFEST_FILE
from cxrgate.study.api import Study
from cxrgate.study.loading import load_development, load_manifest
from cxrgate.study.scoring import Scorer

log = logging.getLogger(__name__)


def fix_thresholds(study: Study, name: str, rule: ThresholdRule) -> None:
    """A maker's declared threshold stands. Where the rule cannot be kept, there is none."""
    manifest, folder = load_manifest(study, name), study.paths.calibration
    declared = manifest.declared_thresholds
    thresholds = {finding: manifest.thresholds[finding] for finding in declared}
    if study.config.calibration_source:
        films = Cohort.load(folder, study.sources)
    else:
        films = load_development(study).in_splits("validation")
    predictions = (
        Scorer(study, study.paths.bundles / name, name, trust_code=True).score(films).predictions
    )
    undeclared = [finding for finding in study.config.reported_findings if finding not in declared]
    frozen = freeze_thresholds(TestSet.join(films, {name: predictions}, undeclared), rule)
    for row in frozen.dropna(subset="reason").itertuples():
        log.warning(f"{name} gets no threshold for {row.finding}: {row.reason}.")
    thresholds |= as_thresholds(frozen).get(name, {})
    fixed = {
        "thresholds": thresholds,
        "threshold_rule": rule,
        "calibration_sha256": parquet_hash(folder) if rule.calibration else None,
    }
    manifest.model_copy(update=fixed).save(study.paths.bundles / name / MANIFEST_FILE)
