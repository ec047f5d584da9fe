"""The stage from evidence to verdicts."""

from cxrgate import layout
from cxrgate.cli.stages.context import load_study


def gate() -> None:
    """Judge every model against the policy. A refusal is a result, and exits 0."""
    from cxrgate.files import hash_file
    from cxrgate.gates.judge import judge
    from cxrgate.models.manifest import bundle_hash
    from cxrgate.tables import Cohort, load_metrics

    study = load_study()
    metrics = load_metrics(layout.METRICS)
    evidence = {"metrics": hash_file(layout.METRICS)} | {
        f"cohort.{name}": Cohort.content_hash(layout.HELD_OUT / name) for name in study.test_cohorts
    }
    for model in study.models:
        subject = {"bundle": bundle_hash(layout.BUNDLES / model), **evidence}
        verdict = judge(metrics[metrics["model"] == model], study.gates, subject=subject)
        verdict.save(layout.VERDICTS / f"{model}.json")
