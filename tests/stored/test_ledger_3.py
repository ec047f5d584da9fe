"""A vendor's ledger and kept scores of 29d6f2b, continued in version 3 of the ledger."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.registry.ledger import read_mirror
from cxrgate.registry.rollbacks import hash_ranks, listed_rollbacks
from cxrgate.study.loading import load_held_out
from tests.study.conftest import Workspace


def strong_release(study):
    labels, findings = pd.read_csv(study.paths.raw / "site/labels.csv"), study.config.findings
    noise = np.random.default_rng(0).normal(size=(len(labels), len(findings)))
    scores = 1 / (1 + np.exp(-noise - 6 * (labels[findings] - 0.5)))
    return scores.assign(image_id=labels["image_id"])


def test_its_kept_scores_set_the_bar_until_they_are_lost_and_it_is_retired(stored_2):
    workspace = Workspace(stored_2 / "vendor")
    workspace.upgrade()
    study = cxrgate.Study(workspace.folder)
    strong_release(study).to_csv(study.paths.raw / "vendor/site.csv", index=False)

    def comparisons():
        checks = study.verdict("vendor").checks
        return [check for check in checks if check.gate == "noninferiority"]

    workspace.edit_params(lambda params: params["gates"].update(approvers=["Chair"]))
    study = cxrgate.Study(workspace.folder)
    assert "Challenger: vendor" in workspace.run_stages()
    assert {check.figure for check in comparisons() if check.passed} == {
        "AUC minus that of the champion",
        "AUC minus that of past champion 7d5af777",
    }
    with pytest.raises(InputError, match="No champion is lost"):
        study.registry.retire("A drill")

    for kept in workspace.folder.glob(".cache/kept/*/predictions/bundle/site/films.parquet"):
        kept.unlink()
    workspace.run_stages("promote")
    assert {check.why.code for check in comparisons()} == {"champion_lost"}
    assert study.registry.retire("Their scores were deleted").champion is None
    assert "Challenger: vendor" in workspace.run_stages("promote")
    study.registry.approve("Chair")
    study.registry.rollback("A drill")
    assert "approved for nothing" in (study.paths.dossiers / "vendor.html").read_text()
    assert "vendor was rolled back" in workspace.run_stages("promote")


def test_a_ledger_of_version_3_opens_whole(stored_2):
    """It is the vendor's ledger as the test above once left it. Never regenerate it."""
    kept, folder = Path(__file__).parent / "ledger_3", stored_2 / "vendor"
    mirror = shutil.copy(kept / "entries.jsonl", folder / "ledger/synthetic-vendor")
    registry = cxrgate.Study(folder).registry
    actions = registry.history()["action"].tolist()
    assert actions[-5:] == ["retire", "retire", "challenge", "promote", "rollback"]
    assert Path(mirror).read_bytes() == (kept / "entries.jsonl").read_bytes()

    state = read_mirror(Path(mirror))
    first, last = state.approvals[0], state.approvals[-1]
    assert (state.champion, state.champions) == (None, [])
    assert (first.context.policy["min_positives"], first.approval.views) == (50, None)
    assert last.context.policy["noninferiority_margin"] == 0.05
    assert last.approval.views == ["AP", "PA"]
    (rollback,) = listed_rollbacks(kept)
    assert (rollback.weights, rollback.ranked_like(last.context.ranks)) == (last.weights, True)


def test_ranks_hash_as_they_did_when_that_was_stored(stored_2):
    """Another hash of films' ids, as from a new pandas, would let every twin through."""
    study = cxrgate.Study(stored_2 / "vendor")
    scores = {
        "vendor": Predictions(strong_release(study).melt("image_id", None, "finding", "score"))
    }
    test_set = TestSet.join(load_held_out(study, "site"), scores, study.config.findings)
    (rollback,) = listed_rollbacks(Path(__file__).parent / "ledger_3")
    assert hash_ranks([test_set], "vendor", study.config.findings) == rollback.ranks
