"""Evidence that is not what it seems, given to `cxrgate.check` as a user would."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import cxrgate
from cxrgate.errors import InputError
from tests.gates.support import FAIL, PASS, THIN, check_of, refusals
from tests.servers import blocks_of
from tests.support import ROOT

FLOOR = {"findings": ["mass"], "auc_floor": 0.75}


def films(count=400, *, shift=2.0, seed=0, prefix="i"):
    """The AUC is 0.5 at a shift of 0, and 0.92 at 2."""
    label = np.arange(count) % 2
    score = special.expit(np.random.default_rng(seed).normal(size=count) + shift * (label - 0.5))
    ids = [f"{prefix}{number}" for number in range(count)]
    return pd.DataFrame({"image_id": ids, "patient_id": ids, "label": label, "score": score})


def truth(table):
    return table[["image_id"]].assign(mass=table["label"])


def scores(table):
    return table[["image_id"]].assign(mass=table["score"])


def check(table, policy=FLOOR, **more):
    given = {"truth": truth(table), "scores": scores(table)}
    return cxrgate.check(policy, **given | {"images": table[["image_id", "patient_id"]]} | more)


def as_set(role, table):
    labels = truth(table).assign(patient_id=table["patient_id"])
    return {f"{role}_truth": labels, f"{role}_scores": scores(table)}


@pytest.mark.parametrize("scale", [1, 100])
def test_labels_are_not_taken_for_scores(scale):
    table = films()
    with pytest.raises(InputError, match="the scores for mass are its labels"):
        check(table.assign(score=scale * table["label"]))


def test_a_column_of_labels_beside_the_real_scores_is_not_taken_for_them():
    table = films()
    both = truth(table).assign(mass=table["label"].where(table.index > 3, 1), mass_score=0.5)
    both["mass_score"] = table["score"]
    with pytest.raises(InputError, match='"mass_score" looks like its scores'):
        check(table, scores=both)


def test_a_model_may_give_plain_calls():
    table = films()
    assert check(table.assign(score=(table["score"] > 0.5).astype(int))).verdict == PASS


@pytest.mark.parametrize("role", ["internal", "validation"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table[::-1],
        lambda table: table.round(3),
        lambda table: table.assign(score=100 * table["score"]),
        lambda table: table.assign(image_id="other " + table["image_id"]).round(4),
        lambda table: table[:150],
        lambda table: table.assign(label=table["label"].mask(table.index == 0, 1)),
    ],
)
def test_the_external_scores_serve_no_other_role_however_they_are_saved(role, saved):
    table = films()
    with pytest.raises(InputError, match="holds the very scores of"):
        check(table, **as_set(role, saved(table)))


def test_two_hospitals_may_number_their_films_alike():
    def ranked(table):
        return table.sort_values("score", ignore_index=True).assign(image_id=table["image_id"])

    policy, at_home = FLOOR | {"max_auc_drop": 0.1}, as_set("internal", ranked(films(seed=1)))
    assert check(ranked(films()), policy, **at_home).verdict == PASS
    assert check(films(), policy, **as_set("internal", films(seed=1))).verdict == PASS


@pytest.mark.parametrize("saved", [lambda score: score.round(4), lambda score: 100 * score])
def test_a_model_is_not_its_own_champion(saved):
    table = films()
    again = table.assign(score=saved(table["score"]))
    twice = {"candidate": scores(table), "champion": scores(again)}
    with pytest.raises(InputError, match="holds the candidate's own scores"):
        check(table, FLOOR | {"noninferiority_margin": 0.05}, scores=twice)


@pytest.mark.parametrize("rescale", [lambda score: 100 * score, special.logit])
def test_one_threshold_does_not_serve_two_scales(rescale):
    table, policy = films(), FLOOR | {"sensitivity_floor": 0.6}
    validation = as_set("validation", films(seed=1, prefix="v"))
    assert check(table, policy, **validation).verdict == PASS
    with pytest.raises(InputError, match="scale"):
        check(table.assign(score=rescale(table["score"])), policy, **validation)


@pytest.mark.parametrize(("scale", "threshold"), [(100, 0.5), (1, 50)])
def test_a_makers_threshold_must_be_on_the_scale_of_its_scores(scale, threshold):
    table, policy = films(), FLOOR | {"sensitivity_floor": 0.6}
    table["score"] *= scale
    assert check(table, policy, thresholds={"mass": scale / 2}).verdict == PASS
    with pytest.raises(InputError, match="Give both on the same scale"):
        check(table, policy, thresholds={"mass": threshold})


def test_the_external_cohort_cannot_take_the_internal_ones_name():
    with pytest.raises(InputError, match="names the external films"):
        check(films(), cohort="internal", **as_set("internal", films(seed=1)))


@pytest.mark.parametrize(
    "limits",
    [{"auc_floor": 0}, {"sensitivity_floor": 0.1}, {"max_auc_drop": 0.2}, {"auc_floor": 0.3}],
)
def test_a_model_with_no_skill_passes_no_policy(limits):
    others = as_set("internal", films(shift=0, seed=1)) | as_set("validation", films(seed=2))
    verdict = check(films(shift=0), {"findings": ["mass"]} | limits, **others)
    assert set(refusals(verdict)) - {"operating_point"} == {"skill"}


def test_a_model_that_is_useless_at_home_does_not_pass_for_losing_nothing():
    at_home = as_set("internal", films(shift=-0.3, seed=1))
    verdict = check(films(), FLOOR | {"max_auc_drop": 0.1}, **at_home)
    assert (refusals(verdict), check_of(verdict, "skill").cohort) == ({"skill": FAIL}, "internal")


def test_an_internal_set_too_small_to_show_skill_holds_nobody_up_and_is_mentioned():
    verdict = check(films(), **as_set("internal", films(4, seed=1)))
    assert verdict.verdict == PASS
    assert any("Skill at its own hospital was not checked" in one for one in verdict.caveats)


@pytest.mark.parametrize("table_with_ids", ["images", "truth", "scores"])
def test_patient_ids_count_wherever_they_are_given(table_with_ids):
    table = films().assign(patient_id=lambda rows: rows.index % 20)
    given = {"images": None, "truth": truth(table), "scores": scores(table)}
    base = table[["image_id"]] if table_with_ids == "images" else given[table_with_ids]
    verdict = check(table, **given | {table_with_ids: base.assign(patient_id=table["patient_id"])})
    assert (verdict.verdict, check_of(verdict, "evidence").positives) == (THIN, 10)


def test_without_patient_ids_the_verdict_says_that_films_were_counted():
    verdict = check(films(), FLOOR | {"waivers": {"patient_ids": "anonymised"}}, images=None)
    assert check_of(verdict, "evidence").reason == "200 positive and 200 negative films"
    assert any("films were counted as patients" in one for one in verdict.caveats)


def test_two_patients_with_many_films_do_not_carry_a_cohort():
    easy = films(4000, shift=8, seed=1, prefix="e").assign(patient_id=lambda rows: rows["label"])
    table = pd.concat([films(shift=0.5), easy.astype({"patient_id": str})], ignore_index=True)
    verdict = check(table)
    assert verdict.verdict == FAIL
    assert "twice the usual number of films" in check_of(verdict, "external_auc").reason


def test_films_without_a_label_are_counted_in_the_verdict():
    table = films()
    known = truth(table).astype({"mass": "Int8"})
    known.loc[:29, "mass"] = None
    verdict = check(table, truth=known[:-20], scores=scores(table)[:-20])
    (said,) = [one for one in verdict.caveats if "were left out" in one]
    assert "20 with no label and no score; 30 with no mass label" in said


def test_a_policy_is_accepted_as_the_manual_prints_it_and_as_a_whole_study(tmp_path):
    (tmp_path / "policy.yaml").write_text(blocks_of("gates.md", "yaml")[0])
    for path in (tmp_path / "policy.yaml", ROOT / "params.yaml"):
        table = films()
        verdict = cxrgate.check(
            path, *(one(table).rename(columns={"mass": "effusion"}) for one in (truth, scores))
        )
        assert verdict.policy.auc_floor == 0.75


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("auc_floor: .nan", "auc_floor"),
        ("auc_floor: high", "auc_floor"),
        ("auc_floor: false", "true and false are not allowed"),
        ("auc_floor: 0.7\ncalibration_slope: [0.5, .nan]", "calibration_slope"),
        ("auc_floor: 0.7\nmax_auc_drop:", "it has no value, which would switch its gate off"),
        ("auc_floor: 0.9\nauc_floor: 0.5", "auc_floor"),
        ("auc_floor: 0.9\ngates: {findings: [mass], max_auc_drop: 0.1}", "stands beside `gates`"),
    ],
)
def test_a_limit_that_is_no_number_is_refused(tmp_path, lines, message):
    (tmp_path / "policy.yaml").write_text(f"findings: [mass]\n{lines}\n")
    with pytest.raises(InputError, match=message):
        check(films(), tmp_path / "policy.yaml")
