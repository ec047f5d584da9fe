"""What a rollback outlives, and what MLflow says afterwards."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cxrgate.errors import InputError
from cxrgate.registry.rollbacks import ROLLBACKS_FILE
from cxrgate.registry.standing import standing_of
from tests.registry.support import (
    approve,
    candidate,
    holder_of,
    open_ledger,
    roll_back,
    run_promotion,
)


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@test"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def test_a_rollback_outlives_a_new_name_for_the_study_and_the_model():
    run_promotion(good := candidate("good"))
    roll_back()
    Path(ROLLBACKS_FILE).unlink()
    run_promotion(type(good).at("renamed", good.bundle), name="other")
    assert holder_of("champion", "other") is None


def test_a_rollback_outlives_an_old_commit_in_a_clone_and_git_holds_no_reason(lose_the_database):
    git("init")
    git("commit", "--allow-empty", "-m", "before")
    run_promotion(good := candidate("good"))
    roll_back("it missed the mass of Jane Doe")
    assert "Doe" not in Path(ROLLBACKS_FILE).read_text()
    git("add", ROLLBACKS_FILE)
    git("commit", "-m", "after")
    git("checkout", "HEAD~")
    shutil.rmtree("ledger")
    lose_the_database()
    run_promotion(good)
    assert (holder_of("champion"), Path(ROLLBACKS_FILE).exists()) == (None, False)


def test_a_colleagues_rollback_stops_calls_at_once_and_restores_the_previous_champion():
    run_promotion(candidate("old"))
    run_promotion(new := candidate("new"))
    Path(ROLLBACKS_FILE).write_text(f'{{"day": "2026-03-01", "weights": "{new.weights}"}}\n')
    assert standing_of(new.bundle_sha256, study=Path()).standing == "rolled back"
    run_promotion(candidate("bad", auc=0.6))
    assert holder_of("champion") == "old"


def test_a_damaged_list_of_rollbacks_stops_promotion():
    Path(ROLLBACKS_FILE).write_text("# A comment\n<<<<<<< HEAD\n")
    with pytest.raises(InputError, match="line 2: this is no record of a rollback"):
        run_promotion(candidate("good"))


@pytest.mark.parametrize("likeness", [{"ranks_like": "good", "decimals": 2}, {"made_like": "good"}])
def test_a_near_twin_waits_for_approval_even_in_a_clone(likeness, lose_the_database):
    run_promotion(candidate("good"))
    roll_back()
    shutil.rmtree("ledger")
    lose_the_database()
    run_promotion(twin := candidate("twin", **likeness))
    assert (holder_of("champion"), holder_of("challenger")) == (None, "twin")
    approve()
    run_promotion(twin)
    assert holder_of("champion") == "twin"
    run_promotion(candidate("stranger"))
    assert holder_of("champion") == "stranger"


def test_mlflow_stops_saying_that_a_rolled_back_version_passed():
    run_promotion(good := candidate("good"))
    roll_back("it <b>misses</b> masses")
    for _ in range(2):
        version = open_ledger().connection.client.get_model_version("study", "1")
        assert (version.tags["verdict"], version.tags["approved_findings"]) == (
            "rolled back",
            "none",
        )
        assert "Rolled back on" in version.description
        (dossier,) = Path("mlartifacts").glob("*/artifacts/dossier.html")
        assert "it &lt;b&gt;misses" in dossier.read_text()
        run_promotion(good)
