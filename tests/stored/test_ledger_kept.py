"""A vendor's champion of 29d6f2b, whose scores are only in that release's `.cache`."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.errors import InputError
from tests.study.conftest import Workspace


def test_its_kept_scores_set_the_bar_until_they_are_lost_and_it_is_retired(stored_2):
    workspace = Workspace(stored_2 / "vendor")
    workspace.upgrade()
    study, raw = cxrgate.Study(workspace.folder), workspace.folder / "data/raw"
    labels = pd.read_csv(raw / "site/labels.csv")
    findings = study.config.findings
    noise = np.random.default_rng(0).normal(size=(len(labels), len(findings)))
    release = 1 / (1 + np.exp(-noise - 6 * (labels[findings] - 0.5)))
    release.assign(image_id=labels["image_id"]).to_csv(raw / "vendor/site.csv", index=False)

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
