"""What a policy with nothing but a floor refuses, through `cxrgate.check`."""

import json

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.errors import InputError
from cxrgate.gates.gate import WAIVERS
from cxrgate.gates.policy import GATES, Policy
from cxrgate.gates.wording import Say
from tests.gates.support import FAIL, PASS, THIN, check_of, refusals
from tests.gates.test_honest_mistakes import FLOOR, check, films, scores, truth


def described(table):
    return table.drop(columns=["label", "score"])


@pytest.mark.parametrize("heading", ["patient_id", "subject_id", "MRN", "PatientID"])
@pytest.mark.parametrize(("patients", "outcome"), [(240, PASS), (12, THIN)])
def test_patients_are_counted_under_their_usual_headings(heading, patients, outcome):
    table = films(240)
    labels = truth(table).assign(**{heading: table.index % patients})
    assert check(table, truth=labels, images=None).verdict == outcome


def test_without_patient_ids_the_user_must_say_that_each_film_is_a_patient():
    verdict = check(films(), images=None)
    assert (verdict.verdict, check_of(verdict, "evidence").waiver) == (THIN, "patient_ids")
    assert check(films(), images=None, columns={"patient_id": "image_id"}).verdict == PASS


@pytest.mark.parametrize("column", ["site", "view", "manufacturer"])
@pytest.mark.parametrize("given_in", ["images", "truth"])
def test_a_model_that_reads_only_where_or_how_a_film_was_taken_fails(column, given_in):
    table = films(1400, shift=0)
    group = np.where(
        np.random.default_rng(9).random(1400) < 0.12, 1 - table["label"], table["label"]
    )
    table[column] = np.take(["AP", "PA"], group)
    base = (
        described(table) if given_in == "images" else truth(table).assign(**{column: table[column]})
    )

    def judged(score):
        return check(table.assign(score=score), **{given_in: base})

    assert refusals(judged((table["score"] + group) / 2))["strata"] == FAIL
    assert judged(films(1400, shift=2.5)["score"]).verdict == PASS


def test_a_column_that_is_the_label_leaves_the_auc_unproven():
    table = films().assign(view=lambda rows: np.take(["PA", "AP"], rows["label"]))
    assert refusals(check(table, images=described(table))) == {"strata": THIN}
    waived = FLOOR | {"waivers": {"strata": "a case-control design"}}
    assert check(table, waived, images=described(table)).verdict == PASS


@pytest.mark.parametrize(("count", "gate"), [(300, "external_auc"), (80, "strata")])
def test_a_coin_toss_at_one_site_does_not_hide_in_the_whole(count, gate):
    def judged(shift):
        south = films(count, shift=shift, seed=1, prefix="s").assign(site="South")
        table = pd.concat([films(900, shift=2.5).assign(site="North"), south], ignore_index=True)
        return check(table, images=described(table))

    assert judged(2.5).verdict == PASS
    failed = [check for check in judged(0).checks if check.outcome == FAIL and check.gate == gate]
    assert [check.place for check in failed] == ["external (South)"]


def without_its_hard_films(table):
    is_hard = np.where(table["label"], table["score"] < 0.42, table["score"] > 0.58)
    return table[~is_hard]


@pytest.mark.parametrize("still_in", ["images", "scores"])
def test_a_pass_must_survive_the_listed_films_that_were_left_out(still_in):
    def judged(whole, kept, policy=FLOOR):
        listing = {"images": described(whole), "scores": scores(whole)}
        return check(kept, policy, **{still_in: listing[still_in]})

    assert judged(films(), films()[2:]).verdict == PASS
    weak = films(shift=0.8)
    verdict = judged(weak, without_its_hard_films(weak))
    assert (verdict.verdict, check_of(verdict, "external_auc").waiver) == (THIN, "unscored_films")
    waived = judged(
        weak, without_its_hard_films(weak), FLOOR | {"waivers": {"unscored_films": "Why"}}
    )
    assert waived.verdict == PASS
    assert waived.caveats[0].endswith('which the policy waives: "Why".')


@pytest.mark.parametrize("code", [-1, 999])
def test_a_vendors_code_for_failure_counts_as_an_error(code):
    def judged(failures):
        table = films().eval("score = 100 * score")
        table.loc[: failures - 1, "score"] = code
        return check(table)

    assert judged(2).verdict == PASS
    assert "for 2 labelled films. They count as errors" in " ".join(judged(2).caveats)
    assert judged(60).verdict == FAIL


def test_a_few_labelled_films_may_lack_a_score_and_count_as_errors():
    table = films()
    whole, lacking = (check(table, scores=scores(table[start:])) for start in (0, 4))
    assert lacking.verdict == PASS
    assert check_of(lacking, "skill").positives == 200
    assert check_of(lacking, "skill").estimate < check_of(whole, "skill").estimate - 0.01
    with pytest.raises(InputError, match="no mass score for 40 of 400"):
        check(table, scores=scores(table[40:]))


def test_log_odds_are_not_taken_for_codes():
    table = films().assign(score=lambda rows: np.log(rows["score"] / (1 - rows["score"])).round())
    assert not any(note.is_a(Say.FAILED_FILMS) for note in check(table).notes)


def test_a_threshold_that_will_make_calls_is_gated():
    assert check(films(), thresholds={"mass": 0.5}).verdict == PASS
    assert refusals(check(films(), thresholds={"mass": 0.95})) == {"operating_point": FAIL}


def test_a_champion_is_compared_with_unasked():
    both = {"candidate": scores(films(shift=1.5)), "champion": scores(films(shift=3.2, seed=1))}
    assert refusals(check(films(), scores=both)) == {"noninferiority": FAIL}
    waived = check(films(), FLOOR | {"waivers": {"noninferiority": "it is too slow"}}, scores=both)
    assert (waived.verdict, waived.not_applied["noninferiority"]) == (
        PASS,
        "waived: it is too slow",
    )


LUCKY = films(shift=0.95, seed=1)


def test_stated_candidates_tighten_the_bounds():
    assert (check(LUCKY).verdict, check(LUCKY, candidates=20).verdict) == (PASS, THIN)


def test_earlier_tries_in_the_same_folder_are_counted(tmp_path):
    def look_of(table, policy=FLOOR, **more):
        return check(table, policy, out=tmp_path, **more).look.number

    weak = films(shift=0.5, seed=2)
    assert [look_of(weak), look_of(weak[::-1]), look_of(weak, FLOOR | {"auc_floor": 0.8})] == [
        1
    ] * 3
    assert look_of(weak, FLOOR | {"auc_floor": 0.7}) == 2
    assert look_of(weak, FLOOR | {"auc_floor": 0.7}, thresholds={"mass": 0.4}) == 3
    assert check(LUCKY, out=tmp_path).verdict == THIN
    assert [look_of(films(seed=seed), candidates=2) for seed in (3, 4, 5)] == [5, 5, 6]
    assert "i1" not in json.dumps(json.loads((tmp_path / "tries.json").read_text()))


@pytest.mark.parametrize(
    ("change", "is_eased"),
    [
        ({"auc_floor": 0.8}, False),
        ({"auc_floor": 0.7}, True),
        ({"min_positives": 30}, True),
        ({"findings": ["mass"]}, True),
        ({"findings": ["nodule", "mass", "effusion"]}, False),
        ({"max_auc_drop": None}, True),
        ({"max_auc_drop": 0.05, "localisation_floor": 0.5, "approvers": ["Chair"]}, False),
        ({"sensitivity_floor": 0.4}, True),
        ({"noninferiority_margin": 0.1}, True),
        ({"waivers": {"patient_ids": "none"}}, True),
        ({"accept_model_labels": True}, True),
        ({"correct_for_looks": False}, True),
        ({"cohorts": {"mass": ["a"]}}, True),
    ],
)
def test_a_policy_knows_whether_it_eases_an_earlier_one(change, is_eased):
    earlier = {"findings": ["mass", "nodule"], "auc_floor": 0.75, "max_auc_drop": 0.1}
    assert bool(Policy(**earlier | change).eases(Policy(**earlier).settings)) == is_eased


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"waivers": {"skill": "x"}}, '"skill" cannot be waived'),
        ({"waivers": {"patient_ids": ""}}, "waivers.patient_ids"),
        ({"waivers": {"operating_point": "x"}, "sensitivity_floor": 0.6}, "limit and a waiver"),
    ],
)
def test_a_waiver_needs_a_known_name_and_a_reason(settings, message):
    with pytest.raises(InputError, match=message):
        check(films(), FLOOR | settings)


def test_every_waiver_is_of_a_gate_or_has_words():
    gates = {gate.name for gate in GATES}
    assert [
        name
        for name in WAIVERS
        if name not in gates and f"DOUBT_{name.upper()}" not in Say.__members__
    ] == []


def test_a_target_sensitivity_is_met_with_confidence():
    test, reached = films(2000, seed=99), 0
    for seed in range(12):
        own = films(100, seed=seed, prefix="v")
        frozen = {"validation_truth": truth(own), "validation_scores": {"m": scores(own)}}
        result = cxrgate.evaluate(
            truth(test), {"m": scores(test)}, target_sensitivity=0.9, **frozen
        )
        reached += result.metrics.set_index("metric")["estimate"]["sensitivity"] >= 0.9
    assert reached >= 11
