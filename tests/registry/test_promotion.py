"""Promotion, approval and rollback on fixed score tables, in a real MLflow database."""

import shutil
from pathlib import Path

import pytest

from cxrgate import load_model
from cxrgate.errors import InputError
from cxrgate.models.manifest import WEIGHTS_FILE
from cxrgate.registry.publication import ExportedModel, recall
from tests.registry.support import (
    approve,
    candidate,
    design_of,
    holder_of,
    judged,
    open_ledger,
    problems,
    retire,
    roll_back,
    run_promotion,
    versions_in,
)

COMPARED = {"noninferiority_margin": 0.02}
APPROVED = {"approvers": ["chair"]}


def test_every_candidate_is_registered_once_and_only_a_passing_one_is_promoted():
    candidates = [
        candidate("bad", auc=0.6, validation_auc=0.99),
        candidate("good"),
        candidate("thin", auc=0.76, validation_auc=0.99),
    ]
    for _ in range(2):
        run_promotion(*candidates)
    assert versions_in() == [("bad", "fail"), ("good", "pass"), ("thin", "insufficient evidence")]
    assert holder_of("champion") == "good"
    ledger = open_ledger()
    assert len(ledger.connection.client.search_runs([ledger.connection.experiment_id])) == 3
    assert [entry.event.action for entry in ledger.entries] == ["judge"] * 3 + ["promote"]


def test_validation_data_chooses_between_passing_candidates():
    run_promotion(candidate("lucky", auc=0.99, validation_auc=0.85), candidate("chosen", auc=0.85))
    assert holder_of("champion") == "chosen"


def test_an_auc_that_a_strangers_surround_takes_away_chooses_nothing():
    marker = candidate("marker", validation_auc=0.99, validation_auc_with_swapped_surrounds=0.7)
    run_promotion(marker, candidate("honest", validation_auc_with_swapped_surrounds=0.88))
    assert holder_of("champion") == "honest"


def test_a_refused_candidate_takes_neither_an_empty_alias_nor_a_held_one():
    run_promotion(candidate("bad", auc=0.6))
    assert holder_of("champion") is None
    run_promotion(candidate("good"))
    run_promotion(candidate("worse", auc=0.5))
    assert holder_of("champion") == "good"


def test_a_champion_that_fails_a_stricter_gate_loses_the_alias():
    good = candidate("good")
    run_promotion(good)
    run_promotion(good, auc_floor=0.95)
    assert holder_of("champion") is None
    assert versions_in() == [("good", "fail")]


def test_a_champion_is_its_weights_however_they_are_exported():
    run_promotion(candidate("good"))
    again = candidate("good", folder="again", thresholds={"mass": 0.4})
    run_promotion(again, auc_floor=0.95)
    assert holder_of("champion") is None
    assert versions_in() == [("good", "fail")] * 2


@pytest.mark.parametrize(
    ("today", "champion"),
    [
        ({"auc_floor": 0.8}, "old"),
        ({"auc_floor": 0.95}, None),
        ({"findings": ["mass", "nodule"]}, None),
    ],
)
def test_a_champion_that_is_no_longer_trained_is_held_to_todays_policy(today, champion):
    run_promotion(candidate("old"))
    shutil.rmtree("bundles/old")
    run_promotion(candidate("new", auc=0.6), **today)
    assert holder_of("champion") == champion


def test_a_champion_whose_weights_are_lost_cannot_pass_a_new_policy():
    run_promotion(candidate("old"))
    for folder in ("ledger", "mlartifacts"):
        shutil.rmtree(folder)
    (event,) = run_promotion(candidate("new", auc=0.6), auc_floor=0.7).events
    assert "its weights are lost" in event.reason
    assert holder_of("champion") is None


def test_no_rollback_restores_a_champion_that_stopped_passing():
    run_promotion(candidate("old", auc=0.85))
    run_promotion(candidate("new", auc=0.97), auc_floor=0.9)
    assert holder_of("champion") == "new"
    roll_back(auc_floor=0.9)
    assert holder_of("champion") is None


@pytest.mark.parametrize(("floor", "champion"), [(0.8, "old"), (0.95, None)])
def test_a_rollback_under_a_changed_policy_waits_for_a_new_judgement(floor, champion):
    run_promotion(candidate("old"))
    run_promotion(new := candidate("new"))
    assert roll_back(auc_floor=floor).awaited.model == "old"
    assert holder_of("champion") is None
    run_promotion(new, auc_floor=floor)
    assert holder_of("champion") == champion


@pytest.mark.parametrize("tried", [{"auc_floor": 0.99}, {"min_positives": 500}])
def test_trying_a_stricter_policy_does_not_erase_the_bar(tried):
    run_promotion(good := candidate("good", auc=0.95), **COMPARED)
    run_promotion(good, **COMPARED, **tried)
    assert holder_of("champion") is None
    run_promotion(worse := candidate("worse", auc=0.85), **COMPARED)
    assert holder_of("champion") is None
    assert "past champion" in judged(worse, **COMPARED)[0].verdict.checks[-1].figure


def test_small_losses_cannot_add_up_and_a_beaten_champion_is_not_scored_again():
    aucs = {"weak": 0.88, "best": 0.95, "second": 0.93, "third": 0.925}
    for name, auc in aucs.items():
        run_promotion(candidate(name, auc=auc), noninferiority_margin=0.05)
        assert holder_of("champion") == name
    (fourth,) = judged(candidate("fourth", auc=0.9), noninferiority_margin=0.05)
    outcomes = [check.passed for check in fourth.verdict.checks if check.gate == "noninferiority"]
    assert outcomes == [True, False]
    names = {ref.weights: ref.model for ref in open_ledger().state.judged}
    assert sorted(map(names.get, fourth.ref.context.aucs)) == ["best", "fourth", "third"]


def test_the_runner_up_sets_the_bar_again_once_the_best_is_rolled_back():
    for name, auc in {"strong": 0.95, "middling": 0.93, "best": 0.97}.items():
        run_promotion(candidate(name, auc=auc), noninferiority_margin=0.05)
    roll_back(noninferiority_margin=0.05)
    run_promotion(candidate("weak", auc=0.9), noninferiority_margin=0.05)
    assert holder_of("champion") == "middling"


def test_an_older_champion_is_judged_in_its_turn_before_any_rollback_restores_it():
    for name, auc in {"oldest": 0.85, "older": 0.97, "old": 0.97}.items():
        run_promotion(candidate(name, auc=auc))
    events = run_promotion(new := candidate("new", auc=0.97), auc_floor=0.9).events
    assert [event.ref.model for event in events] == ["old", "older", "new"]
    assert [roll_back(auc_floor=0.9).champion.model for _ in range(2)] == ["old", "older"]
    assert roll_back(auc_floor=0.9).awaited.model == "oldest"
    run_promotion(new, auc_floor=0.9)
    assert holder_of("champion") is None


def test_a_lost_champions_bar_stands_until_it_is_retired():
    run_promotion(candidate("strong", auc=0.97))
    with pytest.raises(InputError, match="No champion is lost"):
        retire()
    new, today = candidate("new"), {"lost": ["strong"], "positives": 400}
    for _ in range(2):
        run_promotion(new, **today)
        assert holder_of("champion") is None
    assert "cxrgate registry retire" in judged(new, **today)[0].verdict.checks[-1].reason
    retire("strong")
    assert 'was retired ("it is gone")' in " ".join(judged(new, **today)[0].verdict.caveats)
    run_promotion(new, **today)
    assert holder_of("champion") == "new"


def test_a_challenger_that_is_no_longer_a_candidate_leaves():
    run_promotion(candidate("waiting"), **APPROVED)
    run_promotion(candidate("retrained", auc=0.6), **APPROVED)
    assert holder_of("challenger") is None


def test_swapped_weights_are_neither_promoted_nor_loaded():
    good, other = candidate("good"), candidate("other")
    with pytest.raises(InputError, match="about other weights"):
        ExportedModel.at("good", good.bundle, other.training)
    (good.bundle / WEIGHTS_FILE).write_text("other weights")
    with pytest.raises(InputError, match="not the file that this bundle was exported with"):
        load_model(good.bundle)


def test_a_challenger_waits_for_approval_of_todays_evidence():
    run_promotion(candidate("old"))
    new = candidate("new")
    for _ in range(2):
        run_promotion(new, **APPROVED)
    assert (holder_of("champion"), holder_of("challenger")) == ("old", "new")

    with pytest.raises(InputError, match="have changed since new passed"):
        approve(**APPROVED, auc_floor=0.7)
    approve(**APPROVED)
    run_promotion(new, **APPROVED)
    assert (holder_of("champion"), holder_of("challenger")) == ("new", None)
    assert open_ledger().entries[-1].event.approver == "chair"
    with pytest.raises(InputError, match="No challenger"):
        approve(**APPROVED)


def test_a_challenger_that_no_longer_passes_leaves_and_the_champion_stays():
    run_promotion(candidate("old", auc=0.98))
    new = candidate("new")
    run_promotion(new, **APPROVED)
    run_promotion(new, **APPROVED, auc_floor=0.95)
    assert (holder_of("champion"), holder_of("challenger")) == ("old", None)


def test_a_rollback_outlives_the_database(lose_the_database):
    run_promotion(candidate("old"))
    new = candidate("new")
    run_promotion(new)
    roll_back("misses on the night shift")
    run_promotion(new)
    assert holder_of("champion") == "old"
    history = open_ledger().entries

    shutil.rmtree("bundles/old")
    lose_the_database()
    run_promotion(new)
    assert holder_of("champion") == "old"
    assert versions_in() == [("new", "rolled back"), ("old", "pass")]
    assert open_ledger().entries == history

    roll_back("this one too")
    assert holder_of("champion") is None
    with pytest.raises(InputError, match="no champion to roll back"):
        roll_back("again")


def test_a_rollback_outlives_the_mirror_and_the_registered_model():
    good = candidate("good")
    run_promotion(good)
    roll_back("a fault")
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
        open_ledger()
    mirror.write_text(first + "\n" + second.replace('"promote"', '"rollback"'))
    with pytest.raises(InputError, match="different histories"):
        open_ledger()


def test_a_champion_from_another_machine_is_fetched_from_mlflow(either_backend):
    good = candidate("good")
    run_promotion(good, name="fetched")
    shutil.rmtree("ledger")
    ledger = open_ledger("fetched")
    champion = ledger.state.champion
    assert design_of(recall(ledger, champion).bundle)["name"] == "good"
    assert recall(ledger, champion.model_copy(update={"bundle": "unknown"})) is None


def test_an_entry_may_be_longer_than_mlflow_lets_a_param_be(either_backend):
    waiver = "because " * 1000
    run_promotion(candidate("good"), name="wordy", localisation_waiver=waiver.strip())
    shutil.rmtree("ledger")
    policy = open_ledger("wordy").state.champion.context.policy
    assert policy["localisation_waiver"] == waiver.strip()
