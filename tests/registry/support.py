"""Candidates with fixed score tables, whose weights are a few bytes that nothing loads."""

from dataclasses import replace
from pathlib import Path

from cxrgate.gates.evidence import ModelEvidence
from cxrgate.gates.judge import judge
from cxrgate.gates.policy import Policy
from cxrgate.io.files import hash_file
from cxrgate.io.tables import METRICS, conform
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, BundleManifest, bundle_hash
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.connection import connect
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.promotion import promote, record_judgement
from cxrgate.training.records import Lineage, TrainingRecord, TuningRecord
from tests.support import cohort_evidence, tiny_model

CONFIG = tiny_model("chexnet")
LINEAGE = Lineage(
    config=CONFIG,
    findings=["mass"],
    seed=0,
    hardware="cpu",
    git_commit=None,
    git_dirty=False,
    code_sha256="",
    development_sha256="",
    tuning=TuningRecord(trials=[]),
)


def verdict_on(bundle, *, auc=0.9, positives=300, **policy):
    limits = Policy(**{"findings": ["mass"], "auc_floor": 0.75} | policy)
    evidence = ModelEvidence({"b": cohort_evidence(auc=auc, positives=positives)})
    return judge(evidence, limits, subject={"bundle": bundle_hash(bundle)})


def candidate(name, *, validation_auc=0.9, **design):
    folder = Path("bundles", name).absolute()
    folder.mkdir(parents=True)
    (folder / WEIGHTS_FILE).write_text(name)
    weights = hash_file(folder / WEIGHTS_FILE)
    BundleManifest(
        network=CONFIG.network,
        findings=["mass"],
        thresholds={"mass": 0.5},
        validation_auc=validation_auc,
        weights_sha256=weights,
        recipe=CONFIG.recipe,
        pretrained=False,
        pretrained_on=[],
        seed=0,
        training_cohorts=["a"],
        development_sha256="",
        notice=None,
    ).save(folder / MANIFEST_FILE)
    training = TrainingRecord(lineage=LINEAGE, curves=[], best_step=1, weights_sha256=weights)
    return Candidate(name, folder, training, verdict_on(folder, **design), conform([], METRICS), {})


def rejudged(one, **design):
    return replace(one, verdict=verdict_on(one.bundle, **design))


def open_ledger(name="study"):
    return Ledger(connect(name, Path()), Path("ledger"))


def run_promotion(*candidates, name="study", before_publishing=lambda: None):
    ledger = open_ledger(name)
    state = ledger.state()
    before_publishing()
    for one in candidates:
        record_judgement(ledger, one.contender)
    return promote(ledger, candidates, judged_on=state)


def holder_of(alias, name="study"):
    """Ask MLflow, as a program that loads the model would."""
    client = connect(name, Path()).client
    version = client.get_registered_model(name).aliases.get(alias)
    return version and client.get_model_version(name, version).tags["model"]


def versions_in(name="study"):
    versions = connect(name, Path()).client.search_model_versions(f"name = '{name}'")
    return sorted((version.tags["model"], version.tags.get("verdict")) for version in versions)
