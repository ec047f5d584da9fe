"""Models with fixed score tables, whose weights are a line of JSON that says how good they are."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from cxrgate.data.files import hash_file, hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.gates.policy import Policy
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest
from cxrgate.registry import promotion
from cxrgate.registry.aliases import discrepancies
from cxrgate.registry.candidates import Trained
from cxrgate.registry.connection import connect
from cxrgate.registry.entries import FilmHashes
from cxrgate.registry.judging import Terms, judge_all
from cxrgate.registry.ledger import open_ledger_at_home
from cxrgate.training.records import Lineage, TrainingRecord, TuningRecord
from tests.support import fixed_cohort, tiny_model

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


cohort_like = cache(fixed_cohort)


def for_each(findings, table):
    return pd.concat(table.assign(finding=finding) for finding in findings)


def candidate(name, *, auc=0.9, folder=None, seed=0, recipe=CONFIG.recipe, **manifest):
    folder = Path("bundles", folder or name).absolute()
    folder.mkdir(parents=True)
    (folder / WEIGHTS_FILE).write_text(json.dumps({"name": name, "auc": auc}))
    weights = hash_file(folder / WEIGHTS_FILE)
    usual = {
        "settings": CONFIG.network,
        "size": CONFIG.network.size,
        "findings": ["mass"],
        "thresholds": {"mass": 0.5},
        "validation_auc": 0.9,
        "weights_sha256": weights,
        "training": {
            "recipe": recipe,
            "pretrained": False,
            "pretrained_on": [],
            "seed": seed,
            "cohorts": ["a"],
        },
        "development_sha256": "",
        "notice": None,
    }
    Manifest(**usual | manifest).save(folder / MANIFEST_FILE)
    training = TrainingRecord(lineage=LINEAGE, curves=[], best_step=1, weights_sha256=weights)
    return Trained(name, folder, training)


def design_of(bundle):
    return json.loads((bundle / WEIGHTS_FILE).read_text())


def terms(*, cohort="b", hospital="north", positives=300, is_trial=False, details=None, **limits):
    """A `hospital` has the same films whatever its `cohort` is called, and more as it grows."""
    films = FilmHashes.of(hash_text(f"{hospital} {film}") for film in range(300 + positives))

    def output_of(model):
        _, predictions = cohort_like(auc=design_of(model.bundle)["auc"], positives=positives)
        return {cohort: Predictions(for_each(model.manifest.findings, predictions.scores))}

    tables, _ = cohort_like(auc=0.9, positives=positives)
    tables = replace(tables, truth=for_each(["mass", "nodule"], tables.truth))
    tables = replace(tables, images=tables.images.assign(**details or {}))
    policy = Policy(**{"findings": ["mass"], "auc_floor": 0.75} | limits)
    data = {f"cohort.{cohort}": films.sha256, "development": ""}
    return Terms(policy, data, {cohort: films}, "", {cohort: tables}, output_of, is_trial)


def open_ledger(name="study", purpose="read"):
    return open_ledger_at_home(name, Path(), purpose)


def judged(*models, **design):
    return judge_all(open_ledger(purpose="record"), models, terms(**design)).models


def run_promotion(*models, name="study", before_publishing=lambda: None, **design):
    today = terms(**design)
    ledger = open_ledger(name, "record" if today.is_trial else "promote")
    judgements = judge_all(ledger, models, today)
    before_publishing()
    return (promotion.register_trial if today.is_trial else promotion.promote)(ledger, judgements)


def approve(**design):
    ledger, is_current = open_ledger(purpose="record"), _passed_on(terms(**design))
    return promotion.approve(ledger, approver="chair", reason=None, is_current=is_current)


def roll_back(reason="a fault", **design):
    ledger, is_current = open_ledger(purpose="record"), _passed_on(terms(**design))
    return promotion.roll_back(ledger, reason=reason, is_current=is_current)


def _passed_on(today):
    return lambda ref: ref.basis == today.policy.basis(today.subject(ref.bundle))


def problems(name="study"):
    ledger = open_ledger(name)
    return list(discrepancies(ledger, ledger.state))


def holder_of(alias, name="study"):
    """Ask MLflow, as a program that loads the model would."""
    client = connect(name, Path()).client
    version = client.get_registered_model(name).aliases.get(alias)
    return version and client.get_model_version(name, version).tags["model"]


def versions_in(name="study"):
    versions = connect(name, Path()).client.search_model_versions(f"name = '{name}'")
    return sorted((version.tags["model"], version.tags.get("verdict")) for version in versions)
