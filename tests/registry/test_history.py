"""What the ledger adds to a verdict: its look, and what went before."""

import pytest

from cxrgate.gates.verdict import Look
from tests.registry.support import (
    candidate,
    holder_of,
    judged,
    open_ledger,
    roll_back,
    run_promotion,
)


def looks(*models, **design):
    return [own.verdict.look for own in judged(*models, **design)]


def said_of(model, **design):
    return " ".join(judged(model, **design)[0].verdict.caveats)


def test_only_new_weights_or_new_films_spend_a_look():
    first, second, third = map(candidate, ["first", "second", "third"])
    together = [Look(number=1, candidates=2)] * 2
    for same in ({}, {}, {"auc_floor": 0.7}, {"cohort": "renamed"}):
        assert looks(first, second, **same) == together
    assert looks(first, third) == [together[0], Look(number=2)]
    assert looks(first, third, positives=400) == [Look(number=3, candidates=2)] * 2
    assert looks(first, hospital="south") == [Look()]
    assert looks(first, second) == together


@pytest.mark.parametrize(
    ("today", "look"),
    [
        ({"auc_floor": 0.94}, 2),
        ({"findings": ["mass"]}, 2),
        ({"waivers": {"localisation": "no boxes"}}, 2),
        ({"auc_floor": 0.99}, 1),
        ({"approvers": ["chair"]}, 1),
    ],
)
def test_easing_the_policy_after_a_refusal_is_a_look(today, look):
    both = ["mass", "nodule"]
    model, refusing = candidate("model", findings=both), {"findings": both, "auc_floor": 0.95}
    assert looks(model, **refusing) == [Look()]
    for _ in range(2):
        assert looks(model, **refusing | today) == [Look(number=look)]
    assert looks(model, **refusing) == [Look()]


def test_an_eased_limit_is_told_with_the_default_that_it_had():
    model = candidate("model")
    said_of(model, positives=40)
    assert "min_positives was 50 and is now 30" in said_of(model, positives=40, min_positives=30)


@pytest.mark.parametrize(
    ("today", "code"),
    [
        ({"hospital": "south"}, "failed_on_dropped_cohort"),
        ({"correct_for_looks": False}, "correction_switched_off"),
    ],
)
def test_a_refusal_that_was_got_round_blocks_until_it_is_waived(today, code):
    model, eased = candidate("model"), {"correct_for_looks": True} | today
    judged(model, auc_floor=0.95, correct_for_looks=True)
    (own,) = judged(model, **eased)
    assert [check.why.code for check in own.verdict.checks if not check.passed] == [code]
    assert judged(model, **eased, waivers={"track_record": "its labels were wrong"})[0].ref.passed
    assert judged(candidate("another"), **eased)[0].ref.passed


def test_a_verdict_tells_of_only_a_few_earlier_ones():
    model = candidate("model")
    for floor in (0.99, 0.98, 0.97, 0.96, 0.95):
        said_of(model, auc_floor=floor)
    said = said_of(model)
    assert [f"was 0.9{digit} " in said for digit in "98765"] == [True, False, False, True, True]
    assert "2 more times, and refused on 2" in said


def test_a_later_look_needs_more_to_pass():
    policy = {"auc_floor": 0.872, "correct_for_looks": True}
    (first,), (second,) = (judged(candidate(name), **policy) for name in ("first", "second"))
    assert (first.verdict.verdict, second.verdict.verdict) == ("pass", "insufficient evidence")


def test_an_unchanged_study_adds_nothing_to_the_ledger():
    models = candidate("good"), candidate("bad", auc=0.6)
    policy = {"noninferiority_margin": 0.02, "correct_for_looks": True}
    run_promotion(*models, **policy)
    entries = open_ledger().entries
    run_promotion(*models, **policy)
    assert open_ledger().entries == entries


def test_a_verdict_tells_of_each_earlier_one_on_these_films_whatever_they_are_called():
    model = candidate("model")
    assert "before" not in said_of(model, auc_floor=0.99)
    said_of(model, auc_floor=0.98)
    said = said_of(model, cohort="renamed")
    assert "on these films (as b) before, on " in said
    assert '"fail". The policy has changed since: auc_floor was 0.99 and is now 0.75.' in said
    assert "auc_floor was 0.98" in said
    assert "on some of these films before" in said_of(model, positives=400)
    assert "before" not in said_of(model, hospital="south")
    assert "before" not in said_of(candidate("another"))


def test_a_twin_of_a_rolled_back_model_is_named_as_one():
    run_promotion(candidate("first"))
    roll_back("it misses effusions")
    assert 'rolled back ("it misses effusions")' in said_of(
        candidate("twin", made_like="first", seed=1)
    )
    assert "rolled back" not in said_of(candidate("longer"))
    relabelled = candidate("relabelled", made_like="first", development_sha256="other")
    assert "rolled back" not in said_of(relabelled)


def test_a_finding_that_the_last_champion_was_approved_for_is_missed_even_after_the_promotion():
    both = ["mass", "nodule"]
    run_promotion(candidate("old", findings=both), findings=both)
    run_promotion(new := candidate("new"))
    assert holder_of("champion") == "new"
    assert "was approved for nodule, which today's policy does not gate" in said_of(new)
    assert "nodule" not in said_of(candidate("newer"))
