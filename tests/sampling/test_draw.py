"""Which films are drawn, and with what chance."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.sampling.design import allocate, draw
from cxrgate.sampling.sample import DrawnSample
from tests.sampling.hospital import hospital, images_of, table_of

FILMS = hospital()


def drawn(films=FILMS, **options):
    given = {"reports": table_of(films, "report"), "images": images_of(films)}
    given |= {"findings": ["effusion"], "reads": 300}
    return cxrgate.draw_sample(table_of(films, "score"), **given | options)


def test_the_weights_add_up_to_the_hospital_and_the_reads_go_to_reported_films():
    films = drawn().films.merge(FILMS[["image_id", "report"]])
    assert len(films) == films["image_id"].nunique() == 300
    assert films["weight"].sum() == pytest.approx(len(FILMS))
    assert films["weight"] @ films["report"] == pytest.approx(FILMS["report"].sum())
    assert films["report"].mean() > 5 * FILMS["report"].mean()
    assert (films["chance"] * films["weight"]).to_numpy() == pytest.approx(1)


def test_each_film_has_its_recorded_chance_over_two_waves_however_many_its_patient_has():
    patients = np.repeat(np.arange(4), [1, 1, 3, 7])
    strata, random = pd.Series(["all"] * 12), np.random.default_rng(0)
    times = np.zeros(12)
    for _ in range(1000):
        first = draw(strata, pd.Series({"all": 3}), patients, random)
        left = np.delete(np.arange(12), first)
        second = left[draw(strata.iloc[left], pd.Series({"all": 2}), patients[left], random)]
        assert np.bincount(patients[first], minlength=4)[2] <= 1
        times[[*first, *second]] += 1
    assert times / 1000 == pytest.approx(5 / 12, abs=0.05)


def test_the_seed_and_not_the_order_of_the_rows_decides_the_films():
    pd.testing.assert_frame_equal(drawn().films, drawn(FILMS.sample(frac=1, random_state=0)).films)
    assert set(drawn(seed=1).films["image_id"]) != set(drawn().films["image_id"])


@pytest.mark.parametrize("reported", [None, 0, FILMS["report"].to_numpy()[::-1]])
def test_without_useful_reports_the_sample_is_random_and_says_so(reported, caplog):
    reports = None if reported is None else FILMS[["image_id"]].assign(effusion=reported)
    assert set(drawn(reports=reports).films["weight"]) == {20}
    assert "a random sample is about as good" in caplog.text


def test_several_findings_and_models_share_the_reads():
    other = hospital(prevalence=0.01, seed=1)
    scores = table_of(FILMS, "score").assign(mass=other["score"])
    reports = table_of(FILMS, "report").assign(mass=other["report"])[:5000]
    sample = cxrgate.draw_sample(
        {"a": scores, "b": scores.assign(mass=0.5)},
        findings=["effusion", "mass"],
        reads=400,
        reports=reports.melt("image_id", var_name="finding", value_name="label"),
    )
    strata = sample.strata()
    totals = strata.groupby(strata["stratum"].str.split(",").str[0])[["films", "drawn"]].sum()
    assert totals.loc["no report", "films"] == 1000
    assert list((totals["films"] / totals["drawn"]).sort_values().index) == [
        "mass reported",
        "effusion reported",
        "no report",
        "nothing reported",
    ]


def test_a_further_wave_keeps_the_first_and_lowers_its_weights(tmp_path):
    (first := drawn()).save(tmp_path)
    both = DrawnSample.load(tmp_path).more(300).films
    assert both["wave"].tolist() == [1] * 300 + [2] * 300
    assert both["image_id"].is_unique
    assert both["image_id"][:300].equals(first.films["image_id"])
    assert both["weight"].sum() == pytest.approx(len(FILMS))
    with pytest.raises(cxrgate.InputError, match="All 6,000 films have been drawn"):
        first.more(10_000).more(1)


def test_too_few_reads_for_the_strata_are_refused():
    sizes = pd.Series({"a": 5, "b": 5})
    with pytest.raises(cxrgate.InputError, match="Allow 4 at least"):
        allocate(sizes, sizes / 10, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images": images_of(FILMS)[1:]}, "no patient_id for 1 of the 6,000 scored films"),
        ({"reports": pd.DataFrame({"image_id": ["x"], "effusion": [1]})}, "no report for 6,000"),
        ({"findings": ["mass"]}, "has no scores for mass"),
        ({"findings": []}, "at least one of `findings`"),
        ({"reads": 0}, "`reads`"),
    ],
)
def test_faulty_input_is_refused(options, message):
    with pytest.raises(cxrgate.InputError, match=message):
        drawn(**options)
