"""What a server is told of a model, and what a champion is approved for."""

import shutil
from pathlib import Path

import pytest

from cxrgate.registry.standing import Standing, standing_of
from tests.registry.support import approve, candidate, roll_back, run_promotion


def standings(*models, study=Path()):
    return [standing_of(model.bundle_sha256, study=study).standing for model in models]


def test_a_models_standing_follows_each_decision_at_once():
    old, new, bad = candidate("old"), candidate("new"), candidate("bad", auc=0.6)
    assert standings(old) == [Standing.NONE]
    run_promotion(old, bad)
    run_promotion(new, approvers=["chair"])
    assert standings(old, new, bad) == ["champion", "challenger", "none"]
    assert standing_of(new.bundle_sha256, study=Path()).approval is None
    approve(approvers=["chair"])
    assert standings(old, new) == ["previous champion", "champion"]
    roll_back(approvers=["chair"])
    assert standings(old, new) == ["champion", "rolled back"]


def test_a_server_knows_the_standing_by_the_tracking_uri_alone(monkeypatch):
    run_promotion(good := candidate("good"))
    assert standings(good, study=None) == ["none"]
    shutil.rmtree("ledger")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').absolute()}")
    assert standings(good, study=None) == ["champion"]
    assert not Path("ledger").exists()


@pytest.mark.parametrize(
    ("details", "ages", "views"),
    [
        ({}, None, None),
        ({"age": ["040Y", "79", ""] * 200, "view": ["p.a.", "AP"] * 300}, (40, 79), ["AP", "PA"]),
        (
            {"age": ["2", "414", *["40", "60"] * 299], "view": ["AP", *["PA"] * 599]},
            (40, 60),
            ["PA"],
        ),
        ({"age": ["006M", "97"] * 300}, (0, 120), None),
    ],
)
def test_a_champion_is_approved_for_the_usual_films_that_it_passed_on(details, ages, views):
    run_promotion(good := candidate("good"), details=details)
    approval = standing_of(good.bundle_sha256, study=Path()).approval
    assert (approval.findings, approval.boxes) == (["mass"], [])
    assert (approval.ages, approval.views) == (ages, views)
