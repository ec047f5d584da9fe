"""Models with fixed score tables, whose weights are a line of JSON that says how good they are."""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.files import hash_file, hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.gates.policy import Policy
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest
from cxrgate.registry import promotion
from cxrgate.registry.connection import connect
from cxrgate.registry.entries import FilmHashes
from cxrgate.registry.judging import Terms, judge_all
from cxrgate.registry.ledger import open_ledger_at_home
from cxrgate.registry.publication import ExportedModel, discrepancies
from cxrgate.registry.rollbacks import known_rollbacks, list_rollbacks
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
# Tests of the comparison and of looks switch those on. The others need no margin of safety.
USUAL_POLICY = {
    "findings": ["mass"],
    "auc_floor": 0.75,
    "noninferiority_margin": 1,
    "correct_for_looks": False,
}
WAIVERS = {"audit": "there are no films", "operating_point": "only the AUC is designed"}

cohort_like = cache(fixed_cohort)


def for_each(findings, table):
    return pd.concat(table.assign(finding=finding) for finding in findings)


def candidate(
    name, *, auc=0.9, folder=None, seed=0, made_like=None, ranks_like=None, decimals=9, **manifest
):
    """It has a recipe and a ranking of the films of its own, unless it is like another model."""
    steps = 1 + int(hash_text(made_like or name)[:6], 16)
    recipe = CONFIG.recipe.model_copy(update={"epochs": steps})
    design = {"name": name, "auc": auc, "ranks_like": ranks_like or name, "decimals": decimals}
    folder = Path("bundles", folder or name).absolute()
    folder.mkdir(parents=True)
    (folder / WEIGHTS_FILE).write_text(json.dumps(design))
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
    return ExportedModel.at(name, folder, training)


def design_of(bundle):
    return json.loads((bundle / WEIGHTS_FILE).read_text())


def scores_of(design, positives):
    """Swap neighbours in each class, so that models of one AUC rank the films differently."""
    scores = cohort_like(auc=design["auc"], positives=positives)[1].scores
    random = np.random.default_rng(list(design["ranks_like"].encode()))
    places = np.arange(len(scores))
    order = np.lexsort((places + random.normal(0, 40, len(places)), places >= positives))
    return scores.assign(score=scores["score"].to_numpy()[order].round(design["decimals"]))


def terms(*, cohort="b", hospital="north", positives=300, details=None, lost=(), **limits):
    """A `hospital` has the same films whatever its `cohort` is called, and more as it grows."""
    films = FilmHashes.of(hash_text(f"{hospital} {film}") for film in range(300 + positives))

    def output_of(model):
        scores = scores_of(design_of(model.bundle), positives)
        output = {cohort: Predictions(for_each(model.manifest.findings, scores))}
        return None if model.name in lost else output

    tables, _ = cohort_like(auc=0.9, positives=positives)
    tables = replace(tables, truth=for_each(["mass", "nodule"], tables.truth))
    tables = replace(tables, images=tables.images.assign(**details or {}))
    return Terms(
        policy=Policy(**USUAL_POLICY | limits | {"waivers": WAIVERS | limits.get("waivers", {})}),
        data={f"cohort.{cohort}": films.sha256, "development": ""},
        films={cohort: films},
        ingested="",
        cohorts={cohort: tables},
        output_of=output_of,
        rollbacks=partial(known_rollbacks, Path()),
    )


def open_ledger(name="study", purpose="read"):
    return open_ledger_at_home(name, Path(), purpose)


def judged(*models, **design):
    return judge_all(open_ledger(purpose="record"), models, terms(**design)).candidates


def run_promotion(*models, name="study", before_publishing=lambda: None, **design):
    today = terms(**design)
    ledger = open_ledger(name, "promote")
    judgements = judge_all(ledger, models, today)
    before_publishing()
    return promotion.promote(ledger, judgements)


def approve(name="study", **design):
    ledger, is_current = open_ledger(name, "record"), _passed_on(terms(**design))
    return promotion.approve(ledger, approver="chair", reason=None, is_current=is_current)


def roll_back(reason="a fault", name="study", **design):
    ledger, is_current = open_ledger(name, "record"), _passed_on(terms(**design))
    state = promotion.roll_back(ledger, reason=reason, is_current=is_current)
    list_rollbacks(Path(), state)
    return state


def retire(*lost):
    ledger = open_ledger(purpose="record")
    return promotion.retire(ledger, reason="it is gone", is_lost=lambda ref: ref.model in lost)


def _passed_on(today):
    return lambda ref: ref.basis == today.basis(ref.bundle)


def problems(name="study"):
    return list(discrepancies(open_ledger(name)))


def holder_of(alias, name="study"):
    """Ask MLflow, as a program that loads the model would."""
    client = connect(name, Path()).client
    version = client.get_registered_model(name).aliases.get(alias)
    return version and client.get_model_version(name, version).tags["model"]


def versions_in(name="study"):
    versions = connect(name, Path()).client.search_model_versions(f"name = '{name}'")
    return sorted((version.tags["model"], version.tags.get("verdict")) for version in versions)
