"""Promotion, approval and rollback on fixed score tables, in a real MLflow database."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from cxrgate import load_model
from cxrgate.errors import InputError
from cxrgate.models.manifest import WEIGHTS_FILE
from cxrgate.registry.aliases import discrepancies
from cxrgate.registry.archive import fetch_bundle
from cxrgate.registry.promotion import approve, roll_back
from tests.registry.support import (
    candidate,
    holder_of,
    open_ledger,
    rejudged,
    run_promotion,
    versions_in,
)


@pytest.fixture
def lose_the_database(empty_database, study_folder, monkeypatch, tmp_path_factory):
    """Go on in a copy of the study, since this process still has the old database open."""

    def lose():
        copy = shutil.copytree(study_folder, tmp_path_factory.mktemp("later") / "study")
        shutil.rmtree(copy / "mlartifacts")
        shutil.copy(empty_database, copy)
        monkeypatch.chdir(copy)

    return lose


def problems():
    ledger = open_ledger()
    return list(discrepancies(ledger, ledger.state()))


def test_every_candidate_is_registered_once_and_only_a_passing_one_is_crowned():
    candidates = [
        candidate("bad", auc=0.6, validation_auc=0.99),
        candidate("good"),
        candidate("thin", auc=0.99, validation_auc=0.99, positives=20),
    ]
    for _ in range(2):
        run_promotion(*candidates)
    assert versions_in() == [("bad", "fail"), ("good", "pass"), ("thin", "insufficient evidence")]
    assert holder_of("champion") == "good"
    ledger = open_ledger()
    assert len(ledger.connection.client.search_runs([ledger.connection.experiment_id])) == 3
    assert [entry.deed.action for entry in ledger.entries()] == ["judge"] * 3 + ["promote"]


def test_validation_data_chooses_between_passing_candidates():
    run_promotion(candidate("lucky", auc=0.99, validation_auc=0.85), candidate("chosen", auc=0.85))
    assert holder_of("champion") == "chosen"


def test_a_refused_candidate_takes_neither_an_empty_throne_nor_a_full_one():
    run_promotion(candidate("bad", auc=0.6))
    assert holder_of("champion") is None
    run_promotion(candidate("good"))
    run_promotion(candidate("worse", auc=0.5))
    assert holder_of("champion") == "good"


def test_a_champion_that_fails_a_stricter_gate_loses_the_alias_and_each_try_is_counted():
    good = candidate("good")
    run_promotion(good)
    state = run_promotion(rejudged(good, auc_floor=0.95)).state
    assert holder_of("champion") is None
    assert versions_in() == [("good", "fail")]
    assert state.looks == {"b": 2}


@pytest.mark.parametrize(
    ("design", "baselines"), [({"auc": 0.6}, []), ({"positives": 20}, ["old"])]
)
def test_no_rollback_restores_a_champion_that_stopped_passing(design, baselines):
    old = candidate("old")
    run_promotion(old)
    run_promotion(rejudged(old, **design), candidate("new"))
    assert holder_of("champion") == "new"
    state = roll_back(open_ledger(), reason="a fault")
    assert holder_of("champion") is None
    assert [baseline.model for baseline in state.baselines] == baselines


def test_a_challenger_that_is_no_longer_a_candidate_leaves():
    run_promotion(candidate("waiting", approvers=["chair"]))
    run_promotion(candidate("retrained", auc=0.6, approvers=["chair"]))
    assert holder_of("challenger") is None


def test_swapped_weights_are_neither_promoted_nor_loaded():
    good = candidate("good")
    (good.bundle / WEIGHTS_FILE).write_text("other weights")
    with pytest.raises(InputError, match="about other weights"):
        replace(good)
    with pytest.raises(InputError, match="not the file that this bundle was sealed with"):
        load_model(good.bundle)


def test_a_challenger_waits_for_approval_of_todays_evidence():
    run_promotion(candidate("old"))
    new = candidate("new", approvers=["chair"])
    for _ in range(2):
        run_promotion(new)
    assert (holder_of("champion"), holder_of("challenger")) == ("old", "new")

    def approve_on(basis):
        approve(open_ledger(), approver="chair", reason=None, basis_of=lambda _: basis)

    with pytest.raises(InputError, match="have changed since new passed"):
        approve_on(rejudged(new, approvers=["chair"], auc_floor=0.7).verdict.basis)
    approve_on(new.verdict.basis)
    run_promotion(new)
    assert (holder_of("champion"), holder_of("challenger")) == ("new", None)
    assert open_ledger().entries()[-1].deed.approver == "chair"
    with pytest.raises(InputError, match="No challenger"):
        approve_on(new.verdict.basis)


def test_a_challenger_that_no_longer_passes_leaves_and_the_champion_stays():
    run_promotion(candidate("old"))
    new = candidate("new", approvers=["chair"])
    run_promotion(new)
    run_promotion(rejudged(new, approvers=["chair"], auc_floor=0.95))
    assert (holder_of("champion"), holder_of("challenger")) == ("old", None)


def test_a_rollback_outlives_the_database(lose_the_database):
    run_promotion(candidate("old"))
    new = candidate("new")
    run_promotion(new)
    roll_back(open_ledger(), reason="misses on the night shift")
    run_promotion(new)
    assert holder_of("champion") == "old"
    history = open_ledger().entries()

    shutil.rmtree("bundles/old")
    lose_the_database()
    run_promotion(new)
    assert holder_of("champion") == "old"
    assert versions_in() == [("new", "pass"), ("old", "pass")]
    assert open_ledger().entries() == history

    roll_back(open_ledger(), reason="this one too")
    assert holder_of("champion") is None
    with pytest.raises(InputError, match="no champion to roll back"):
        roll_back(open_ledger(), reason="again")


def test_a_rollback_outlives_the_mirror_and_the_registered_model():
    good = candidate("good")
    run_promotion(good)
    roll_back(open_ledger(), reason="a fault")
    open_ledger().connection.client.delete_registered_model("study")
    shutil.rmtree("ledger")
    run_promotion(good)
    assert holder_of("champion") is None


def test_a_moved_alias_and_a_deleted_version_are_noticed_and_mended():
    candidates = candidate("good"), candidate("bad", auc=0.6)
    run_promotion(*candidates)
    client = open_ledger().connection.client
    assert problems() == []
    client.set_registered_model_alias("study", "champion", "2")
    assert problems() == ["The champion alias is on version 2, and the ledger says version 1."]
    client.delete_model_version("study", "1")
    assert "has been deleted" in problems()[0]
    run_promotion(*candidates)
    assert (problems(), holder_of("champion")) == ([], "good")


def test_an_edited_or_foreign_ledger_file_is_refused():
    run_promotion(candidate("good"))
    mirror = Path("ledger/study/entries.jsonl")
    first, second = mirror.read_text().splitlines()
    mirror.write_text(second)
    with pytest.raises(InputError, match="has been edited"):
        open_ledger().entries()
    mirror.write_text(first + "\n" + second.replace('"promote"', '"rollback"'))
    with pytest.raises(InputError, match="different histories"):
        open_ledger().entries()


def test_a_champion_from_another_machine_is_fetched_from_mlflow(either_backend):
    good = candidate("good")
    run_promotion(good, name="fetched")
    shutil.rmtree("ledger")
    ledger = open_ledger("fetched")
    assert (fetch_bundle(ledger, good.contender) / WEIGHTS_FILE).read_text() == "good"
    assert fetch_bundle(ledger, candidate("unknown").contender) is None
